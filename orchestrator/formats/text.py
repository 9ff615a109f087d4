"""Text files in whatever encoding people saved them."""

import math
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem

# Among all encodings, a short list is often taken for the wrong one.
_LIKELY_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]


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
    import charset_normalizer

    # A few words are too little for its ranking, and bytes are hardly ever valid UTF-8 by chance.
    readings = charset_normalizer.from_bytes(
        raw, threshold=math.inf, cp_isolation=_LIKELY_ENCODINGS, preemptive_behaviour=False
    )
    best = max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default=None)
    return None if best is None else str(best)
