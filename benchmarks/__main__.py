"""Runs us and the peers in interleaved rounds, and prints medians, ranges and ratios.

Real Caffe takes part if CAFFE_HOME is set, and PyTorch if TORCH_PYTHON names a Python that has it.
"""

import argparse
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from benchmarks import (
    audit,
    auto_rate,
    backbones,
    conversion,
    fashion,
    feed,
    gpu,
    gpu_step,
    growth,
    heat_maps,
    kills,
    masks,
    photos,
    precision,
    quantize,
    regularisers,
    repeats,
    search,
    startup,
    store_size,
    tables,
    training,
)
from benchmarks.workloads import BACKBONES, WORKLOADS

SPEED = {
    "training": training.main,
    "fine_tuning": training.fine_tuning,
    "conversion": conversion.main,
    "startup": startup.main,
    "fashion": fashion.main,
    "store_size": store_size.main,
    "photos": photos.main,
    "tables": tables.main,
    "million_rows": tables.million_rows,
}
BY_NAME_ONLY = {
    "audit": audit.main,
    "audit_growth": audit.growth,
    "heat_maps": heat_maps.main,
    "demo": startup.demo,
    "fashion_whole": fashion.whole,
    "feed": feed.main,
    "precision": precision.main,
    "gpu": gpu.main,
    "gpu_rehearsal": gpu.rehearsal,
    "gpu_step": gpu_step.main,
    "masks": masks.main,
    "tiles": masks.tiles,
    "auto_rate": auto_rate.main,
    "auto_rate_time": auto_rate.timing,
    "backbones": backbones.main,
    "quantize": quantize.main,
    "regularisers": regularisers.main,
    "search": search.main,
    "photos_older": photos.against_older,
    "photos_sweep": photos.sweep,
    "photos_longer": photos.longer,
}


def _scratch(name: str, keep: Path | None) -> AbstractContextManager[str]:
    if keep is None:
        return tempfile.TemporaryDirectory()
    keep.mkdir(parents=True, exist_ok=True)
    return nullcontext(tempfile.mkdtemp(prefix=f"{name}-", dir=keep.absolute()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = [*SPEED, *BY_NAME_ONLY, *WORKLOADS, *BACKBONES, "kills", "repeats", "growth"]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}. Default: {', '.join(SPEED)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--processes", type=int, default=40)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in a new folder in here, and leave it")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in arguments.names or SPEED:
        with _scratch(name, arguments.keep) as scratch:
            if name == "kills":
                kills.main(Path(scratch), arguments.kills)
            elif name == "repeats":
                repeats.main(Path(scratch), arguments.processes)
            elif name == "growth":
                growth.main(Path(scratch))
            elif name in WORKLOADS | BACKBONES:
                training.main(Path(scratch), arguments.rounds, (name,))
            else:
                (SPEED | BY_NAME_ONLY)[name](Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
