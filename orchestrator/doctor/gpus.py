"""Whether each GPU really computes, or why TensorFlow sees none."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from orchestrator.doctor import convolution
from orchestrator.doctor.packages import Check, requirements, unmet
from orchestrator.errors import install_extra
from orchestrator.tf import tf

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_DRIVER = "install NVIDIA's driver and restart; a container also needs `--gpus all`"
_NEWER = "update the driver, and install a TensorFlow that is built for this card; `device=cpu` trains without it"
_TRIAL_SECONDS = 180
_WARNING = re.compile(r"^(?:W\d{4} .*?|\S+ \S+: W \S*)\bgpu_device\.cc:\d+\] (.*)", re.MULTILINE)
"""In either of its logs' forms, from the file that judges the cards."""


def check_gpus() -> Iterator[Check]:
    cards = tf.config.list_physical_devices("GPU")
    for number, card in enumerate(cards):
        name = tf.config.experimental.get_device_details(card).get("device_name", card.name)
        yield from check_device(f"GPU:{number}", name)
    if not cards:
        reason, fix = why_no_gpu()
        yield Check("note", "GPU", f"TensorFlow sees none, so training uses the CPU: {reason}", fix)


def check_device(device: str, name: str) -> Iterator[Check]:
    """In a process of its own: a card that the build does not cover can abort one, or compile for half an hour."""
    command = [sys.executable, "-P", "-m", convolution.__name__, device]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "1"}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=_TRIAL_SECONDS)
        log = done.stderr.decode(errors="replace")
        last = log.strip().rpartition("\n")[2] or f"its process ended with code {done.returncode}"
        failure = f"fails at a convolution: {last}" if done.returncode else ""
    except subprocess.TimeoutExpired as late:
        log, failure = (late.stderr or b"").decode(errors="replace"), f"ends no convolution in {_TRIAL_SECONDS} s"
    if failure:
        yield Check("FAIL", device, f"{name} {failure}", _NEWER)
    else:
        yield Check("ok", device, f"{name} convolves as the CPU does, with and without XLA")
    for warning in warnings_in(log):
        yield Check("note", device, f"TensorFlow warns: {warning}")


def warnings_in(log: str) -> list[str]:
    return list(dict.fromkeys(map(str.strip, _WARNING.findall(log))))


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
    cuda = f"CUDA {tf.sysconfig.get_build_info().get('cuda_version', '')}".strip()  # Not every build names it.
    log = "TF_CPP_MIN_LOG_LEVEL=0 python -c \"import tensorflow as tf; tf.config.list_physical_devices('GPU')\""
    return f"the driver sees {said}, but {cuda} does not start", f"update the driver; this shows the cause: {log}"
