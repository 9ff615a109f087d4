"""How every command ends: a message and an exit status, with tracebacks kept for our own bugs."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import Interrupted, OrchestratorError
from orchestrator.signals import interrupt, stopping_signals
from orchestrator.system import BROKEN_PIPE_STATUS, IS_WINDOWS, is_broken_pipe


@contextmanager
def explained_exit() -> Iterator[None]:
    for number in stopping_signals():
        signal.signal(number, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # It may be closed.
        # A terminal may lack a letter. Windows would write a redirected result in a code page that lacks most.
        sys.stdout.reconfigure(encoding="utf-8" if IS_WINDOWS else None, errors="backslashreplace", newline="\n")
    try:
        yield
    except (OrchestratorError, Interrupted) as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        if is_broken_pipe(error):  # The reader, such as `head`, has seen enough. Python's last flush would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(BROKEN_PIPE_STATUS)
        if error.filename is None:
            raise
        print(f"{error.filename}: {error.strerror}", file=sys.stderr)
        sys.exit(1)
