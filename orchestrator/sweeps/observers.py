"""Keeping the console readable when many trials speak."""

import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from orchestrator.workspace.journal import Event
from orchestrator.workspace.observer import Observer

_SECONDS_BETWEEN_VALIDATIONS = 10.0


class Unrepeated(Observer):
    """Gives each warning once, since every trial would give those about the data alike, and few validations."""

    def __init__(self, observer: Observer, told: Iterable[str] = ()) -> None:
        self._observer = observer
        self.told = set(told)
        self._validated = time.monotonic()

    def note(self, text: str) -> None:
        self._observer.note(text)

    def note_once(self, text: str) -> None:
        self._once(self._observer.note, text)

    def warn(self, text: str) -> None:
        self._once(self._observer.warn, text)

    def _once(self, tell: Callable[[str], None], text: str) -> None:
        if text not in self.told:
            self.told.add(text)
            tell(text)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self._observer.table(title, header, rows)

    @contextmanager
    def working(self, title: str) -> Iterator[Callable[[str], None]]:
        with self._observer.working(title) as retitle:
            yield retitle

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        with self._observer.progress(title, total) as advance:
            yield advance

    @contextmanager
    def training(self, first: int, last: int) -> Iterator[Callable[[int], None]]:
        self._validated = time.monotonic()
        with self._observer.training(first, last) as reach:
            yield reach

    def event(self, event: Event) -> None:
        if event.kind == "val":
            if time.monotonic() - self._validated < _SECONDS_BETWEEN_VALIDATIONS:
                return
            self._validated = time.monotonic()
        self._observer.event(event)


class Prefixed(io.StringIO):
    """Standard error, with each line marked as one trial's. It is no terminal, so nobody draws a bar on it."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def write(self, text: str) -> int:
        sys.stderr.write("".join(self._prefix + line for line in text.splitlines(keepends=True)))
        sys.stderr.flush()
        return len(text)
