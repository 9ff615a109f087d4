"""A project's LMDB or LevelDB, record by record."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.datum import decode_datum
from orchestrator.formats.images import at_depth, read_pixels
from orchestrator.formats.leveldb_store import LevelDbReader, is_leveldb
from orchestrator.formats.lmdb_store import DATA_FILE, reading_lmdb

NAMES = {"lmdb": "an LMDB", "leveldb": "a LevelDB"}


def backend_of(path: Path) -> str | None:
    if (path / DATA_FILE).is_file():
        return "lmdb"
    return "leveldb" if is_leveldb(path) else None


def records(path: Path) -> Generator[tuple[bytes, bytes], None, None]:
    """Keys and values, in key order. Close the iterator to close the database."""
    if backend_of(path) == "lmdb":
        with reading_lmdb(path) as (_, found):
            yield from ((key, value) for key, value, _ in found)
    else:
        with closing(LevelDbReader(path)) as reader:
            yield from reader


def pixels_of(path: Path, key: bytes, value: bytes) -> np.ndarray:
    """(channels, height, width). An encoded image keeps its own channels."""
    try:
        content = decode_datum(value).content
        return at_depth(read_pixels(content), 8).transpose(2, 0, 1) if isinstance(content, bytes) else content
    except InputError as error:
        message = f"{key.decode(errors='replace')}: {error.problems[0].message}"
        raise InputError(Problem(message, "make the database again, with convert_imageset", Place(path))) from None


def empty(path: Path) -> InputError:
    return InputError(Problem("this database is empty", "make it again, and check the list's paths", Place(path)))
