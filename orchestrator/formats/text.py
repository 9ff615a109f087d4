"""Text files in whatever encoding people saved them."""

from pathlib import Path

from orchestrator.errors import InputError, Place, Problem

# Among all encodings, a short list is often taken for the wrong one.
_LIKELY_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """With every kind of line ending as a newline."""
    import charset_normalizer

    fix = "save it as UTF-8 text, or name its encoding in `data.encoding`"
    try:
        raw = path.read_bytes()
        text = (
            raw.decode(encoding)
            if encoding
            else charset_normalizer.from_bytes(raw, cp_isolation=_LIKELY_ENCODINGS).best()
        )
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", place=Place(path))) from None
    except UnicodeError:
        raise InputError(Problem(f"this is not {encoding} text", fix, Place(path))) from None
    if text is None or "\0" in str(text):
        raise InputError(Problem("this is not text in a known encoding", fix, Place(path)))
    return str(text).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
