"""compute_image_mean: the mean of a database's images."""

from pathlib import Path

import numpy as np

from orchestrator.caffe import databases
from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import flag_path
from orchestrator.caffe.tools import ComputeImageMean
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.mean_file import write_binaryproto
from orchestrator.options import shown
from orchestrator.workspace.files import explaining_full_disk, replacing
from orchestrator.workspace.outputs import files_in, refuse_replacing

_FILES_BETWEEN_LINES = 10_000


def run(flags: ComputeImageMean, log: Log) -> None:
    path = flag_path("DB", flags.db)
    if (backend := databases.backend_of(path)) is None:
        raise InputError(Problem("this is not an LMDB or a LevelDB", "give the folder of one", Place(path)))
    if backend != flags.backend:
        message = f"this is {databases.NAMES[backend]}, but the backend is {flags.backend}"
        raise InputError(Problem(message, f"add --backend={backend}", Place(path)))
    refuse_replacing([Path(flags.output)] if flags.output else [], files_in(path), "name a new .binaryproto")
    log.line("compute_image_mean.cpp:70", "Starting iteration")
    mean = _mean(path, log)
    if flags.output:
        log.line("compute_image_mean.cpp:108", f"Write to {flags.output}")
        with explaining_full_disk(Path(flags.output).parent), replacing(Path(flags.output)) as partial:
            write_binaryproto(partial, mean)
    log.line("compute_image_mean.cpp:114", f"Number of channels: {len(mean)}")
    for channel, values in enumerate(mean):
        log.line("compute_image_mean.cpp:119", f"mean_value channel [{channel}]: {values.mean():g}")


def _mean(path: Path, log: Log) -> np.ndarray:
    """Summed in float64: Caffe's float32 sum drops the low bits after 65,000 bright images."""
    total, count = None, 0
    for count, (key, value) in enumerate(databases.records(path), 1):
        pixels = databases.pixels_of(path, key, value)
        total = np.zeros(pixels.shape) if total is None else total
        if pixels.shape != total.shape:
            message = f"{key.decode(errors='replace')} is {shown(pixels.shape)}, and the first {shown(total.shape)}"
            fix = "a mean needs one size: give convert_imageset --resize_height and --resize_width"
            raise InputError(Problem(message, fix, Place(path)))
        total += pixels
        if count % _FILES_BETWEEN_LINES == 0:
            log.line("compute_image_mean.cpp:96", f"Processed {count} files.")
    if total is None:
        raise databases.empty(path)
    if count % _FILES_BETWEEN_LINES:
        log.line("compute_image_mean.cpp:101", f"Processed {count} files.")
    return total / count
