"""Things that users choose by name. Each registers itself from its own file, so adding one edits no other."""

import importlib
import pkgutil
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry], Generic[Entry]):
    """Entries by name, found by importing every module of `package` on first use."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[str, Entry] = {}
        self._discovered = False
        self._added: ContextVar[Mapping[str, Entry]] = ContextVar(package)

    def register(self, name: str) -> Callable[[Entry], Entry]:
        def add(entry: Entry) -> Entry:
            if name in self._entries:
                raise ValueError(f"{name} is registered twice in {self._package}")
            self._entries[name] = entry
            return entry

        return add

    @contextmanager
    def extended(self, entries: Mapping[str, Entry]) -> Iterator[None]:
        """With these entries too, in this thread alone. They may grow meanwhile."""
        token = self._added.set(ChainMap(entries, self._added.get({})))  # type: ignore[arg-type]  # Never written to.
        try:
            yield
        finally:
            self._added.reset(token)

    @property
    def built_in(self) -> dict[str, Entry]:
        if not self._discovered:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
            self._discovered = True
        return self._entries

    def _all(self) -> dict[str, Entry]:
        return {**self.built_in, **self._added.get({})}

    def __getitem__(self, name: str) -> Entry:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._all()))

    def __len__(self) -> int:
        return len(self._all())
