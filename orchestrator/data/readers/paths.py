"""What lists and tables share: image paths as people write them."""

import os
import re
import unicodedata
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.names import PackedNames
from orchestrator.data.readers.reader import Request

QUOTES = "\"'“”‘’"
_LEADING_DOTS = re.compile(r"^(?:\./+)+")


def is_comment(line: str) -> bool:
    return line.startswith(("#", "// "))


def root_for(listing: Path, request: Request) -> Path:
    return request.options.root_of(request.split) or listing.parent


def tidy(name: str) -> str:
    name = name.replace("\\", "/")
    if name.startswith("./"):
        return _LEADING_DOTS.sub("", name)
    return str(Path(name).expanduser()) if name.startswith("~/") else name


def is_file(root: Path, name: str) -> bool:
    return os.path.isfile(os.path.join(root, tidy(name)))  # noqa: PTH113, PTH118 - quick, and never raises.


def listed_files(root: Path, listed: list[str], encoding: str | None) -> tuple[PackedNames, FileColumn]:
    names = [name if name.isascii() else _as_on_disk(root, name, encoding) for name in map(tidy, listed)]
    # Caffe glues the root to the path, so its lists may start their paths with a slash.
    if names and names[0].startswith("/") and not is_file(root, names[0]) and is_file(root, names[0].lstrip("/")):
        names = [name.lstrip("/") for name in names]
    packed = PackedNames.of(names)
    return packed, FileColumn(root, packed)


def _as_on_disk(root: Path, name: str, encoding: str | None) -> str:
    """macOS writes é as e and an accent. An archive from Windows leaves names in the bytes that its lists have."""
    if is_file(root, name):
        return name
    in_bytes = os.fsdecode(name.encode(encoding or "gb18030", "replace"))
    forms = (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name), in_bytes)
    return next((form for form in forms if is_file(root, form)), name)
