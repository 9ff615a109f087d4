"""The GPU path: for real where there is one, and as far as a CPU can vouch for it elsewhere."""

import functools
import shutil
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.data.columns import Field
from orchestrator.errors import InputError, RunError
from orchestrator.inference import scoring
from orchestrator.inference.devices import open_devices
from orchestrator.network.presets import PRESETS
from orchestrator.pipeline.stages.train import job_of
from orchestrator.tf import compiled, tensor_float_32, tf
from orchestrator.training import blocks
from orchestrator.training.blocks import IterationBlock
from orchestrator.training.failures import explaining_device_errors
from orchestrator.training.precision import compute_dtype
from orchestrator.training.state import Pace
from orchestrator.training.step import Step
from orchestrator.workspace.snapshots import Snapshot
from tests.data.masks import write_pairs
from tests.network.kernels import awaited, has_gpu_kernel
from tests.network.making import build
from tests.support import SMALL_NET, Listener, run_command, run_here, write_pipeline, write_project
from tests.training.stepping import as_a_gpu, operations_of, plan_of

HAS_GPU = shutil.which("nvidia-smi") is not None
EVERY_AUGMENTATION = {"mirror": True, "vertical_flip": True, "pad": 1, "rotate": 10, "colour_jitter": 0.2, "cutout": 2}
CONVOLUTIONAL = {
    "conv": {"type": "Convolution", "num_output": 16, "kernel_size": 3},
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


def step_of(pipeline, **solver):
    run_here(pipeline, until="mean")
    plan = plan_of(pipeline, **solver)
    ones = {name: np.ones(parameter.shape, "float32") for name, parameter in plan.network.parameters.items()}
    with job_of(plan) as job:
        return Step(job, as_a_gpu(), Snapshot(0, ones))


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
    found = operations_of(step_of(pipeline, xla=False, precision="auto"))
    assert {expected, "AssignSubVariableOp"} <= {operation.type for operation in found}
    assert {operation.type for operation in found if not has_gpu_kernel(operation)} == set()


def test_the_host_waits_for_nothing_inside_a_block_of_iterations(tmp_path):
    pipeline = write_project(tmp_path, network={"layers": CONVOLUTIONAL}, transform=EVERY_AUGMENTATION)
    graph = step_of(pipeline, iter_size=2).compiled.graph
    graphs = [graph]
    for each in graphs:
        graphs += [own.graph for own in each._functions.values() if "_XlaMustCompile" not in own.cached_definition.attr]
    found = [operation for each in graphs for operation in each.get_operations()]
    assert "StridedSlice" in {operation.type for operation in found}
    assert [operation.name for operation in found if awaited(operation)] == []
    assert {operation.inputs[0].dtype for operation in found if operation.type == "Less"} == {tf.int32}


def lowered(step, samples):
    """The text of the program for one batch."""
    number, replica = tf.constant(1.0), step.replicas[0]
    given = samples, tf.constant(0, tf.int64), number, Pace(*[number] * len(Pace._fields)), number
    return compiled(functools.partial(step.learn, replica)).experimental_get_compiler_ir(*given)(stage="hlo")


BATCH = {"data": np.zeros((8, 1, 8, 8), np.uint8), "label": np.zeros(8, np.int32)}


def test_under_xla_the_backward_pass_ends_above_what_is_frozen(tmp_path):
    layers = {name: dict(CONVOLUTIONAL["conv"]) for name in ("low", "middle", "high")} | SMALL_NET
    networks = {"all": {"layers": layers}, "part": {"layers": layers, "freeze": "low"}}
    steps = (
        step_of(write_project(tmp_path / n, network=each, transform={"mirror": True})) for n, each in networks.items()
    )
    # Three forward; one for each filter's gradient; one for each input's above the lowest that learns.
    assert [lowered(step, BATCH).count(" convolution(") for step in steps] == [3 + 3 + 2, 3 + 2 + 1]


@pytest.mark.parametrize(("precision", "allowed"), [("float32", False), ("auto", True), ("mixed", True)])
def test_tf32_is_allowed_only_inside_a_step_that_is_not_float32(tmp_path, precision, allowed):
    step, seen = step_of(write_project(tmp_path), precision=precision), []
    is_allowed = tf.config.experimental.tensor_float_32_execution_enabled
    step.compiled = lambda *_: seen.append(is_allowed()) or tf.ones((1, 4))
    step.run(IterationBlock(range(1), []))
    assert (seen, is_allowed()) == ([allowed], False)


def test_xla_reads_that_switch_as_it_compiles(tmp_path):
    step = step_of(write_project(tmp_path))
    with tensor_float_32(True):
        assert "highest" not in lowered(step, BATCH)
    assert "operand_precision={highest,highest}" in lowered(step, BATCH)


@pytest.mark.parametrize(
    ("kind", "has_bfloat16", "auto", "mixed"),
    [
        ("gpu", True, "bfloat16", "bfloat16"),
        ("gpu", False, "float32", "float16"),
        ("cpu", True, "bfloat16", "bfloat16"),
        ("cpu", False, "float32", "float32"),
    ],
)
def test_what_each_precision_comes_to(kind, has_bfloat16, auto, mixed):
    devices, graph = replace(as_a_gpu(has_bfloat16), kind=kind), build(CONVOLUTIONAL).train
    found = [compute_dtype(each, graph, devices, kind) for each in ("float32", "auto", "mixed")]
    assert found == ["float32", auto, mixed]
    assert compute_dtype("auto", build(SMALL_NET).train, devices, kind) == "float32"


@pytest.mark.parametrize(
    ("preset", "on_a_cpu"),
    [
        *((name, "bfloat16") for name in ("resnet18", "convnext_tiny", "dinov2_small")),
        *((name, "float32") for name in ("mobilenetv3_large", "efficientnet_b0")),
    ],
)
def test_auto_leaves_a_network_in_float32_where_a_cpu_would_lose_by_its_slow_layers(preset, on_a_cpu):
    graph = build(preset=preset, weights="none", shape=(3, 224, 224)).train
    assert compute_dtype("auto", graph, replace(as_a_gpu(), kind="cpu"), "cpu") == on_a_cpu
    assert compute_dtype("auto", graph, as_a_gpu(), "gpu") == "bfloat16"


@pytest.mark.parametrize("freeze", [None, "conv"])
def test_going_on_warns_just_where_the_steps_own_precision_has_changed(tmp_path, monkeypatch, freeze):
    """With the convolution's output kept, the step is dense layers alone, which `auto` leaves in float32."""
    network = {"layers": {"conv": CONVOLUTIONAL["conv"], **SMALL_NET}, "freeze": freeze}
    pipeline, listener = write_project(tmp_path, network=network, solver={"precision": "auto"}), Listener()
    for max_iter, has_it in ((20, False), (22, True)):
        monkeypatch.setattr("orchestrator.inference.devices.processor_has_bfloat16", lambda has_it=has_it: has_it)
        run_here(pipeline, listener, solver={"max_iter": max_iter}, until="train")
    assert "Going on from the snapshot at iteration 20" in listener.text
    assert ("precision was float32, is bfloat16" in listener.text) == (freeze is None)


def test_mixed_trains_as_float32_does_on_a_processor_without_bfloat16_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.inference.devices.processor_has_bfloat16", lambda: False)
    pipeline, listener = write_project(tmp_path, network={"layers": CONVOLUTIONAL}), Listener()
    exact, mixed = (
        run_here(pipeline, listener, solver={"precision": each}, until="train", workspace=tmp_path / each).metrics
        for each in ("float32", "mixed")
    )
    assert mixed["train/loss"] == exact["train/loss"]
    assert listener.text.count("Precision: float32, since") == 1


def test_scoring_beside_a_gpu_leaves_groups_to_one_convolution(tmp_path, monkeypatch):
    grouped = {"type": "Convolution", "num_output": 8, "kernel_size": 3, "pad": 1, "group": 2}
    pipeline = write_project(tmp_path, network={"layers": {"a": CONVOLUTIONAL["conv"], "b": grouped, **SMALL_NET}})
    run_here(pipeline, until="mean")
    plan, convolve, calls, losses = plan_of(pipeline), tf.nn.conv2d, [], []
    monkeypatch.setattr(tf.nn, "conv2d", lambda *given, **more: calls.append(has_it) or convolve(*given, **more))
    with job_of(plan) as job:
        for has_it in (False, True):
            monkeypatch.setattr(scoring, "has_gpu", lambda has_it=has_it: has_it)
            scorer, weights = (
                scoring.Scorer(job.network, job.preprocessing),
                plan.start.snapshot(job.network, 0).weights,
            )
            losses.append(scorer.score(weights, job.task, job.val, 13).metrics["loss"])
    assert (calls.count(False), calls.count(True)) == (3, 2)
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)


@pytest.mark.parametrize("most_kept", [0, 10**6])
@pytest.mark.parametrize("views", [0, 3])
def test_a_gpus_feed_gives_the_cpus_batches_whether_it_streams_or_keeps_them(tmp_path, monkeypatch, most_kept, views):
    monkeypatch.setattr(blocks, "_MOST_KEPT", most_kept)
    layers = {"conv": CONVOLUTIONAL["conv"] | {"lr_mult": 0}, **SMALL_NET}
    transform = {"crop_size": 6, "views": views} if views else {"mixup": 0.2}
    pipeline = write_project(tmp_path, network={"layers": layers}, transform=transform)
    run_here(pipeline, until="features")
    with job_of(plan_of(pipeline)) as job:
        assert job.train.views == (views or 1)
        on_cpu, on_gpu = (list(blocks.Blocks(job, each).stream(3)) for each in (open_devices("cpu"), as_a_gpu()))
    np.testing.assert_equal(*([tf.nest.map_structure(np.asarray, b.shares) for b in each] for each in (on_cpu, on_gpu)))
    assert [block.iterations.start for block in on_gpu] == list(range(3, 41))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_a_kept_set_is_gathered_by_a_gpu_kernel(dtype):
    take = tf.function(lambda words: blocks.gathered(words, np.eye(2, dtype=int), Field((3,), dtype)), autograph=False)
    found = take.get_concrete_function(tf.TensorSpec([2, 2], tf.int64)).graph.get_operations()
    assert "GatherV2" in {operation.type for operation in found} and all(map(has_gpu_kernel, found))


def test_the_step_and_the_validation_compile_under_xla_to_the_same_losses(tmp_path):
    metrics = []
    for xla in (False, True):
        sections = {"network": {"layers": CONVOLUTIONAL}, "transform": EVERY_AUGMENTATION, "solver": {"xla": xla}}
        pipeline = write_project(tmp_path / str(xla), **sections)
        metrics.append(run_here(pipeline, solver={"max_iter": 5}, until="train").metrics)
    assert "val/loss" in metrics[0] and metrics[0] == pytest.approx(metrics[1], rel=1e-3)


def write_table_project(folder, **solver):
    (folder / "t.csv").write_text(
        "size,kind,label\n" + "".join(f"{row}.5,{'ab'[row % 2]},{row % 3}\n" for row in range(40))
    )
    content = {"data": {"train": "t.csv"}, "network": {"preset": "tabular"}, "solver": {"max_iter": 5, **solver}}
    return write_pipeline(folder / "table.yaml", content)


@pytest.mark.slow
@pytest.mark.usefixtures("with_bfloat16")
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
