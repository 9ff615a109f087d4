"""The GPU path: for real where there is one, and as far as a CPU can vouch for it elsewhere."""

import shutil

import numpy as np
import pytest

from orchestrator.config.document import read_document
from orchestrator.errors import InputError, RunError
from orchestrator.inference.devices import open_devices
from orchestrator.network.presets import PRESETS
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.train import job_of
from orchestrator.tf import tf
from orchestrator.training.failures import explaining_device_errors
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot
from tests.data.masks import write_pairs
from tests.network.kernels import has_gpu_kernel
from tests.support import SMALL_NET, run_command, run_here, write_pipeline, write_project

HAS_GPU = shutil.which("nvidia-smi") is not None
EVERY_AUGMENTATION = {"mirror": True, "vertical_flip": True, "pad": 1, "rotate": 10, "colour_jitter": 0.2, "cutout": 2}
CONVOLUTIONAL = {
    "conv": {"type": "Convolution", "num_output": 8, "kernel_size": 3},
    "norm": {"type": "BatchNorm"},
    "scale": {"type": "Scale", "bias_term": True},
    "pool": {"type": "Pooling", "kernel_size": 3, "stride": 2},
    **SMALL_NET,
}
GONE, ONCE = {"remove": True}, {"repeat": 1}
SHRUNK = {
    "resnet18": {"args": {"width": 8, "depth": 1}},
    "resnet20": {"args": {"depth": 1}},
    "resnet50": {
        "args": {"width": 8},
        "layers": {"layer1": {"repeat": 2}, "layer2": ONCE, "layer3": GONE, "layer4": GONE},
    },
    "dinov2_small": {"args": {"width": 64, "depth": 1}},
    "convnext_tiny": {"args": {"width": 8, "depth": 1}, "layers": {"stages_2": GONE, "stages_3": GONE}},
    "efficientnet_b0": {"layers": {f"blocks_{stage}": GONE for stage in (0, 2, 3, 4, 5, 6)}},
    "mobilenetv3_large": {"layers": {f"blocks_{stage}": GONE for stage in (1, 3, 4, 5, 6)} | {"blocks_2": ONCE}},
}
"""With every kind of layer that they have. dinov2_base has those of dinov2_small."""


def step_of(pipeline):
    run_here(pipeline, until="mean")
    plan = make_plan(read_document(pipeline), Workspace.at(pipeline.parent / "workspace"), Observer(), writable=False)
    ones = {name: np.ones(parameter.shape, "float32") for name, parameter in plan.network.parameters.items()}
    with job_of(plan) as job:
        return Step(job, open_devices("cpu"), Snapshot(0, ones))


def operations(graph):
    """With those of the functions that it calls."""
    yield from graph.get_operations()
    for function in graph._functions.values():
        yield from operations(function.graph)


@pytest.mark.slow
@pytest.mark.parametrize("preset", sorted(set(PRESETS) - {"dinov2_base", "unet"}))
def test_every_operation_of_a_presets_step_has_a_gpu_kernel(preset, tmp_path):
    network = {"layers": None, "preset": preset, "weights": "none", **SHRUNK.get(preset, {})}
    pipeline = write_project(tmp_path, network=network, transform=EVERY_AUGMENTATION)
    pipeline = write_table_project(tmp_path) if PRESETS[preset]().for_table else pipeline
    check_kernels(pipeline, "MatMul")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["unet", "dinov2_small"])
def test_every_operation_of_a_step_on_masks_has_a_gpu_kernel(preset, tmp_path):
    write_pairs(tmp_path / "set")
    content = {
        "data": {"train": "set", "task": "segment"},
        "network": {
            "preset": preset,
            "weights": "none",
            **({} if preset == "unet" else {"args": {"width": 64, "depth": 4}}),
        },
        "transform": EVERY_AUGMENTATION | {"resized_crop": 0.6},
    }
    check_kernels(write_pipeline(tmp_path / "job.yaml", content), "LogSoftmax")


def check_kernels(pipeline, expected):
    found = list(operations(step_of(pipeline).compiled.graph))
    assert {expected, "AssignSubVariableOp"} <= {operation.type for operation in found}
    assert {operation.type for operation in found if not has_gpu_kernel(operation)} == set()


def test_the_step_compiles_under_xla_to_the_same_loss(tmp_path):
    losses = []
    for xla in (False, True):
        sections = {"network": {"layers": CONVOLUTIONAL}, "transform": EVERY_AUGMENTATION, "solver": {"xla": xla}}
        pipeline = write_project(tmp_path / str(xla), **sections)
        losses.append(run_here(pipeline, solver={"max_iter": 5}, until="train").metrics["train/loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def write_table_project(folder, **solver):
    (folder / "t.csv").write_text(
        "size,kind,label\n" + "".join(f"{row}.5,{'ab'[row % 2]},{row % 3}\n" for row in range(40))
    )
    content = {"data": {"train": "t.csv"}, "network": {"preset": "tabular"}, "solver": {"max_iter": 5, **solver}}
    return write_pipeline(folder / "table.yaml", content)


@pytest.mark.slow
def test_a_tables_step_gives_the_same_loss_under_xla_and_nearly_so_in_mixed_precision(tmp_path):
    plain, compiled, mixed = (
        run_here(
            write_table_project(tmp_path, **solver), until="train", workspace=tmp_path / "-".join(["w", *solver])
        ).metrics["train/loss"]
        for solver in ({}, {"xla": True}, {"precision": "mixed"})
    )
    assert (compiled, mixed) == (pytest.approx(plain, rel=1e-3), pytest.approx(plain, rel=0.02))


def test_asking_for_a_gpu_without_one_is_an_error_before_any_work(tmp_path):
    with pytest.raises(InputError, match="sees no GPU"):
        run_here(write_project(tmp_path), device="gpu")
    assert not (tmp_path / "workspace" / "convert").exists()


@pytest.mark.slow
def test_running_out_of_memory_suggests_settings_with_the_same_result():
    advice = "solver.batch_size=15 solver.iter_size=6"
    with pytest.raises(RunError, match=advice), explaining_device_errors(batch_size=45, iter_size=2):
        tf.raw_ops.Empty(shape=[2**25, 2**25], dtype=tf.float32)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
@pytest.mark.usefixtures("with_gpus")
class TestOnAGpu:
    @pytest.mark.parametrize(
        "setting", ["solver.xla=true", "solver.xla=false", "solver.precision=mixed", "device=gpu:all"]
    )
    def test_it_learns(self, tmp_path, setting):
        write_project(tmp_path, network={"layers": CONVOLUTIONAL}, solver={"max_iter": 200})
        summary = run_command(tmp_path, "pipeline=job.yaml", setting)
        assert (summary["device"], summary["metrics"]["val/accuracy"]) == ("gpu", 1)

    def test_deterministic_runs_repeat(self, tmp_path):
        write_project(tmp_path, network={"layers": CONVOLUTIONAL}, solver={"deterministic": True})
        first, second = (run_command(tmp_path, "pipeline=job.yaml", "device=gpu", "force=train") for _ in range(2))
        assert first["weights_sha256"] == second["weights_sha256"]
