"""Mean files: Caffe's mean.binaryproto, and the same array as .npy. Both are (channels, height, width), BGR."""

from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.caffe_schema import BlobProto


def write_binaryproto(path: Path, mean: np.ndarray) -> None:
    channels, height, width = mean.shape if mean.ndim == 3 else (mean.size, 1, 1)
    blob = BlobProto(num=1, channels=channels, height=height, width=width, data=mean.reshape(-1).tolist())
    path.write_bytes(blob.SerializeToString())


def read_mean_file(path: Path) -> np.ndarray:
    """float32, without the leading axis of one that a blob has."""
    try:
        if path.suffix.lower() == ".npy":
            mean = np.asarray(np.load(path, allow_pickle=False), np.float32)
        else:
            blob = BlobProto.FromString(path.read_bytes())
            shape = blob.shape.dim or (blob.num, blob.channels, blob.height, blob.width)
            mean = np.array(blob.data or blob.double_data, np.float32).reshape(tuple(shape))
        if not mean.size or not np.isfinite(mean).all():
            raise ValueError
    except (DecodeError, ValueError, EOFError, IsADirectoryError):
        fix = "give a mean.binaryproto, or a .npy array of numbers"
        raise InputError(Problem("this is not a mean file, or it is damaged", fix, Place(path))) from None
    return mean[0] if mean.ndim == 4 and len(mean) == 1 else mean
