"""Text files in whatever encoding people saved them."""

import math
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem

# Among all encodings, a short list is often taken for the wrong one.
_OTHER_ENCODINGS = ["utf_16", "utf_32", "gb18030", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """With every kind of line ending as a newline."""
    fix = "save it as UTF-8 text, or name its encoding in `data.encoding`"
    try:
        raw = path.read_bytes()
        text = raw.decode(encoding) if encoding else _decoded(raw)
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", place=Place(path))) from None
    except UnicodeError:
        raise InputError(Problem(f"this is not {encoding} text", fix, Place(path))) from None
    if text is None or "\0" in text:
        raise InputError(Problem("this is not text in a known encoding", fix, Place(path)))
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decoded(raw: bytes) -> str | None:
    # UTF-8 is not up for detection, which takes words as plain as maçã for GBK.
    with suppress(UnicodeDecodeError):
        return raw.decode()
    from charset_normalizer import from_bytes

    best = from_bytes(raw, threshold=math.inf, cp_isolation=_OTHER_ENCODINGS, preemptive_behaviour=False).best()
    return None if best is None else str(best)
