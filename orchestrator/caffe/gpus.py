"""`--gpu` and `solver_mode` as a pipeline's `device`."""

from orchestrator.caffe.log import Log
from orchestrator.tf import tf


def gpu_numbers(request: str) -> list[int]:
    """`request` is --gpu's text. `all` counts as one where there is none."""
    if request == "all":
        return list(range(max(1, len(tf.config.list_physical_devices("GPU")))))
    return sorted({int(number) for number in request.split(",") if number})


def device_for(numbers: list[int], asked_by: str, log: Log) -> str:
    if numbers and tf.config.list_physical_devices("GPU"):
        log.line("caffe.cpp:218", "Using GPUs " + ", ".join(map(str, numbers)))
        return "gpu:" + "+".join(map(str, numbers))
    if numbers:
        log.differs(f"{asked_by} asks for a GPU and there is none, so the CPU is used; `orchestrator doctor` says why.")
    log.line("caffe.cpp:211", "Use CPU.")
    return "cpu"
