"""The last line of a terminal, where a bar or a spinner shows what a command is doing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rich.console
from rich.live import Live
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column


class StatusLine:
    """Jobs nest, and it shows the innermost. Lines that are printed through `terminal` appear above it."""

    def __init__(self, terminal: rich.console.Console) -> None:
        self._terminal = terminal
        self._jobs: list[Progress] = []
        self._turn = threading.Lock()
        self._live = Live(
            console=terminal,
            get_renderable=lambda: rich.console.Group(*self._jobs[-1:]),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,  # Rich would send results that are piped elsewhere to the terminal,
            redirect_stderr=False,  # and show what `native_logs_hidden` hides.
        )

    def bar(self, title: str, total: int, done: int = 0) -> Progress:
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=30),
            MofNCompleteColumn(table_column=Column(no_wrap=True)),
            TextColumn("{task.fields[figures]}", markup=False),
            TimeRemainingColumn(compact=True, table_column=Column(no_wrap=True)),
            TextColumn("left"),
            console=self._terminal,
        )
        bar.add_task(title, total=total, completed=done, figures="")
        return bar

    def spinner(self, title: str) -> Progress:
        name = "dots" if self._terminal.encoding.startswith("utf") else "line"
        text = TextColumn("{task.description}", markup=False)
        spinner = Progress(SpinnerColumn(name), text, TimeElapsedColumn(), console=self._terminal)
        spinner.add_task(title, total=None)
        return spinner

    @contextmanager
    def showing(self, job: Progress) -> Iterator[None]:
        try:
            with self._turn:
                self._jobs.append(job)
                self._live.start()
                self._live.refresh()
            yield
        finally:
            with self._turn:
                if self._jobs == [job]:
                    self._live.stop()
                self._jobs = [other for other in self._jobs if other is not job]
