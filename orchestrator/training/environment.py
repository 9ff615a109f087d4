"""What a bit-for-bit resume depends on beyond the snapshot: threads, processor, precision and library versions."""

import json
import platform
from importlib.metadata import version
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from orchestrator.inference.devices import Devices
from orchestrator.workspace.files import write_text
from orchestrator.workspace.observer import Observer

_FILE = "environment.json"
_KERNEL_CHOOSING_FEATURES = ("AVX2", "FMA3", "AVX512F", "AVX512BF16", "ASIMD", "SVE")


def first_environment(train_folder: Path) -> dict[str, str]:
    """The one that this training began in; empty if it has not begun."""
    try:
        return dict(json.loads((train_folder / _FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def settle_environment(train_folder: Path, devices: Devices, dtype: str, resuming: bool, observer: Observer) -> None:
    """Records it for a training that begins, and warns one that goes on of what has changed."""
    now = {
        "threads": str(devices.threads),
        "device": devices.kind,
        "precision": dtype,
        "replicas": str(devices.replicas),
        "processor": " ".join([platform.machine(), *filter(__cpu_features__.get, _KERNEL_CHOOSING_FEATURES)]),
        "tensorflow": version("tensorflow"),
        "numpy": version("numpy"),
    }
    first = first_environment(train_folder)
    if not resuming or not first:
        write_text(train_folder / _FILE, json.dumps({"format": 1, **now}, indent=1))
    elif changes := [
        f"{key} was {first.get(key)}, is {value}" for key, value in now.items() if first.get(key, value) != value
    ]:
        observer.warn(f"Since this training began, {'; '.join(changes)}. It goes on, but not bit for bit.")
