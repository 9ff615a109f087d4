"""Which of the workspace's runs a file of weights came from, whatever it is called now."""

import functools
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open

from orchestrator.network.weights import read_layers
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import RunRecord
from orchestrator.workspace.snapshots import list_snapshots


def run_behind(path: Path, workspace: Workspace, runs: Sequence[RunRecord]) -> RunRecord | None:
    """One with a snapshot whose trained parameters are all in the file, as after an export or `caffe train`."""

    @functools.cache
    def held() -> set[int]:
        return {_mark(blob) for blobs in read_layers(path)[0].values() for blob in blobs}

    learning = (run for run in reversed(runs) if run.settings.get("solver", {}).get("base_lr"))
    for folder, run in {run.stages.get("train", ""): run for run in learning}.items():
        snapshots = list_snapshots(workspace.stage("train", folder))
        for snapshot in (each for iteration, each in snapshots.items() if iteration):
            with suppress(OSError, SafetensorError):
                if _is_among(snapshot, held()):
                    return run
    return None


def _is_among(snapshot: Path, held: Collection[int]) -> bool:
    with safe_open(snapshot, "numpy") as file:
        trained = [name.replace("history0", "weights", 1) for name in file.keys() if name.startswith("history0/")]  # noqa: SIM118
        trained.sort(key=lambda name: math.prod(file.get_slice(name).get_shape()))  # The first one mostly settles it.
        return bool(trained) and all(_mark(file.get_tensor(name)) in held for name in trained)


def _mark(values: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values, np.float32).data)
