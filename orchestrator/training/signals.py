"""Holding back Ctrl-C and SIGTERM until the loop has saved its work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from orchestrator.errors import Interrupted


@dataclass
class StopRequest:
    signal_number: int = 0


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """The first signal is only noted; a second Ctrl-C stops at once."""
    request = StopRequest()

    def note(signal_number: int, frame: FrameType | None) -> None:
        if request.signal_number and signal_number == signal.SIGINT:
            raise Interrupted(signal_number)
        request.signal_number = signal_number

    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if request.signal_number:
        raise Interrupted(request.signal_number)
