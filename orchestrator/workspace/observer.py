"""How the library tells a person what is happening. This base class says nothing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from orchestrator.signals import SignalEffect, stopping_signals
from orchestrator.workspace.journal import Event


class Observer:
    def note(self, text: str) -> None:
        """A line of news."""

    def note_once(self, text: str) -> None:
        """A line about the data or the machine, which every trial of a sweep would give alike."""
        self.note(text)

    def warn(self, text: str) -> None:
        """Something that the user should look at."""

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        """Plain text cells."""

    @contextmanager
    def working(self, title: str) -> Iterator[Callable[[str], None]]:
        """Around work of unknown length. Yields a function to call with a new title."""
        yield lambda title: None

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each further number of items done."""
        yield lambda done: None

    @contextmanager
    def training(self, first: int, last: int) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with the iteration reached. `event` is called meanwhile."""
        yield lambda iteration: None

    def event(self, event: Event) -> None:
        """An event of the journal, as it happens."""

    def weights(self, iteration: int, variables: Mapping[str, Any]) -> None:
        """The weights after so many updates. They may be read during the call."""

    def signal_effects(self) -> Mapping[int, SignalEffect]:
        """What signals do while training runs."""
        return dict.fromkeys(stopping_signals(), "stop")
