"""IDX, the format of MNIST: two zero bytes, a type, a count of axes, their sizes, then big-endian values."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import IO, cast

import numpy as np

from orchestrator.formats.arrays import MAX_DEFLATE_RATIO, CompressedArray, PlainArray, StoredArray, damaged

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_MAX_AXES = 8


def is_idx(start: bytes) -> bool:
    """From a file's first kilobytes."""
    if start.startswith(_GZIP):
        try:
            start = zlib.decompressobj(wbits=31).decompress(start, 4)
        except zlib.error:
            return False
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _TYPES and 1 <= start[3] <= _MAX_AXES


def open_idx(path: Path) -> StoredArray:
    with path.open("rb") as file:
        compressed = file.read(2) == _GZIP

    def opener() -> IO[bytes]:
        return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")

    try:
        with opener() as stream:
            magic = stream.read(4)
            if not is_idx(magic):
                raise damaged(path, "it does not start as an IDX file does")
            shape = struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3]))
    except (OSError, EOFError, zlib.error, struct.error):
        raise damaged(path, "its header cannot be read") from None
    dtype, offset = np.dtype(_TYPES[magic[2]]), 4 + 4 * len(shape)
    if 0 in shape:
        raise damaged(path, f"its shape is {shape}")
    if not compressed:
        return PlainArray(path, "data", shape, dtype, offset)
    if math.prod(shape) * dtype.itemsize > path.stat().st_size * MAX_DEFLATE_RATIO:
        raise damaged(path, f"it is too small for the shape {shape}")
    return CompressedArray(path, "data", shape, dtype, offset, opener)
