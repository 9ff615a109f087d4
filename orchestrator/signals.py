"""What signals do to a running command."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from orchestrator.errors import Interrupted
from orchestrator.process import is_guest
from orchestrator.system import STOP_SIGNALS, WARNING_SIGNALS

SignalEffect = Literal["stop", "snapshot", "none"]


def stopping_signals() -> tuple[int, ...]:
    """A calling program may have its own use for SIGUSR1 and SIGUSR2."""
    return STOP_SIGNALS if is_guest() else STOP_SIGNALS + WARNING_SIGNALS


def interrupt(signal_number: int, frame: FrameType | None) -> None:
    """A handler. Slurm's later signals must not cut short the ending that its first one began; Ctrl-C may."""
    if signal_number == signal.SIGINT or not isinstance(sys.exception(), Interrupted):
        raise Interrupted(signal_number)


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Does nothing outside the main thread, which alone gets signals."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def ignore(numbers: Iterable[int]) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


@dataclass
class StopRequest:
    """A signal to stop is held back until the loop has saved its work."""

    signal_number: int = 0
    snapshot: bool = False
    """Whether a snapshot was asked for, without a stop."""

    def take_snapshot(self) -> bool:
        wanted, self.snapshot = self.snapshot, False
        return wanted


@contextmanager
def deferred_signals(effects: Mapping[int, SignalEffect]) -> Iterator[StopRequest]:
    """The first signal to stop is only noted; a second Ctrl-C stops at once."""
    request = StopRequest()

    def note(signal_number: int, frame: FrameType | None) -> None:
        if effects[signal_number] != "stop":
            request.snapshot |= effects[signal_number] == "snapshot"
        elif not request.signal_number:
            request.signal_number = signal_number
        elif signal_number == signal.SIGINT:
            raise Interrupted(signal_number)

    with handling(effects, note):
        yield request
    if request.signal_number:
        raise Interrupted(request.signal_number)
