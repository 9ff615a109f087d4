"""How the library tells a person what is happening. This base class says nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.workspace.journal import Event


class Observer:
    def note(self, text: str) -> None:
        """A line of news."""

    def warn(self, text: str) -> None:
        """Something that the user should look at."""

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        """Plain text cells."""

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
