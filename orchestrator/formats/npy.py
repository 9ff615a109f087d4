"""NumPy's .npy and .npz files, without loading them whole and without pickle."""

import math
import struct
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import CompressedArray, MemoryArray, PlainArray, StoredArray, damaged
from orchestrator.options import Shape

_BROKEN = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tokenize.TokenError)
_LOCAL_HEADER = struct.Struct("<26xHH")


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
