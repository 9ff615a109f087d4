"""Labels and numbers as people type them."""

import math
import re
import unicodedata
from collections.abc import Iterable

QUOTES = "\"'“”‘’"
FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}(?P<mark>[., '’])[0-9]{3}(?:(?P=mark)[0-9]{3})*(?:(?!(?P=mark))[.,][0-9]+)?"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060"))
MISSING = {"", "?", "na", "nan", "n/a", "#n/a", "#na", "<na>", "nat", "null", "\\n"}
"""In a table's column of any type."""
NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "..", "none", "nil", "n.a.", "n.d.", "nd", "missing", "unknown"}
NO_NUMBER |= {"not available", "not applicable", "not measured", "no data"}
_PLACEHOLDERS = {"", "?", "-", "–", "—", "nan", "n/a", "#n/a", "null"}
UNSURE, BLANK = -1, -2
_MARKS = (
    FLAGS
    | dict.fromkeys("xyt✓✔", 1)
    | dict.fromkeys("nf", 0)
    | dict.fromkeys(("-1", "?", "unsure", "uncertain"), UNSURE)
)
_MAX_NUMBER_LENGTH = 60
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("’"): ord("'")}
_ENDING = re.compile(r"(?<=[\w)]) ?[.,。、]$")
# Before a digit, a hyphen may be a minus.
_JOINTS = re.compile(r"(?<=[^\W\d_])(?:[_-](?=[^\W\d_])|_(?=\d))")


def clean(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    return " ".join(cell.split())


def is_comment(line: str) -> bool:
    return line.startswith(("#", "// "))


def is_blank(cell: str, among_numbers: bool = False) -> bool:
    """NA and None can be the names of classes, but not numbers."""
    folded = cell.strip().casefold()
    return folded in _PLACEHOLDERS or (among_numbers and folded in NO_NUMBER)


def flag_in(cell: str) -> int | None:
    """In a column for one class: 1 or 0, `UNSURE`, `BLANK`, or None for any other word."""
    word = canonical(cell).casefold()
    return _MARKS.get(word, BLANK if is_blank(word, among_numbers=True) else None)


def narrowed(cell: str) -> str:
    """Full-width digits and the minus sign as ASCII's."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE).replace("−", "-")
    return cell.strip()


def number_in(cell: str, decimal_comma: bool = False) -> float | None:
    """None for what is no number, and for what is ambiguous: 1,234 without `decimal_comma`, and 1.234 with it."""
    cell = narrowed(cell)
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    if unclear := _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        if (unclear[1] == ",") != decimal_comma:
            return None
    elif grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped["mark"], "")
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


def uses_decimal_comma(cells: Iterable[str]) -> bool:
    return any(
        cell.count(",") == 1 and "." not in cell.partition(",")[2] and number_in(cell) is not None for cell in cells
    )


def not_a_number(cell: str) -> str:
    if unclear := _THOUSANDS_OR_DECIMALS.fullmatch(narrowed(cell)):
        return f"the {'comma' if unclear[1] == ',' else 'point'} in `{cell}` could mark thousands or decimals"
    return f"`{cell[:80]}` is not a number"


def whole_in(cell: str) -> int | None:
    cell = narrowed(cell)
    if cell.isascii() and cell.isdigit() and len(cell) <= _MAX_NUMBER_LENGTH:
        return int(cell)
    number = number_in(cell)
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else None


def canonical(cell: str) -> str:
    """One spelling for a label: 1, 01 and 1.0 are the same."""
    whole = whole_in(cell)
    return clean(cell) if whole is None else str(whole)


def undecorated(label: str) -> str:
    """Without full-width forms or curly apostrophes, and the full stop or comma that may end a typed word."""
    return canonical(_ENDING.sub("", label.translate(_NARROW)))


def likeness(label: str) -> str:
    """The same for the ways in which people type one label. One letter keeps its case, as in handwriting."""
    plain = undecorated(label)
    return _JOINTS.sub(" ", plain).casefold() if len(plain) > 1 else plain
