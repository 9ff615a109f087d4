"""What lists and tables share: image paths as people write them."""

import re
import unicodedata
from pathlib import Path

from orchestrator.data.columns import ImageFiles
from orchestrator.data.source import Request
from orchestrator.data.texts import PackedNames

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
    try:
        return (root / tidy(name)).is_file()
    except OSError:  # Too long for a name.
        return False


def image_files(root: Path, listed: list[str]) -> tuple[PackedNames, ImageFiles]:
    names = [name if name.isascii() else _as_on_disk(root, name) for name in map(tidy, listed)]
    # Caffe glues the root to the path, so its lists may start their paths with a slash.
    if names and names[0].startswith("/") and not is_file(root, names[0]) and is_file(root, names[0].lstrip("/")):
        names = [name.lstrip("/") for name in names]
    packed = PackedNames.of(names)
    return packed, ImageFiles(root, packed)


def _as_on_disk(root: Path, name: str) -> str:
    """macOS writes é as e and an accent, and other systems as one character."""
    forms = dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    return name if len(forms) == 1 else next((form for form in forms if is_file(root, form)), name)
