"""What a person sees while a command works: bars on a terminal, plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

import rich.console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column
from rich.text import Text

from orchestrator.tracking.tables import duration, number, plain_table, printable, rich_table
from orchestrator.workspace.journal import Event
from orchestrator.workspace.metric_names import overall
from orchestrator.workspace.observer import Observer

_SECONDS_BETWEEN_LINES = 10.0
_HEADLINE = ("train/loss", "train/accuracy")


class Console(Observer):
    def __init__(self, stream: TextIO | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream or sys.stderr
        self._clock = clock
        terminal = rich.console.Console(file=self._stream, markup=False, emoji=False, highlight=False)
        self._terminal = terminal if self._stream.isatty() and not terminal.is_dumb_terminal else None
        self._writing = threading.Lock()
        self._show_training: Callable[[Event], None] | None = None

    def note(self, text: str) -> None:
        self._line(text)

    def warn(self, text: str) -> None:
        self._line(f"Warning: {text}", "yellow")

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        if title:
            self._line(title, "bold")
        if self._terminal:
            self._terminal.print(rich_table(header, rows))
        else:
            self._line(plain_table(header, rows))

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        if self._terminal:
            with self._bar() as bar:
                task = bar.add_task(printable(title), total=total, figures="")
                yield lambda more: bar.advance(task, more)
            return
        pace, done = _Pace(0, total, self._clock), 0

        def advance(more: int) -> None:
            nonlocal done
            done += more
            if pace.is_due():
                self._line(f"{title}: {done}/{total}{pace.time_left(done)}")

        yield advance

    @contextmanager
    def training(self, first: int, last: int) -> Iterator[Callable[[int], None]]:
        try:
            if self._terminal:
                with self._bar() as bar:
                    task = bar.add_task("Training", total=last, completed=first, figures="")
                    self._show_training = lambda event: bar.update(task, figures=_headline(event))
                    yield lambda iteration: bar.update(task, completed=iteration)
            else:
                pace = _Pace(first, last, self._clock)

                def show(event: Event) -> None:
                    if pace.is_due() or pace.is_first_line():
                        done = event.iteration
                        self._line(f"Iteration {done}/{last}: {_headline(event)}{pace.time_left(done)}")

                self._show_training = show
                yield lambda iteration: None
        finally:
            self._show_training = None

    def event(self, event: Event) -> None:
        if event.kind == "train" and self._show_training:
            self._show_training(event)
        elif event.kind == "val" and event.metrics:
            figures = ", ".join(f"{name} {number(value)}" for name, value in overall(event.metrics).items())
            self._line(f"Iteration {event.iteration}: {figures}")

    def _line(self, text: str, style: str = "") -> None:
        if self._terminal:
            self._terminal.print(Text(printable(text), style), soft_wrap=True)
            return
        with self._writing:
            self._stream.write(printable(text) + "\n")
            self._stream.flush()

    def _bar(self) -> Progress:
        return Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=30),
            MofNCompleteColumn(table_column=Column(no_wrap=True)),
            TextColumn("{task.fields[figures]}", markup=False),
            TimeRemainingColumn(compact=True, table_column=Column(no_wrap=True)),
            TextColumn("left"),
            console=self._terminal,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,  # Rich would send results that are piped elsewhere to the terminal.
        )


class PlanConsole(Console):
    """A dry run's plan is its result, so it goes to standard output. Warnings and progress do not."""

    def __init__(self) -> None:
        super().__init__()
        self._output = Console(sys.stdout)

    def note(self, text: str) -> None:
        self._output.note(text)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self._output.table(title, header, rows)


def _headline(event: Event) -> str:
    shown = (name for name in _HEADLINE if name in event.metrics)
    return ", ".join(f"{name.removeprefix('train/')} {number(event.metrics[name])}" for name in shown)


class _Pace:
    """When a log gets its next line of progress, and how long the rest will take."""

    def __init__(self, first: int, last: int, clock: Callable[[], float]) -> None:
        self._first, self._last, self._clock = first, last, clock
        self._began = self._written = clock()
        self._silent = True

    def is_due(self) -> bool:
        if due := self._clock() - self._written >= _SECONDS_BETWEEN_LINES:
            self._written, self._silent = self._clock(), False
        return due

    def is_first_line(self) -> bool:
        first, self._silent = self._silent, False
        return first

    def time_left(self, done: int) -> str:
        elapsed = self._clock() - self._began
        if elapsed < _SECONDS_BETWEEN_LINES or not self._first < done < self._last:
            return ""
        return f", {duration(elapsed * (self._last - done) / (done - self._first))} left"
