"""All that differs between Linux, macOS and Windows. No other module may use a name that one of them lacks."""

import errno
import gc
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = TypeVar("Result")
IS_WINDOWS = sys.platform == "win32"


def _signals(*names: str) -> tuple[int, ...]:
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


STOP_SIGNALS = _signals("SIGINT", "SIGTERM", "SIGBREAK")
"""On Windows, another process can send only Ctrl-C and Ctrl-Break. Its SIGTERM is a kill."""
WARNING_SIGNALS = _signals("SIGUSR1", "SIGUSR2")
"""By which a scheduler says that a job's time is nearly up."""
HANG_UP_SIGNALS = _signals("SIGHUP")
BROKEN_PIPE_STATUS = 141
"""What a shell reports for SIGPIPE."""

OUT_OF_CTRL_C: dict[str, Any] = {"creationflags": 0x200} if IS_WINDOWS else {"start_new_session": True}
"""For `subprocess.Popen`. The flag is CREATE_NEW_PROCESS_GROUP."""

# Without O_BINARY, Windows drops carriage returns and stops at the byte 26. Without O_NONBLOCK, a named pipe hangs.
_BINARY = getattr(os, "O_BINARY", 0)
READ_FLAGS = os.O_RDONLY | _BINARY | getattr(os, "O_NONBLOCK", 0)
"""For `os.open`."""

MAPS_FILL_FILES = IS_WINDOWS
"""Whether a file that is mapped for writing grows to the size of the map."""
DISK_FULL_CODES = (39, 112) if IS_WINDOWS else (errno.ENOSPC,)
"""As native code reports them."""

_SECONDS_FOR_READERS = 10
_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+")


def flush_to_disk(path: Path) -> None:
    # Windows flushes only a file that is open for writing.
    with patiently(path.open, "r+b" if os.access(path, os.W_OK) else "rb") as file:
        os.fsync(file.fileno())


def patiently(action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """For renaming, replacing or removing, which Windows refuses while anyone has the file open or mapped.

    That is soon over for another of our processes, a virus scanner or the search index.
    """
    deadline, pause = time.monotonic() + _SECONDS_FOR_READERS, 0.005
    while True:
        try:
            return action(*arguments, **options)
        except PermissionError:
            if not IS_WINDOWS or time.monotonic() > deadline:
                raise
        if pause > 0.1:
            gc.unfreeze()  # A map of our own may be waiting in a cycle, which an import has since frozen.
            gc.collect()
        time.sleep(pause := min(2 * pause, 1))


def read_pieces(path: Path, offsets: Iterable[int], size: int) -> list[bytes]:
    with path.open("rb", buffering=0) as file:
        if hasattr(os, "pread"):
            descriptor = file.fileno()
            return [os.pread(descriptor, size, offset) for offset in offsets]
        pieces = []
        for offset in offsets:
            file.seek(offset)
            pieces.append(file.read(size))
        return pieces


def will_read(descriptor: int, size: int) -> None:
    """Has the system fetch the file's first bytes without waiting for them, where it can be told to."""
    if hasattr(os, "posix_fadvise"):
        try:  # noqa: SIM105 - `suppress` would take longer than the call.
            os.posix_fadvise(descriptor, 0, size, os.POSIX_FADV_WILLNEED)
        except OSError:
            pass


def bytes_on_disk(path: Path) -> int:
    """Without the holes, which Windows does not leave."""
    status = path.stat()
    return status.st_blocks * 512 if hasattr(status, "st_blocks") else status.st_size


def paths_below(prefix: str, names: Iterable[str]) -> list[str]:
    """Each name that is not absolute, after a folder's name and its slash. Quicker than `os.path.join`."""
    if IS_WINDOWS:
        return [os.path.join(prefix, name) for name in names]  # noqa: PTH118
    return [name if name[:1] == "/" else prefix + name for name in names]


def path_of_uri(uri: str) -> Path:
    """The reverse of `Path.as_uri`."""
    parts = urlsplit(uri)
    path = unquote(parts.path)
    if not IS_WINDOWS:
        return Path(path)
    return Path(f"//{parts.netloc}{path}" if parts.netloc else re.sub(r"^/(?=[A-Za-z]:)", "", path))


def relative_path(path: Path, start: Path) -> str:
    """With forward slashes, which every system reads. From another drive there is only the whole path."""
    return (Path(os.path.relpath(path, start)) if path.drive == start.drive else path).as_posix()


def command_line(*words: object) -> str:
    """As a person would type it here. Only double quotes serve in both cmd and PowerShell."""
    if not IS_WINDOWS:
        return shlex.join(map(str, words))

    def quoted(word: str) -> str:
        # Backslashes count as escapes only before a quote.
        return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + '\\"' * len(found[2]), word) + '"'

    return " ".join(word if _PLAIN_ON_WINDOWS.fullmatch(word) else quoted(word) for word in map(str, words))


def is_broken_pipe(error: BaseException) -> bool:
    """Windows calls it an invalid argument."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (IS_WINDOWS and is_invalid)


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_fork() -> bool:
    """On macOS, the system's own libraries are not safe in a forked child."""
    import multiprocessing

    return sys.platform == "linux" and hasattr(os, "fork") and not multiprocessing.current_process().daemon


def forked_pool(count: int, initialise: Callable[[], None]) -> "Executor":
    """Its workers print nothing, leave signals to this process, and end with it."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _become_worker, (initialise,))
    # A child must not run our handlers before it has its own.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS + WARNING_SIGNALS)
    try:
        try:
            # Python warns of forking beside other threads. The children only decode, and need none of their locks.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pool.submit(int)  # The first task forks them all.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    except BaseException:  # Such as a signal that has waited meanwhile.
        pool.shutdown(cancel_futures=True)
        raise
    return pool


def _become_worker(initialise: Callable[[], None]) -> None:
    import multiprocessing.connection

    def end_with_parent() -> None:
        assert parent is not None
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)

    parent = multiprocessing.parent_process()
    os.setsid()  # Ctrl-C goes to the parent alone, which then ends its workers in good order.
    for number in (signal.SIGINT, *WARNING_SIGNALS):  # Slurm signals every process of a job.
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A pool ends the others by it, once one has died.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS + WARNING_SIGNALS)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=end_with_parent, daemon=True).start()
    initialise()


def wait_for_orphaning() -> None:
    """Returns once this process's parent has ended."""
    parent = os.getppid()
    if IS_WINDOWS:  # There, an orphan keeps its parent's id.
        import psutil

        psutil.wait_procs(filter(None, [psutil.Process().parent()]))
        return
    while os.getppid() == parent:
        time.sleep(1)


@contextmanager
def terminating(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Ends the process after the block, with its children. On Windows it gets no chance to end them itself."""
    try:
        yield
    finally:
        if IS_WINDOWS and process.poll() is None:
            import psutil

            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.terminate()
        process.terminate()
