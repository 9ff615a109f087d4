"""What lists and tables share: image paths as people write them."""

import functools
import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.names import PackedNames
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.folders import is_workspace
from orchestrator.data.readers.reader import Request

_NAMES_TRIED = 8
_DEEPEST, _MOST_FOLDERS = 4, 50_000
"""Where files are looked for by their names alone."""
_LEADING_DOTS = re.compile(r"^(?:\./+)+")


def root_for(listing: Path, request: Request) -> Path:
    return request.options.root_of(request.split) or listing.parent


def tidy(name: str) -> str:
    name = name.replace("\\", "/")
    if name.startswith("./"):
        return _LEADING_DOTS.sub("", name)
    return str(Path(name).expanduser()) if name.startswith("~/") else name


def is_file(root: Path, name: str) -> bool:
    return os.path.isfile(os.path.join(root, tidy(name)))  # noqa: PTH113, PTH118 - quick, and never raises.


def listed_files(root: Path, listed: list[str], options: DataOptions) -> FileColumn:
    names = [name if name.isascii() else _as_on_disk(root, name, options.encoding) for name in map(tidy, listed)]
    # Caffe glues the root to the path, so its lists may start their paths with a slash.
    if names and names[0].startswith("/") and not is_file(root, names[0]) and is_file(root, names[0].lstrip("/")):
        names = [name.lstrip("/") for name in names]
    return FileColumn(root, PackedNames.of(completed(root, names)))


def names_files(root: Path, names: list[str]) -> bool:
    """With or without their extensions."""
    return any(is_file(root, name) for name in _with_extensions(root, list(map(tidy, names))))


def completed(root: Path, names: list[str]) -> list[str]:
    """With the extensions and folders that they lack, where only one file below `root` can be meant."""
    tried = names[:: max(1, len(names) // _NAMES_TRIED)]
    if all(is_file(root, name) for name in tried):
        return names
    names, are_ids = _with_extensions(root, names), not any(map(is_sample_name, tried))
    if any("/" in name for name in tried) or any(
        is_file(root, name) for name in names[:: max(1, len(names) // _NAMES_TRIED)]
    ):
        return names
    index = FileIndex(samples_below(root))
    found = [index.only(name) or name for name in names]
    # Whole names that all lie in one folder lack only their root, and a wrong root is never passed over.
    is_spread = len({name.rpartition("/")[0] for name in found if "/" in name}) > 1
    return found if are_ids or is_spread else names


def near_files(root: Path, name: str) -> list[str]:
    """Those that a name without an extension could mean."""
    folder, slash, stem = name.rpartition("/")
    return (
        []
        if is_sample_name(name)
        else [folder + slash + each for each in FileIndex(samples_below(root / folder)).all(stem)]
    )


class FileIndex:
    """Files by their names, with and without the extension."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            name = path.rpartition("/")[2]
            for key in {name, self._key(name.rpartition(".")[0])}:
                self._paths[key].append(path)

    def _key(self, stem: str) -> str:
        """A spreadsheet takes the zeros off 00012."""
        return stem.lstrip("0") or "0" if stem.isdigit() else stem

    def all(self, name: str) -> list[str]:
        return self._paths.get(self._key(name), [])

    def only(self, name: str) -> str | None:
        found = self.all(name)
        found = [path for path in found if Path(path).stem == name] if len(found) > 1 else found
        return found[0] if len(found) == 1 else None


def _with_extensions(root: Path, names: list[str]) -> list[str]:
    @functools.cache
    def index(folder: str) -> FileIndex:
        with suppress(OSError, ValueError):
            return FileIndex(folder + name for name in os.listdir(root / folder) if is_sample_name(name))  # noqa: PTH208
        return FileIndex(())

    def whole(name: str) -> str:
        folder, slash, stem = name.rpartition("/")
        found = None if is_sample_name(name) else index(folder + slash).only(stem)
        return found if found and not is_file(root, name) else name

    return list(map(whole, names))


def samples_below(root: Path) -> Iterator[str]:
    for count, (folder, inner, files) in enumerate(os.walk(root, followlinks=True)):
        inside = Path(folder).relative_to(root)
        is_deep = len(inside.parts) >= _DEEPEST or count > _MOST_FOLDERS
        shown = [] if is_deep else [name for name in inner if name[0] != "." and name != "__MACOSX"]
        inner[:] = [name for name in shown if not is_workspace(Path(folder, name))]
        yield from ((inside / name).as_posix() for name in files if is_sample_name(name) and name[0] != ".")


def _as_on_disk(root: Path, name: str, encoding: str | None) -> str:
    """macOS writes é as e and an accent. An archive from Windows leaves names in the bytes that its lists have."""
    if is_file(root, name):
        return name
    # Not by `os.fsdecode`, which on Windows refuses bytes that are not UTF-8.
    in_bytes = name.encode(encoding or "gb18030", "replace").decode(sys.getfilesystemencoding(), "surrogateescape")
    forms = (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name), in_bytes)
    return next((form for form in forms if is_file(root, form)), name)
