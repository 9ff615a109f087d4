"""Keeping the disk at work beside the processor: files are asked for early, and flushed early."""

import os
import threading
from collections.abc import Generator, Sequence
from pathlib import Path

from orchestrator.system import READ_FLAGS, flush_to_disk, will_read

_FILES_AHEAD, _BYTES_AHEAD = 32, 1 << 20
_FLUSH_BYTES = 16 << 20


def opened_ahead(paths: Sequence[str]) -> Generator[int | OSError, None, None]:
    """Each file's descriptor, which is good until the next is asked for, or why it cannot be opened.

    A small file that is not in the page cache costs a whole trip to the disk, so many are sent for together.
    """
    # Threads share one limit on open files.
    count = _FILES_AHEAD if threading.current_thread() is threading.main_thread() else 1
    for start in range(0, len(paths), count):
        opened: list[int | OSError] = []
        try:
            opened += map(_opened, paths[start : start + count])
            yield from opened
        finally:
            for descriptor in opened:
                if isinstance(descriptor, int):
                    os.close(descriptor)


def _opened(path: str) -> int | OSError:
    try:
        descriptor = os.open(path, READ_FLAGS)
    except OSError as error:
        return error
    will_read(descriptor, _BYTES_AHEAD)
    return descriptor


class Flusher:
    """Flushes a growing file in the background, so that the flush which ends a stage finds little left to do."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None
        self._unflushed = 0

    def wrote(self, path: Path, size: int) -> None:
        self._unflushed += size
        if self._unflushed >= _FLUSH_BYTES and not (self._thread and self._thread.is_alive()):
            self.wait()
            self._thread, self._unflushed = threading.Thread(target=self._flush, args=(path,), daemon=True), 0
            self._thread.start()

    def wait(self) -> None:
        """Raises what a flush met with. The system tells of a failed write only once, so no later flush would."""
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error

    def _flush(self, path: Path) -> None:
        try:
            flush_to_disk(path)
        except OSError as error:
            self._error = error
