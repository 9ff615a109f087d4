"""`init` and `run` on sets of masks, with nothing edited; and the memory that a large image's tiles take.

MASK_SETS may name another folder of sets, and MASK_PRESET a preset for `init`.
"""

import json
import os
import shutil
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.photos import watched
from benchmarks.rounds import BIN

SETS = Path(os.environ.get("MASK_SETS") or Path(__file__).parents[2] / "shared/samples/masks").absolute()
WORDS = {"dubai-aerial": ["data.ignore_label=unlabeled"]}
MOSAICS = (20, 160)
"""Images along a side."""


def main(scratch: Path, rounds: int) -> None:
    preset = ["--preset", name] if (name := os.environ.get("MASK_PRESET")) else []
    for masks in sorted(path for path in SETS.iterdir() if path.is_dir()):
        for seed in range(rounds):
            shutil.rmtree(folder := scratch / "job", ignore_errors=True)
            folder.mkdir()
            began, words = time.perf_counter(), [f"seed={seed}", *WORDS.get(masks.name, ())]
            watched([BIN / "orchestrator", "init", masks, *preset], folder, None)
            _, peak = watched([BIN / "run", "pipeline=pipeline.yaml", "summary=summary.json", *words], folder, None)
            miou = json.loads((folder / "summary.json").read_bytes())["metrics"]["val/miou"]
            print(
                f"{masks.name}, seed {seed}: {miou:.3f} in {time.perf_counter() - began:.0f} s, {peak:.2f} GB",
                flush=True,
            )


def tiles(scratch: Path, rounds: int) -> None:
    """The bundled example's validation images, side by side."""
    watched([BIN / "run", "pipeline=shapes"], scratch, None)
    val = scratch / "workspace/examples/shapes/val"
    for count in MOSAICS:
        picked = np.random.default_rng(0).integers(0, 40, (count, count))
        image, mask = (
            np.vstack([np.hstack([cv2.imread(str(val / name.format(at))) for at in row]) for row in picked])
            for name in ("images/{:03d}.png", "masks/{:03d}_mask.png")
        )
        cv2.imwrite(str(scratch / "large.png"), image)
        for flags in ([], ["--tiles"]):
            began = time.perf_counter()
            _, peak = watched(
                [BIN / "orchestrator", "predict", "shapes", "large.png", "--out", "out", *flags], scratch, None
            )
            seconds, right = time.perf_counter() - began, np.mean(cv2.imread(str(scratch / "out/large.png")) == mask)
            print(f"{len(image)} pixels a side {flags}: {right:.1%} right, {seconds:.0f} s, {peak:.2f} GB", flush=True)
