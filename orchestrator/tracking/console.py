"""What a person sees while a command works: bars on a terminal, plain lines in a log."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

import rich.console
from rich.text import Text

from orchestrator.errors import figure
from orchestrator.tracking.status_line import StatusLine
from orchestrator.tracking.tables import duration, plain_table, rich_table, shown_safely
from orchestrator.workspace.journal import Event
from orchestrator.workspace.metric_names import overall
from orchestrator.workspace.observer import Observer

_SECONDS_BETWEEN_LINES = 10.0
_VALIDATIONS_SHOWN = 10
"""Of a quick run. The curves have them all."""
_HEADLINE = ("train/loss", "train/accuracy")


class Console(Observer):
    def __init__(self, stream: TextIO | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream or self._unhidden(sys.stderr)
        self._clock = clock
        terminal = rich.console.Console(file=self._stream, markup=False, emoji=False, highlight=False)
        self._terminal = terminal if self._stream.isatty() and not terminal.is_dumb_terminal else None
        self._status = StatusLine(terminal)
        self._writing = threading.Lock()
        self._show_training: Callable[[Event], None] | None = None
        self._shows_validation: Callable[[int], bool] = lambda iteration: True

    def _unhidden(self, stream: TextIO) -> TextIO:
        """A copy of the process's own standard error, which `native_logs_hidden` leaves alone."""
        if stream is not sys.__stderr__:
            return stream
        copy = os.fdopen(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors=stream.errors)
        weakref.finalize(self, copy.close)
        return copy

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
    def working(self, title: str) -> Iterator[Callable[[str], None]]:
        if not self._terminal:
            yield lambda title: None
            return
        with self._status.showing(spinner := self._status.spinner(shown_safely(title))):
            yield lambda title: spinner.update(spinner.task_ids[0], description=shown_safely(title))

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        if self._terminal:
            with self._status.showing(bar := self._status.bar(shown_safely(title), total)):
                yield lambda more: bar.advance(bar.task_ids[0], more)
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
        self._shows_validation = _Validations(first, last, self._clock).is_due
        try:
            if self._terminal:
                with self._status.showing(bar := self._status.bar("Training", last, first)):
                    (task,) = bar.task_ids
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
        elif event.kind == "val" and event.metrics and self._shows_validation(event.iteration):
            figures = ", ".join(f"{name} {figure(value)}" for name, value in overall(event.metrics).items())
            self._line(f"Iteration {event.iteration}: {figures}")

    def _line(self, text: str, style: str = "") -> None:
        if self._terminal:
            self._terminal.print(Text(shown_safely(text), style), soft_wrap=True)
            return
        with self._writing:
            self._stream.write(shown_safely(text) + "\n")
            self._stream.flush()


class PlanConsole(Console):
    """A dry run's plan is its result, so it goes to standard output. Warnings and progress do not."""

    def __init__(self) -> None:
        super().__init__()
        self._output = Console(sys.stdout)

    def note(self, text: str) -> None:
        if self._terminal and self._output._terminal:  # One screen, where it must go above the status line.
            super().note(text)
        else:
            self._output.note(text)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self._output.table(title, header, rows)


def _headline(event: Event) -> str:
    shown = (name for name in _HEADLINE if name in event.metrics)
    return ", ".join(f"{name.removeprefix('train/')} {figure(event.metrics[name])}" for name in shown)


class _Validations:
    """Which get a line: one in each tenth of the run, and any that comes after a silence."""

    def __init__(self, first: int, last: int, clock: Callable[[], float]) -> None:
        self._last, self._pace, self._part = last, _Pace(first, last, clock), -1

    def is_due(self, iteration: int) -> bool:
        before, self._part = self._part, iteration * _VALIDATIONS_SHOWN // max(self._last, 1)
        return self._pace.is_due() or self._part > before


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
