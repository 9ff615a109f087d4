"""Samples that a Python program gives in place of a path. `readers/memory.py` reads them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

from pydantic_core import core_schema

from orchestrator.errors import listing
from orchestrator.options import shown

RECORDED = "<in memory"
"""How a run's record starts to describe them."""


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """It is made for one call, and holds the caller's own objects: nothing is copied, and nothing changed."""

    given: Any
    number: int | None = None
    """Among the values of a sweep, which may all look alike."""
    converted: dict[str, Any] = field(default_factory=dict)
    """What the reader has made of it, since a sweep reads it for every trial."""

    @property
    def is_pair(self) -> bool:
        """`(inputs, labels)`, as opposed to two samples."""
        given = self.given
        is_two = isinstance(given, tuple | list) and len(given) == 2
        return is_two and is_collection(given[0]) and not isinstance(given[1], Mapping)

    @property
    def has_names(self) -> bool:
        """A dict, alone or as the inputs of a pair."""
        return isinstance(self.given[0] if self.is_pair else self.given, Mapping)

    @property
    def parts(self) -> dict[str, Any]:
        """By the names that messages use. A dict's other entries, such as scikit-learn's `DESCR`, are no samples."""
        inputs, labels = self.given if self.is_pair else (self.given, None)
        if not self.has_names:
            return {"inputs": inputs} | ({} if labels is None else {"labels": labels})
        entries = {str(name): part for name, part in inputs.items()} | ({} if labels is None else {"label": labels})
        return {
            name: part
            for name, part in entries.items()
            if is_collection(part) or (part is not None and name in ("data", "label"))
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InMemory) and self.given is other.given

    def __hash__(self) -> int:
        return id(self.given)

    def __repr__(self) -> str:
        number = "" if self.number is None else f" #{self.number}"
        return f"{RECORDED}{number}: {listing(f'{name} {_described(part)}' for name, part in self.parts.items())}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)


def holds_samples(value: Any) -> bool:
    """Or else it is what a file could say: a path, a fraction, or a mapping or list of those."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return not all(item is None or _is_path(item) for item in items) or value in ([], ())
    return not (value is None or _is_path(value) or isinstance(value, Number) or getattr(value, "ndim", None) == 0)


def is_collection(value: Any) -> bool:
    return (hasattr(value, "__len__") or hasattr(value, "shape")) and not isinstance(value, str | bytes)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _described(part: Any) -> str:
    if hasattr(part, "shape"):
        return f"{shown(tuple(part.shape))} {getattr(part, 'dtype', 'table')}"
    return f"{type(part).__name__} of {len(part)}" if isinstance(part, list | tuple) else type(part).__name__
