"""The child process that holds MLflow.

There, its seconds of importing and of building a store overlap TensorFlow's instead of holding the interpreter's lock
against training, and nothing that it prints reaches the console. One child serves a process for its whole life.
"""

import atexit
import importlib
import os
import pickle
import queue
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from orchestrator.process import importing
from orchestrator.signals import ignore, stopping_signals
from orchestrator.system import OUT_OF_CTRL_C, is_broken_pipe

_LONGEST_MESSAGE = 400


class Failure(Exception):
    """What the child raised, in one line."""


class _Child:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: str, *arguments: Any) -> Any:
        """Calls `module.function` of this package, in the caller's present folder and environment."""
        with self._turn:
            try:
                failure, result = self._exchange((Path.cwd(), dict(os.environ), function, arguments))
            except BaseException as error:
                self.stop()  # After Ctrl-C its late answer would be taken for the next one's.
                if isinstance(error, EOFError) or is_broken_pipe(error):
                    raise Failure("the process that talks to MLflow ended unexpectedly") from None
                raise
        if failure:
            raise Failure(failure)
        return result

    def _exchange(self, request: object) -> Any:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                **OUT_OF_CTRL_C,  # It has yet to publish how the run ended.
            )
        _send(cast(IO[bytes], self._process.stdin), request)
        return pickle.load(cast(IO[bytes], self._process.stdout))

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _answer(folder: Path, environment: dict[str, str], function: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        module, name = function.split(".")
        return "", getattr(importlib.import_module(f"{__package__}.{module}"), name)(*arguments)
    except Exception as error:
        cause = _database_error(error) or error
        message = " ".join(f"{type(cause).__name__}: {cause}".removeprefix("MlflowException: ").split())
        if len(message) > _LONGEST_MESSAGE:  # Cut between words, so that no half of an address is left unblanked.
            message = message[:_LONGEST_MESSAGE].rpartition(" ")[0] + " ..."
        return message, None


def _database_error(error: BaseException | None) -> BaseException | None:
    """SQLite's own few words, which SQLAlchemy and MLflow bury under the statement."""
    while error is not None and not isinstance(error, sqlite3.Error):
        error = error.__cause__ or error.__context__
    return error


def _serve() -> None:
    ignore(stopping_signals())  # Slurm signals every process of a job. This one ends with its parent.
    # The pipes move aside: libraries print, and on Windows one that loads would wait for the read of standard input.
    asked, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(asked))
        finally:  # The parent is gone, perhaps killed. Publishing can be cut off at any moment.
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with importing():  # The first answer loads MLflow, and may build a store.
        _send(answers, _answer(*requests.get()))
    while True:
        _send(answers, _answer(*requests.get()))


_child = _Child()
call = _child.call
stop = _child.stop
atexit.register(stop)

if __name__ == "__main__":
    _serve()
