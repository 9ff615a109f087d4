"""Whether TensorFlow runs and sees a GPU, and if not, the first link that is missing."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from orchestrator.doctor.check import Check
from orchestrator.doctor.packages import requirements, unmet
from orchestrator.errors import install_extra
from orchestrator.tf import tf

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_DRIVER = "install NVIDIA's driver and restart; a container also needs `--gpus all`"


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
