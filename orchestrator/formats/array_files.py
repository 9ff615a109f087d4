"""NumPy's .npy and .npz, without loading them whole and without pickle; and IDX, the format of MNIST."""

import gzip
import math
import struct
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import (
    MAX_DEFLATE_RATIO,
    CompressedArray,
    MemoryArray,
    PlainArray,
    StoredArray,
    damaged,
)
from orchestrator.options import Shape

_BROKEN = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tokenize.TokenError)
_LOCAL_HEADER = struct.Struct("<26xHH")
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_MAX_AXES = 8


def open_npy(path: Path) -> StoredArray:
    try:
        with path.open("rb") as file:
            shape, fortran, dtype = _header(file, path, "data")
            return PlainArray(path, "data", shape, dtype, file.tell(), fortran)
    except _BROKEN as error:
        raise damaged(path, error) from None


def npz_names(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    except _BROKEN as error:
        raise damaged(path, error) from None


def open_npz(path: Path, name: str) -> StoredArray:
    def opener() -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # The member keeps the file open.
            return archive.open(f"{name}.npy")

    try:
        with zipfile.ZipFile(path) as archive, archive.open(member := archive.getinfo(f"{name}.npy")) as stream:
            shape, fortran, dtype = _header(stream, path, name)
            offset = stream.tell()
            if member.file_size < offset + math.prod(shape) * dtype.itemsize:
                raise damaged(path, f"`{name}` is too small for the shape {shape}")
            if member.compress_type == zipfile.ZIP_STORED:
                return PlainArray(path, name, shape, dtype, _start_of(member, path) + offset, fortran)
            if fortran:  # Every row is spread over the whole stream.
                return MemoryArray(np.frombuffer(stream.read(), dtype).reshape(shape, order="F"), name, [path])
            return CompressedArray(path, name, shape, dtype, offset, opener)
    except _BROKEN as error:
        raise damaged(path, error) from None


def _header(stream: IO[bytes], path: Path, name: str) -> tuple[Shape, bool, np.dtype]:
    major, _ = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        fix = "save it as an array of numbers or text, with one shape: np.stack(samples), or names.astype(str)"
        raise InputError(Problem(f"`{name}` holds pickled Python objects, which are never loaded", fix, Place(path)))
    return shape, fortran, dtype


def _start_of(member: zipfile.ZipInfo, path: Path) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        return member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))


def is_idx(start: bytes) -> bool:
    """From a file's first kilobytes."""
    if start.startswith(_GZIP):
        try:
            start = zlib.decompressobj(wbits=31).decompress(start, 4)
        except zlib.error:
            return False
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _TYPES and 1 <= start[3] <= _MAX_AXES


def open_idx(path: Path) -> StoredArray:
    """Two zero bytes, a type, a count of axes, their sizes, then big-endian values."""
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
