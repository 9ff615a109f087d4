"""Choosing devices, and the few things that workers must say to each other."""

import functools
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from orchestrator.errors import InputError, Place, Problem
from orchestrator.process import is_guest
from orchestrator.resources import all_cores, cores, gpu_numbers
from orchestrator.tf import Tensor, native_logs_hidden, tf

Shared = TypeVar("Shared")
_DEVICE = ("device",)
_FIRST_WITH_BFLOAT16 = (8, 0)
"""The compute capability of NVIDIA's Ampere, which also brought TF32."""


@dataclass(frozen=True)
class Cluster:
    """This process's place among the machines of TF_CONFIG. Index 0 is the chief, who alone writes."""

    workers: int = 1
    index: int = 0

    @classmethod
    def from_environment(cls) -> "Cluster":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            if not config:
                return cls()
            tasks = [(job, i) for job in ("chief", "worker") for i in range(len(config["cluster"].get(job, ())))]
            return cls(len(tasks), tasks.index((config["task"]["type"], int(config["task"]["index"]))))
        except (ValueError, KeyError, TypeError, AttributeError):
            example = '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
            problem = Problem("this does not name a worker of a cluster", f"write {example}", Place("TF_CONFIG"))
            raise InputError(problem) from None

    @property
    def is_chief(self) -> bool:
        return self.index == 0


@dataclass(frozen=True)
class Devices:
    kind: Literal["cpu", "gpu"]
    strategy: Any
    cluster: Cluster
    threads: int
    explanation: str
    has_bfloat16: bool
    """Whether all of them multiply it faster than float32."""

    @property
    def local(self) -> tuple[str, ...]:
        return tuple(self.strategy.extended.worker_devices)

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def first_replica(self) -> int:
        """The number, among all workers' replicas, of this one's first."""
        return self.cluster.index * len(self.local)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over all workers, each of which must call this."""
        if self.cluster.workers == 1:
            return values
        return np.asarray(self._sum(tf.constant(values, tf.float64))) / len(self.local)

    def agreed(self) -> "Devices":
        """With what all workers can do, so that their gradients have one loss scale. Each must call this."""
        able = self.total(np.array([self.has_bfloat16], float))[0]
        return replace(self, has_bfloat16=bool(able == self.cluster.workers))

    def from_chief(self, value: Shared) -> Shared:
        """The chief's JSON-able value, on every worker."""
        if self.cluster.workers == 1:
            return value
        own = np.frombuffer(json.dumps(value).encode() if self.cluster.is_chief else b"", np.uint8)
        length = int(self.total(np.array([len(own)]))[0])
        shared: Shared = json.loads(self.total(np.pad(own, (0, length - len(own)))).astype(np.uint8).tobytes())
        return shared

    @functools.cached_property
    def _sum(self) -> Any:
        def add(values: Tensor) -> Tensor:
            return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (values,)), axis=None)

        return tf.function(add, input_signature=[tf.TensorSpec([None], tf.float64)])


def open_devices(request: str, threads: int | None = None) -> Devices:
    """`request` is the `device` key. Threads and logical devices are fixed by TensorFlow's first operation."""
    kind, _, which = request.partition(":")
    cluster = Cluster.from_environment()
    gpus = tf.config.list_physical_devices("GPU")
    if kind == "gpu" and not gpus:
        fix = "`orchestrator doctor` says why; `device=cpu` trains without one"
        raise InputError(Problem("TensorFlow sees no GPU", fix, key=_DEVICE))
    on_gpu = bool(gpus) and kind != "cpu"
    chosen = _chosen_gpus(gpus, which) if on_gpu else []
    count = len(chosen) or int(which or 1)

    with suppress(RuntimeError):  # An earlier run in this process has settled these.
        _configure(chosen, count, threads or cores(), cluster)
    names = _device_names(chosen, count, request)
    if on_gpu:
        details = list(map(tf.config.experimental.get_device_details, chosen))
        explanation = f"{count} × {', '.join(sorted({each.get('device_name', 'GPU') for each in details}))}"
        has_bfloat16 = all(each.get("compute_capability", (0, 0)) >= _FIRST_WITH_BFLOAT16 for each in details)
    else:
        has_bfloat16 = processor_has_bfloat16()
        explanation = "the CPU" if count == 1 else f"{count} logical CPUs"
        explanation += ", since TensorFlow sees no GPU" if kind == "auto" else ""
    if cluster.workers > 1:
        explanation += f"; worker {cluster.index + 1} of {cluster.workers}"
    used_threads = tf.config.threading.get_intra_op_parallelism_threads() or all_cores()
    strategy = _strategy(names, cluster, on_gpu)
    return Devices("gpu" if on_gpu else "cpu", strategy, cluster, used_threads, explanation, has_bfloat16)


def processor_has_bfloat16() -> bool:
    """AMD's from Zen 4 and Intel's from Sapphire Rapids, through oneDNN. Older NumPy names only the latter."""
    has_it = any(map(__cpu_features__.get, ("AVX512BF16", "AVX512_SPR")))
    return has_it and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"


def _chosen_gpus(gpus: list[Any], which: str) -> list[Any]:
    if which == "all":
        return gpus
    numbers = gpu_numbers(which or "0")
    if numbers[-1] >= len(gpus):
        message = f"there is no GPU {numbers[-1]}: TensorFlow sees {len(gpus)}"
        raise InputError(Problem(message, f"GPUs are numbered from 0 to {len(gpus) - 1}", key=_DEVICE))
    return [gpus[number] for number in numbers]


def _configure(gpus: list[Any], count: int, threads: int, cluster: Cluster) -> None:
    """None of this can be undone, so in a caller's process it is done only where a run cannot do without."""
    if not is_guest() or cluster.workers > 1:
        tf.config.set_visible_devices(gpus, "GPU")
    if not gpus and count > 1:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    if not is_guest() or not (threads == all_cores() or tf.config.threading.get_intra_op_parallelism_threads()):
        tf.config.threading.set_intra_op_parallelism_threads(threads)


def _device_names(gpus: list[Any], count: int, request: str) -> tuple[str, ...]:
    if gpus:
        visible = tf.config.get_visible_devices("GPU")
        names = [f"/GPU:{visible.index(gpu)}" for gpu in gpus if gpu in visible]
    else:
        logical = tf.config.get_logical_device_configuration(tf.config.list_physical_devices("CPU")[0])
        names = [f"/CPU:{index}" for index in range(min(count, len(logical or [None])))]
    if len(names) < count:
        message = f"TensorFlow is already running in this process, without the devices of `{request}`"
        fix = "start a new process; a plugin must make no tensor outside `forward`"
        raise InputError(Problem(message, fix, key=_DEVICE))
    return tuple(names)


@functools.cache
def _strategy(names: tuple[str, ...], cluster: Cluster, on_gpu: bool) -> Any:
    with native_logs_hidden():
        if cluster.workers > 1:
            # Left to itself, it sends GPUs' gradients through the hosts, in a ring.
            how = tf.distribute.experimental.CommunicationOptions(implementation="NCCL" if on_gpu else "AUTO")
            return tf.distribute.MultiWorkerMirroredStrategy(communication_options=how)
        return tf.distribute.MirroredStrategy(names) if len(names) > 1 else tf.distribute.OneDeviceStrategy(names[0])
