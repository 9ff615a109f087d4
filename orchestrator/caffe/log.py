"""Lines in the form of Caffe's log. Our own news takes that form too, since parsers expect a time on every line."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TextIO

from orchestrator.caffe.flags import Flags
from orchestrator.errors import InputError, Place, Problem
from orchestrator.tracking.tables import shown_safely
from orchestrator.workspace.observer import Observer

_OURS = "orchestrator:0"
_SEVERITIES = "IWE"
_SECONDS_BETWEEN_PROGRESS = 10


class Log(Observer):
    def __init__(self, streams: Sequence[TextIO], least_severity: int = 0) -> None:
        self._streams, self._least_severity = streams, least_severity
        self._warned: set[str] = set()

    def line(self, source: str, text: str, severity: str = "I", at: float | None = None) -> None:
        """`source` is where Caffe 1.0 writes this line, such as solver.cpp:218, which some parsers look for."""
        if _SEVERITIES.index(severity) < self._least_severity:
            return
        prefix = f"{severity}{datetime.fromtimestamp(at or time.time()):%m%d %H:%M:%S.%f} {os.getpid():5} {source}] "
        for stream in self._streams:
            stream.write("".join(f"{prefix}{part}\n" for part in shown_safely(text).split("\n")))
            stream.flush()

    def note(self, text: str) -> None:
        self.line(_OURS, text)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.line(_OURS, text, "W")

    def differs(self, text: str) -> None:
        self.warn(f"Unlike Caffe: {text}")

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        done, written = 0, time.monotonic()

        def advance(more: int) -> None:
            nonlocal done, written
            done += more
            if time.monotonic() - written >= _SECONDS_BETWEEN_PROGRESS:
                written = time.monotonic()
                self.note(f"{title}: {done}/{total}")

        yield advance


def output_text(name: str, value: float, loss_weights: Mapping[str, float]) -> str:
    weight = loss_weights.get(name)
    return f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")


@contextmanager
def open_log(flags: Flags, tool: str) -> Iterator[Log]:
    streams = [sys.stderr]
    from_environment = os.environ.get("GLOG_minloglevel", "")  # noqa: SIM112 - Caffe's spelling.
    least = int(from_environment) if from_environment.isdecimal() else 0
    with ExitStack() as stack:
        if folder := flags.log_dir or os.environ.get("GLOG_log_dir"):  # noqa: SIM112
            program = "caffe" if tool in ("train", "test", "time") else tool
            streams.append(stack.enter_context(_log_file(Path(folder), program)))
        yield Log(streams, least if flags.minloglevel is None else flags.minloglevel)


def _log_file(folder: Path, program: str) -> TextIO:
    """Named as Caffe names it, with PROGRAM.INFO pointing to the latest."""
    import getpass
    import socket

    name = f"{program}.{socket.gethostname()}.{getpass.getuser()}.log.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}"
    latest = folder / f"{program}.INFO"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if latest.is_symlink() or not latest.exists():  # A plain file of that name is the user's.
            latest.unlink(missing_ok=True)
            with suppress(OSError):  # Windows lets few users make links, and some disks have none.
                latest.symlink_to(name)
        return (folder / name).open("w", encoding="utf-8")
    except OSError as error:
        problem = Problem(f"no log can be written here: {error.strerror}", "give another --log_dir", Place(folder))
        raise InputError(problem) from None
