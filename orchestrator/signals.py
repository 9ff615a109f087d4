"""What signals do to a running command."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from orchestrator.errors import Interrupted

SignalEffect = Literal["stop", "snapshot", "none"]


@dataclass
class StopRequest:
    """Ctrl-C and SIGTERM are held back until the loop has saved its work."""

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
        elif request.signal_number and signal_number == signal.SIGINT:
            raise Interrupted(signal_number)
        else:
            request.signal_number = signal_number

    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in effects if in_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if request.signal_number:
        raise Interrupted(request.signal_number)
