"""Our XLA training step as StableHLO, for a machine that has a GPU with JAX and PyTorch, and no TensorFlow.

python -m benchmarks gpu_step --keep FOLDER                  here: lowers each step, and runs it on the CPU
python benchmarks/peers/lowered_step.py FOLDER/gpu_step-*    there: compares the numbers, and times it beside PyTorch
"""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

import orchestrator
from benchmarks.peers.lowered_step import STEPS, batch_of, picked, state_of
from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.train import job_of
from orchestrator.tf import tf
from orchestrator.training.blocks import IterationBlock
from orchestrator.training.job import TrainingJob
from orchestrator.training.state import Pace
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot

NETWORKS = {
    "unet": ({"preset": "unet"}, 128, 8),
    "unet_large": ({"preset": "unet", "args": {"width": 32}}, 256, 16),
    "dinov2_small": ({"preset": "dinov2_small", "weights": "none"}, 224, 8),
}
"""Each with the side of its images, and its batch."""
# Adam's first updates are the gradients' signs, which would turn the last digit's noise into whole steps.
SOLVER = {"type": "SGD", "base_lr": 0.01, "momentum": 0.9, "weight_decay": 0.0001, "max_iter": STEPS, "xla": False}


def main(scratch: Path, rounds: int) -> None:
    for name, (network, side, batch) in NETWORKS.items():
        content = {
            "data": {"train": "example://shapes/train", "task": "segment"},
            "convert": {"resize": side},
            "transform": {"mirror": True, "resized_crop": 0.6, "rotate": 10},
            "network": network,
            "solver": SOLVER | {"batch_size": batch},
        }
        (file := scratch / f"{name}.yaml").write_text(yaml.safe_dump(content))
        orchestrator.run(file, {"workspace": scratch / "workspace", "until": "mean"})
        plan = make_plan(read_document(file), Workspace.at(scratch / "workspace"), Observer(), False)
        with job_of(plan) as job:
            _lower(job, plan.start.snapshot(plan.network, 0), scratch / name, side)
        print(f"{name}: lowered, and run for {STEPS} steps on the CPU", flush=True)
    shutil.rmtree(scratch / "workspace")


def _lower(job: TrainingJob, start: Snapshot, folder: Path, side: int) -> None:
    """The step that a CPU trains with gives the reference. Weights are drawn again there, so that none need travel."""
    devices = open_devices("cpu")
    step, batch = Step(job, devices, start), job.solver.batch_size
    under_xla = replace(job.schedule, solver=job.solver.model_copy(update={"xla": True}))
    as_on_a_gpu, replica = Step(replace(job, schedule=under_xla), devices, start), step.replicas[0]
    variables = [*replica.weights.values(), *replica.history[0].values()]
    spreads = [[list(each.shape), float(np.mean(each)), float(np.std(each))] for each in variables]
    for variable, values in zip(variables, state_of(spreads), strict=True):
        variable.assign(values)

    def whole(data: tf.Tensor, label: tf.Tensor, position: tf.Tensor, pace: tf.Tensor) -> tf.Tensor:
        samples, zero = {"data": data, "label": label}, tf.constant(0.0)
        return as_on_a_gpu.learn(replica, samples, position, zero, Pace(*tf.unstack(pace)), zero)

    paces = np.array([step._pace(iteration) for iteration in range(STEPS)], np.float32)
    compiled, given = tf.function(whole, jit_compile=True, autograph=False), (*batch_of(0, batch, side), np.int64(0))
    given = tuple(map(tf.constant, (*given, paces[0])))
    text = compiled.experimental_get_compiler_ir(*given)(stage="stablehlo")
    places = {id(variable.handle): at for at, variable in enumerate(variables)}
    order = [places[id(handle)] for handle in compiled.get_concrete_function(*given).captured_inputs]

    losses, first = [], None
    for iteration in range(STEPS):
        data, label = batch_of(iteration, batch, side)
        block = IterationBlock(range(iteration, iteration + 1), [{"data": data[None], "label": label[None]}])
        losses.append(step.run(block).outputs[0]["loss"])
        first = picked([each.numpy() for each in variables]) if first is None else first
    trained = sum(each.shape.num_elements() for each in replica.history[0].values())
    described = {"spreads": spreads, "order": order, "batch": batch, "side": side, "trained": trained}
    folder.mkdir()
    (folder / "step.mlir.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "step.json").write_text(json.dumps(described | {"paces": paces.tolist(), "losses": losses}))
    np.save(folder / "after_one_step.npy", first)
