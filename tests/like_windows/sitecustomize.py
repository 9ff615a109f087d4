"""With this folder on PYTHONPATH, Linux treats our package as Windows would, and its libraries as before."""

import errno
import fcntl
import os
import re
import signal
import subprocess
import sys
import types
from contextlib import suppress
from pathlib import Path

from not_on_windows import NOT_ON_WINDOWS

O_BINARY = 1 << 30
_frame, _open, _fsync, _start = sys._getframe, os.open, os.fsync, subprocess.Popen.__init__


def is_ours():
    """Whether the caller was called by our package."""
    return (_frame(2).f_globals.get("__package__") or "").partition(".")[0] == "orchestrator"


class System(types.ModuleType):
    def __getattribute__(self, name):
        module = super().__getattribute__("__name__")
        if (module, name) == ("sys", "platform") and is_ours():
            return "win32"
        if (module, name) == ("os", "O_BINARY") and is_ours():
            return O_BINARY
        if module in NOT_ON_WINDOWS and NOT_ON_WINDOWS[module].fullmatch(name) and is_ours():
            raise AttributeError(f"Windows has no {module}.{name}")
        return super().__getattribute__(name)


def open_file(path, flags, *more, **options):
    assert flags & O_BINARY or path == os.devnull or not is_ours(), f"{path} would be read as text"
    return _open(path, flags & ~O_BINARY, *more, **options)


def fsync(descriptor):
    if is_ours() and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    _fsync(descriptor)


def start(self, *arguments, creationflags=0, **options):
    _start(self, *arguments, **options | ({"start_new_session": True} if creationflags else {}))


def in_use():
    """The files that this process has open or mapped."""
    yield from re.findall(" (/.*)", os.fsdecode(Path("/proc/self/maps").read_bytes()))
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            yield str(link.readlink())


def refuse(event, arguments):
    """Applies to every file below the current folder, whoever asks."""
    if event not in ("open", "os.mkdir", "os.rename", "os.remove", "os.symlink") or isinstance(arguments[0], int):
        return
    named = arguments[: 2 if event in ("os.rename", "os.symlink") else 1]
    paths = [os.path.normpath(Path(FOLDER, os.fsdecode(each))) for each in named]
    if not paths[-1].startswith(FOLDER):
        return
    if event == "os.symlink" or re.search(r'[<>:"|?*]|[. ](/|$)', paths[-1].removeprefix(FOLDER)):
        raise OSError(errno.EINVAL, "Windows does not allow this", paths[-1])
    if event in ("os.rename", "os.remove") and any(
        f"{used}/".startswith(f"{path}/") for used in in_use() for path in paths
    ):
        raise PermissionError(errno.EACCES, "The file is being used by another process", paths[-1])


FOLDER = f"{Path.cwd()}/"
sys.__class__ = os.__class__ = signal.__class__ = System
os.open, os.fsync, subprocess.Popen.__init__ = open_file, fsync, start
os.supports_dir_fd.add(open_file)
sys.addaudithook(refuse)
