"""Progress in Jupyter: one output of the cell, which is drawn again in place. It needs no widgets."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

from orchestrator.errors import figure
from orchestrator.tracking.tables import duration, plain_table, shown_safely
from orchestrator.workspace.journal import Event
from orchestrator.workspace.metric_names import overall
from orchestrator.workspace.observer import Observer

_SECONDS_BETWEEN_DRAWINGS = 0.25
_LINES_SHOWN, _LINES_KEPT, _MOST_WARNINGS = 4, 200, 20
_PRE = '<pre style="margin: 0; font: 12px/1.4 monospace; white-space: pre-wrap; overflow-wrap: anywhere">{}</pre>'


def is_in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@dataclass
class _Bar:
    title: str
    first: int
    last: int
    done: int
    began: float
    is_open: bool = True

    def __str__(self) -> str:
        text, elapsed = f"{self.title} {self.done:,}/{self.last:,}", time.monotonic() - self.began
        if self.is_open and self.first < self.done < self.last and elapsed > 2:
            text += f", {duration(elapsed * (self.last - self.done) / (self.done - self.first))} left"
        return text


class CellOutput(Observer):
    """Warnings stay in view. Of the other lines the last few do, and the earlier ones are folded away."""

    def __init__(self) -> None:
        self._warnings: deque[str] = deque(maxlen=_MOST_WARNINGS)
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._bars: dict[str, _Bar] = {}
        self._figures: dict[str, str] = {}
        self._handle: Any = None
        self._drawn, self._lock = 0.0, threading.RLock()

    def note(self, text: str) -> None:
        self._add(self._lines, text)

    def warn(self, text: str) -> None:
        self._add(self._warnings, f"Warning: {text}")

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self.note(f"{title}\n{plain_table(header, rows)}".strip("\n"))

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        bar = self._open(shown_safely(title), 0, total)
        try:
            yield lambda more: self._reach(bar, bar.done + more)
        finally:
            with self._lock:
                self._bars.pop(bar.title, None)
                self._draw()

    @contextmanager
    def training(self, first: int, last: int) -> Iterator[Callable[[int], None]]:
        """Its bar stays, as a record of how far it came."""
        self._figures = {}
        bar = self._open("Training", first, last)
        try:
            yield lambda iteration: self._reach(bar, iteration)
        finally:
            bar.is_open = False
            self._draw()

    def event(self, event: Event) -> None:
        if figures := [f"{name} {figure(value)}" for name, value in overall(event.metrics).items() if "/" in name]:
            self._figures[event.kind] = f"Iteration {event.iteration:,}: {', '.join(figures)}"

    def _open(self, title: str, first: int, last: int) -> _Bar:
        with self._lock:
            self._bars[title] = bar = _Bar(title, first, last, first, time.monotonic())
            self._draw()
        return bar

    def _reach(self, bar: _Bar, done: int) -> None:
        bar.done = done
        if time.monotonic() - self._drawn >= _SECONDS_BETWEEN_DRAWINGS:
            self._draw()

    def _add(self, lines: deque[str], text: str) -> None:
        with self._lock:  # The thread that follows a run for MLflow warns too.
            lines.append(shown_safely(text))
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            self._drawn, bundle = time.monotonic(), self._bundle()
            if self._handle:
                self._handle.update(bundle, raw=True)
            else:
                self._handle = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)

    def _bundle(self) -> dict[str, str]:
        def block(lines: list[str]) -> str:
            return _PRE.format(escape("\n".join(lines))) if lines else ""

        lines, warnings, bars = list(self._lines), list(self._warnings), self._bars.values()
        earlier, latest = lines[:-_LINES_SHOWN], lines[-_LINES_SHOWN:]
        figures = [self._figures[kind] for kind in sorted(self._figures)]
        parts = [
            f'<div style="border-left: 3px solid #e8a10a; padding-left: 6px">{block(warnings)}</div>' * bool(warnings),
            f"<details><summary>Earlier lines</summary>{block(earlier)}</details>" * bool(earlier),
            block(latest),
            *(
                f'<div><progress value="{bar.done}" max="{bar.last}"></progress> {escape(str(bar))}</div>'
                for bar in bars
            ),
            block(figures),
        ]
        return {
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>',
            "text/plain": "\n".join([*warnings, *latest, *map(str, bars), *figures]),
        }
