"""TensorFlow and a GPU, the cores and memory, the workspace's disk and the MLflow store. Nothing is written."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import psutil
from rich.filesize import decimal

from orchestrator.doctor.packages import Check, requirements, unmet
from orchestrator.errors import OrchestratorError, install_extra
from orchestrator.resources import cores
from orchestrator.tf import tf
from orchestrator.tracking import local
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import free_bytes
from orchestrator.workspace.layout import Workspace

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_DRIVER = "install NVIDIA's driver and restart; a container also needs `--gpus all`"
LITTLE_DISK = 2 * 10**9
_ELSEWHERE = "name another folder with `workspace=DIR`"


def check_tensorflow() -> Iterator[Check]:
    try:
        gpus = tf.config.list_physical_devices("GPU")
    except ImportError as error:
        fix = "install orchestrator again, in a new virtual environment"
        yield Check("FAIL", "TensorFlow", f"does not load: {str(error).strip().splitlines()[0]}", fix)
        return
    if os.environ["TF_ENABLE_ONEDNN_OPTS"] == "0":
        yield Check("note", "TensorFlow", "oneDNN is off, which slows training", "unset TF_ENABLE_ONEDNN_OPTS")
    else:
        yield Check("ok", "TensorFlow", f"{tf.__version__} loads, with oneDNN on")
    if gpus:
        names = (tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus)
        yield Check("ok", "GPU", ", ".join(names))
    else:
        reason, fix = why_no_gpu()
        yield Check("note", "GPU", f"TensorFlow sees none, so training uses the CPU: {reason}", fix)


def why_no_gpu() -> tuple[str, str]:
    """The cause and its fix."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is `{visible}`, which hides every GPU", "unset it"
    if platform.system() != "Linux":
        return "TensorFlow uses CUDA on Linux only", "use Linux, or WSL2 on Windows"
    if not shutil.which("nvidia-smi"):
        if any(vendor.read_text().strip() == _NVIDIA for vendor in PCI_DEVICES.glob("*/vendor")):
            return "there is an NVIDIA card, but no driver (no nvidia-smi)", _DRIVER
        return "this machine has no NVIDIA card", "none is needed; for a GPU, use a machine that has one"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20)
    except subprocess.TimeoutExpired:
        return "the driver does not answer (nvidia-smi hangs)", "restart the machine"
    said = "; ".join((answer.stdout + answer.stderr).strip().splitlines())
    if answer.returncode:
        return f"the driver does not work (nvidia-smi: {said})", _DRIVER
    if not tf.test.is_built_with_cuda():
        return f"the driver sees {said}, but this TensorFlow is built without CUDA", install_extra("gpu")
    if missing := [reason for need in requirements("tensorflow", "and-cuda") if (reason := unmet(need))]:
        return f"the driver sees {said}, but CUDA's libraries are missing ({missing[0]})", install_extra("gpu")
    if visible:
        return f"the driver sees {said}, but CUDA_VISIBLE_DEVICES is `{visible}`", "unset it, or number GPUs from 0"
    cuda = tf.sysconfig.get_build_info()["cuda_version"]
    log = "TF_CPP_MIN_LOG_LEVEL=0 python -c \"import tensorflow as tf; tf.config.list_physical_devices('GPU')\""
    return f"the driver sees {said}, but CUDA {cuda} does not start", f"update the driver; this shows the cause: {log}"


def check_storage(workspace: Workspace, tracking_uri: str | None) -> Iterator[Check]:
    memory = psutil.virtual_memory()
    yield Check("ok", "CPU", f"{cores()} cores; {decimal(memory.available)} of {decimal(memory.total)} memory is free")
    yield _disk(workspace)
    yield _store(workspace, tracking_uri)


def _disk(workspace: Workspace) -> Check:
    root = workspace.root
    nearest = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        return Check("FAIL", "disk", f"{nearest} is not a folder", _ELSEWHERE)
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Check("FAIL", "disk", f"{nearest} cannot be written to", f"change its permissions, or {_ELSEWHERE}")
    free = free_bytes(root)
    if free < LITTLE_DISK:
        fix = f"`orchestrator clean` shows what the workspace can spare; or {_ELSEWHERE}"
        return Check("note", "disk", f"only {decimal(free)} is free for {root}", fix)
    return Check("ok", "disk", f"{decimal(free)} is free for {root}")


def _store(workspace: Workspace, tracking_uri: str | None) -> Check:
    try:
        store = Store.resolve(workspace, tracking_uri)
        store.check()
    except OrchestratorError as error:
        return Check("FAIL", "MLflow store", error.problems[0].message, error.problems[0].fix)
    is_new = store.is_local and not local.exists(workspace)
    return Check("ok", "MLflow store", f"{store.shown} {'will be made by the first run' if is_new else 'answers'}")
