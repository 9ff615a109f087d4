"""LevelDB, through the `leveldb` extra."""

import errno
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from orchestrator.errors import Place, missing_extra
from orchestrator.formats.arrays import damaged


def is_leveldb(path: Path) -> bool:
    return (path / "CURRENT").is_file() and any(path.glob("MANIFEST-*"))


def leveldb_files(path: Path) -> list[Path]:
    return sorted(file for file in path.iterdir() if file.is_file() and file.name not in {"LOCK", "LOG", "LOG.old"})


def require_plyvel(path: Path) -> Any:
    try:
        import plyvel
    except ImportError:
        raise missing_extra("leveldb", "LevelDB", Place(path)) from None
    return plyvel


class LevelDbReader:
    """Reads a temporary copy, because merely opening a LevelDB rewrites it."""

    def __init__(self, path: Path) -> None:
        self._path, self._plyvel = path, require_plyvel(path)
        copy = Path(tempfile.mkdtemp(prefix="orchestrator-leveldb-"))
        self._remove_copy = weakref.finalize(self, shutil.rmtree, copy, ignore_errors=True)
        for file in leveldb_files(path):
            shutil.copyfile(file, copy / file.name)
        with self._explained():
            self._database = self._plyvel.DB(str(copy), compression=None, paranoid_checks=True, max_open_files=100)

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        with self._explained(), self._database.iterator(verify_checksums=True, fill_cache=False) as records:
            yield from records

    def get(self, key: bytes) -> bytes:
        with self._explained():
            return bytes(self._database.get(key))

    def close(self) -> None:
        self._database.close()
        self._remove_copy()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._plyvel.Error as error:
            _raise_if_full(error, Path(tempfile.gettempdir()))
            raise damaged(self._path, _text(error)) from None


class LevelDbWriter:
    """Writes a new database without Snappy, which some builds of Caffe cannot read."""

    def __init__(self, path: Path) -> None:
        self._path, self._plyvel = path, require_plyvel(path)
        self._database = self._plyvel.DB(str(path), create_if_missing=True, error_if_exists=True, compression=None)

    def write(self, records: Sequence[tuple[bytes, bytes]]) -> None:
        try:
            with self._database.write_batch() as batch:
                for key, value in records:
                    batch.put(key, value)
        except self._plyvel.Error as error:
            _raise_if_full(error, self._path)
            raise

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _text(error: Exception) -> str:
    (message,) = error.args
    return message.decode(errors="replace") if isinstance(message, bytes) else str(message)


def _raise_if_full(error: Exception, path: Path) -> None:
    # Only the text tells: plyvel gives no errno, its IOError is also a missing file's, and free space shows no quota.
    # The words are the system's own, so they do not change with LevelDB's version.
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in _text(error):
            raise OSError(code, os.strerror(code), str(path)) from error
