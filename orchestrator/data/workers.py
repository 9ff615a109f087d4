"""Hashing and decoding on every core.

On Linux the workers are forked processes. Threads would spend their time on tiny images waiting for the GIL, and the
decoders' chatter on standard error could not be kept from the console. Elsewhere forking is unsafe: they are threads.
"""

import mmap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from orchestrator.errors import Problem, RunError
from orchestrator.formats.decoders import opencv
from orchestrator.resources import cores
from orchestrator.system import can_fork, forked_pool

TRAY_BYTES = 2 << 20
_inherited_trays: mmap.mmap | None = None


class Workers:
    """Starts on the first task, so that work that needs no decoding pays nothing."""

    def __init__(self, tasks: int, *, threads: bool = False) -> None:
        """`threads` are for tasks that spend their time in NumPy, and need what this process has open."""
        self.count = max(1, min(cores(), tasks))
        self.ahead = 2 * self.count + 8
        """How many unfinished tasks keep them all busy."""
        self._executor: Executor | None = ThreadPoolExecutor(self.count) if threads else None
        _keep_freed_memory()
        self._trays = mmap.mmap(-1, (self.ahead + 1) * TRAY_BYTES)
        self._free_trays = list(range(0, len(self._trays), TRAY_BYTES))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._executor = self._executor or self._start()
        return self._executor.submit(function, *arguments)

    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """In order, with only a few tasks under way at a time."""
        under_way: deque[Future[Any]] = deque()
        for task in tasks:
            under_way.append(self._submit(function, task))
            if len(under_way) > self.ahead:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()

    def begin(self, function: Callable[..., list[Any]], *arguments: Any) -> Callable[[], list[Any]]:
        """For a task that returns a list of bytes and errors; gives the function that waits for it.

        Up to `TRAY_BYTES` come back through shared memory, as a pipe would take half as long as decoding does.
        They are views of it, which the next task to begin may overwrite.
        """
        self._executor = self._executor or self._start()
        if not self._free_trays or isinstance(self._executor, ThreadPoolExecutor):
            return self._submit(function, *arguments).result
        tray = self._free_trays.pop()
        task = self._submit(_onto_tray, tray, function, *arguments)

        def finish() -> list[Any]:
            results, start, trays = task.result(), tray, memoryview(self._trays)
            for position, end in enumerate(results):
                if isinstance(end, int):
                    results[position], start = trays[start:end], end
            self._free_trays.append(tray)
            return results

        return finish

    def _start(self) -> Executor:
        opencv()  # Loaded once, for all the children.
        if not can_fork():
            return ThreadPoolExecutor(self.count)
        return forked_pool(self.count, lambda: _inherit(self._trays))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


def ended_abruptly(name: str) -> RunError:
    """For a BrokenExecutor."""
    message = f"a process that was decoding images ended abruptly, at or soon after {name}"
    return RunError(Problem(message, "if memory ran out, set ORCHESTRATOR_THREADS=1; else remove the damaged file"))


def _keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, and each image's buffers would then be faulted in afresh.

    It stops that for all sizes up to the largest block that it has seen freed, if that was under 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def _onto_tray(start: int, function: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
    """Bytes that fit are replaced by where they end on the tray."""
    assert _inherited_trays is not None
    results, end = function(*arguments), start + TRAY_BYTES
    for position, result in enumerate(results):
        if isinstance(result, bytes) and start + len(result) <= end:
            results[position] = stop = start + len(result)
            _inherited_trays[start:stop], start = result, stop
    return results


def _inherit(trays: mmap.mmap) -> None:
    global _inherited_trays
    _inherited_trays = trays
