"""Decoding on every core.

On Linux the workers are forked processes. Threads would spend their time on tiny images waiting for the GIL, and the
decoders' chatter on standard error could not be kept from the console. Elsewhere forking is unsafe: they are threads.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, Self

from orchestrator.formats.images import opencv
from orchestrator.resources import cores

_STOPPING = {signal.SIGINT, signal.SIGTERM}


class Workers:
    """Starts on the first task, so that work that needs no decoding pays nothing."""

    def __init__(self, tasks: int) -> None:
        self.count = max(1, min(cores(), tasks))
        self._executor: Executor | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._executor = self._executor or self._start()
        return self._executor.submit(function, *arguments)

    def _start(self) -> Executor:
        opencv()  # Loaded once, for all the children.
        if sys.platform != "linux" or multiprocessing.current_process().daemon:
            return ThreadPoolExecutor(self.count)
        self._executor = ProcessPoolExecutor(self.count, multiprocessing.get_context("fork"), _become_worker)
        # A child must not run our handlers before it has its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        try:
            # Python warns of forking beside other threads. The children only decode, and need none of their locks.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._executor.submit(int)  # The first task forks them all.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self._executor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


def _become_worker() -> None:
    os.setsid()  # Ctrl-C goes to the parent alone, which then ends its workers in good order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPING)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    multiprocessing.connection.wait([parent.sentinel])
    os._exit(1)
