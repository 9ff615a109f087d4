"""MLflow's web pages on a store, served to this machine only."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote, urlencode

from orchestrator.errors import InputError, Problem, RunError
from orchestrator.passwords import hide_passwords
from orchestrator.system import terminating
from orchestrator.tracking import contents, local, server, worker
from orchestrator.tracking.client import QUIET
from orchestrator.tracking.publish import catch_up
from orchestrator.tracking.store import Store
from orchestrator.workspace.lookup import all_records
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord

HOST = "127.0.0.1"
_USUAL_PORT = 5000
_SECONDS_BETWEEN_LOOKS = 10


def free_port(wanted: int | None) -> int:
    """The usual one, or any other if that is taken, as it is by AirPlay on a Mac."""
    try:
        return _bound(_USUAL_PORT if wanted is None else wanted)
    except OSError as error:
        if wanted is None:
            return _bound(0)
        fix = "choose another with --port, or leave that out"
        raise InputError(Problem(f"port {wanted} cannot be used: {os.strerror(error.errno or 0)}", fix)) from None


def _bound(port: int) -> int:
    with socket.create_server((HOST, port)) as listener:
        return listener.getsockname()[1]


def serve(store: Store, port: int, observer: Observer, when_ready: Callable[[str], None]) -> None:
    """Until it is interrupted. `when_ready` is given the page to open."""
    catch_up(store, observer, everything=True)
    if store.is_local and not local.exists(store.workspace):
        worker.call("client.probe", store)  # The server would make the store too, but not safely against a kill.
    worker.stop()
    address = f"http://{HOST}:{port}"
    with _mlflow_server(store, port) as process:
        while process.poll() is None and not answers(address):
            time.sleep(0.2)
        if process.poll() is None:
            when_ready(address + first_page(store, address))
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
            catch_up(store, Observer())  # A run that is killed meanwhile does not stay RUNNING on the page.


def answers(address: str) -> bool:
    try:
        return server.accepts(address)
    except server.Unreachable:
        return False


@contextmanager
def _mlflow_server(store: Store, port: int) -> Iterator[subprocess.Popen[bytes]]:
    # Through the environment, since other users of the machine can read a command line with its password.
    settings = QUIET | {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    settings["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    artifacts = store.artifacts or store.workspace.root / local.ARTIFACTS
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--app-name", "orchestrator", "--no-serve-artifacts", "--default-artifact-root", artifacts.as_uri()]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | settings
        ) as process,
    ):
        with terminating(process):
            yield process
        log.seek(0)
        last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        message = f"MLflow's server stopped with status {process.returncode}: {hide_passwords(last_words)}"
        raise RunError(Problem(message, "give the command again, perhaps with another --port"))


def first_page(store: Store, address: str) -> str:
    """The path to the curves of the experiment that was worked on last."""
    for record in sorted(all_records(store.workspace), key=lambda record: -(record.ended or time.time())):
        run_id = contents.id_of(store, record.key)
        info = server.run_info(address, run_id) if run_id else None
        if info and info["lifecycle_stage"] == "active":
            view = {"workflowType": "machine_learning", "compareRunsMode": "CHART"}
            if isinstance(record, SweepRecord) or record.sweep:
                # Trials are folded under their parent, and so left out of the charts, unless the list is sorted.
                view |= {"orderByKey": f"metrics.`{record.monitor}`", "orderByAsc": str(not record.maximise).lower()}
            return f"/#/experiments/{info['experiment_id']}/runs?{urlencode(view, quote_via=quote)}"
    return "/#/experiments?workflowType=machine_learning"
