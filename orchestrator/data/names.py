"""Long sequences of names, at a few bytes each."""

import itertools
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from orchestrator.errors import printable

_BATCH = 4096
_DIGITS = re.compile(r"([0-9]+)")


def natural(text: str) -> tuple[list[Any], str]:
    """A sort key under which 2 comes before 10."""
    parts: list[Any] = _DIGITS.split(text)
    parts[1::2] = [(len(digits), digits) for digits in (part.lstrip("0") for part in parts[1::2])]
    return parts, text


class Names(Sequence[str]):
    @abstractmethod
    def at(self, row: int) -> str: ...

    def at_rows(self, rows: Iterable[int]) -> list[str]:
        return list(map(self.at, rows))

    def __getitem__(self, row: Any) -> Any:
        rows = range(len(self))[row]
        return [self.at(one) for one in rows] if isinstance(rows, range) else self.at(rows)

    def __iter__(self) -> Iterator[str]:
        rows = range(len(self))
        return itertools.chain.from_iterable(self.at_rows(rows[start : start + _BATCH]) for start in rows[::_BATCH])


class PackedNames(Names):
    def __init__(self, content: bytes, ends: np.ndarray) -> None:
        self._content = content
        self._bounds = np.concatenate([[0], ends]).astype(np.int64).data

    @classmethod
    def of(cls, names: Iterable[str]) -> "PackedNames":
        encoded = [name.encode("utf-8", "surrogateescape") for name in names]
        return cls(b"".join(encoded), np.cumsum([len(name) for name in encoded]))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def raw(self, row: int) -> bytes:
        return self._content[self._bounds[row] : self._bounds[row + 1]]

    def at(self, row: int) -> str:
        return self.at_rows([row])[0]

    def at_rows(self, rows: Iterable[int], errors: str = "backslashreplace") -> list[str]:
        content, bounds = self._content, self._bounds
        return [content[bounds[row] : bounds[row + 1]].decode("utf-8", errors) for row in rows]


class RowNames(Names):
    def __init__(self, prefix: str, count: int) -> None:
        self._prefix, self._count = printable(prefix), count

    def __len__(self) -> int:
        return self._count

    def at(self, row: int) -> str:
        return f"{self._prefix}[{row}]"


class PickedNames(Names):
    def __init__(self, names: Names, rows: np.ndarray) -> None:
        self._names, self._rows = names, np.ascontiguousarray(rows, np.int64).data

    def __len__(self) -> int:
        return len(self._rows)

    def at(self, row: int) -> str:
        return self._names.at(self._rows[row])

    def at_rows(self, rows: Iterable[int]) -> list[str]:
        return self._names.at_rows(map(self._rows.__getitem__, rows))
