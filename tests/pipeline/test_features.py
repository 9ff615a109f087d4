"""The frozen part is computed once, and that changes nothing but the time."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

import orchestrator
from orchestrator.config.document import read_document
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.features import feeds_of
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import Listener, run_here, write_list, write_pipeline, write_project

CONV = {"type": "Convolution", "num_output": 4, "kernel_size": 3, "pad": 1}
HEAD = {"type": "InnerProduct", "num_output": "classes"}
LAYERS = {
    "conv1": CONV,
    "bn1": {"type": "BatchNorm"},
    "relu1": {"type": "ReLU"},
    "pool": {"type": "Pooling", "pool": "MAX", "kernel_size": 2, "stride": 2},
    "drop": {"type": "Dropout", "dropout_ratio": 0.1},
    "fc": HEAD,
}
COPY = {"type": "Convolution", "num_output": 1, "kernel_size": 1, "weight_filler": {"type": "constant", "value": 1}}
"""Its features are the transformed image."""


def project(folder, layers=LAYERS, freeze="bn1", **sections):
    network = {"layers": layers, "freeze": freeze}
    return write_project(folder, **{"network": network, "mean": {"values": [40]}, **sections})


def changed(pipeline, **sections):
    content = yaml.safe_load(pipeline.read_text())
    content |= {
        name: content.get(name, {}) | each if isinstance(each, dict) else each for name, each in sections.items()
    }
    return write_pipeline(pipeline.with_name("changed.yaml"), content)


def plan_of(pipeline):
    return make_plan(read_document(pipeline), Workspace.at(pipeline.parent / "workspace"), Observer(), writable=False)


def kept(pipeline, split="train", epochs=(0,), listener=None):
    """For each epoch, the whole split as training gets it."""
    run_here(pipeline, listener, until="features")
    plan = plan_of(pipeline)
    with datasets_of(plan) as samples:
        dataset = feeds_of(plan, samples)[split].dataset
        return [dataset.take(np.arange(len(dataset)), epoch) for epoch in epochs]


def stored(pipeline):
    plan = plan_of(pipeline)
    with datasets_of(plan) as samples:
        return samples["train"].take(np.arange(len(samples["train"])))


def test_training_on_features_gives_the_model_of_training_on_images(tmp_path):
    """With a branch that reads the image beside two frozen blobs."""
    branches = {
        "side": CONV | {"input": "data"},
        "joined": {"type": "Concat", "input": ["relu1", "side", "conv1"]},
    }
    layers = {key: LAYERS[key] for key in ("conv1", "bn1", "relu1")} | branches | {"drop": LAYERS["drop"], "fc": HEAD}
    pipeline = project(tmp_path, layers, transform={"scale": 0.02}, data={"test": "val.txt"})
    fast, whole = run_here(pipeline), run_here(changed(pipeline, transform={"views": 0}))
    assert list(fast.stages) == ["scan", "convert", "mean", "features", "audit", "train", "evaluate", "export"]
    assert "features" not in whole.stages
    assert fast.metrics == pytest.approx(whole.metrics, abs=1e-5)

    model, other = (orchestrator.load(summary.stages["export"].path) for summary in (fast, whole))
    rows = [line.split() for line in (tmp_path / "val.txt").read_text().splitlines()]
    paths, truth = [tmp_path / path for path, _ in rows], [int(label) for _, label in rows]
    scores = model.features(paths, "fc").astype(float)
    np.testing.assert_allclose(scores, other.features(paths, "fc"), atol=1e-4)
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(len(truth)), truth]
    assert losses.mean() == pytest.approx(fast.metrics["val/loss"], abs=1e-5)


def test_heads_and_solvers_share_the_features_and_other_inputs_do_not(tmp_path):
    pipeline = project(tmp_path)

    def key(**sections):
        return plan_of(changed(pipeline, **sections)).key("features")

    deeper = {**LAYERS, "fc": HEAD | {"num_output": 5}, "fc2": HEAD}
    assert key() == key(solver={"batch_size": 3, "base_lr": 1, "precision": "mixed"}) == key(network={"layers": deeper})
    assert key() == key(transform={"views": 3}) == key(transform={"views": 1, "mixup": 0.2})
    others = [
        key(seed=1),  # The frozen weights are random here.
        key(mean={"values": [41]}),
        key(transform={"scale": 0.5}),
        key(transform={"mirror": True, "views": 2}),
        key(transform={"mirror": True, "views": 3}),
        key(network={"layers": LAYERS | {"relu1": {"type": "ReLU", "negative_slope": 0.1}}}),
    ]
    assert len({key(), *others}) == len(others) + 1


def test_added_photos_cost_only_themselves_and_leave_the_others_views(tmp_path):
    pipeline = project(tmp_path, transform={"views": 2, "crop_size": 6, "mirror": True, "colour_jitter": 0.3})
    before = kept(pipeline, epochs=(0, 1))
    write_list(tmp_path, "more", [0, 1, 2])
    listed = tmp_path / "train.txt"
    listed.write_text((tmp_path / "more.txt").read_text() + listed.read_text())
    after = kept(pipeline, epochs=(0, 1), listener=(listener := Listener()))
    assert "Computed the features of 3 samples; 49 were known." in listener.text
    shutil.rmtree(tmp_path / "workspace")
    for old, new, afresh in zip(before, after, kept(pipeline, epochs=(0, 1)), strict=True):
        np.testing.assert_array_equal(new["data"][3:], old["data"])
        np.testing.assert_array_equal(new["data"], afresh["data"])


def test_an_interrupted_stage_goes_on_and_a_damaged_record_is_made_again(tmp_path):
    class Stopping(Listener):
        @contextmanager
        def progress(self, title, total):
            if title == "Features of val":
                raise KeyboardInterrupt
            yield lambda done: None

    pipeline = project(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run_here(pipeline, Stopping(), until="features")
    (file,) = tmp_path.glob("workspace/features/*.partial/train.*")
    whole = file.read_bytes()
    file.write_bytes(
        whole[:100] + b"\xff" + whole[101 : -len(whole) // 36 + 20]
    )  # All but the start of the last of 36.
    summary = run_here(pipeline, listener := Listener(), until="features")
    assert "Computed the features of 15 samples; 34 were known." in listener.text
    assert Path(summary.stages["features"].path, file.name).read_bytes() == whole
    assert run_here(pipeline, until="features").stages["features"].cached


def test_damage_in_a_file_too_large_for_one_checksum_is_found(tmp_path):
    pipeline = project(tmp_path, {"conv1": CONV | {"num_output": 1850}, "fc": HEAD}, "conv1")
    (file,) = Path(run_here(pipeline, until="features").stages["features"].path).glob("train.*")
    whole = file.read_bytes()
    assert len(whole) > 16 << 20
    file.write_bytes(whole[:100] + bytes(100) + whole[200:])
    run_here(pipeline, listener := Listener(), until="features")
    assert "Computed the features of 1 sample; 48 were known." in listener.text
    assert file.read_bytes() == whole


def test_of_two_views_one_is_mirrored_and_epochs_take_them_in_turn(tmp_path):
    transform = {"mirror": True, "views": 2, "scale": 1}
    pipeline = project(tmp_path, {"copy": COPY, "fc": HEAD}, "copy", transform=transform)
    first, second, third = (batch["data"] for batch in kept(pipeline, epochs=(0, 1, 2)))
    plain = stored(pipeline)["data"] - 40.0
    is_plain = (first == plain).all(axis=(1, 2, 3))
    assert 0 < is_plain.sum() < len(plain)
    np.testing.assert_array_equal(first[~is_plain], plain[~is_plain][..., ::-1])
    np.testing.assert_array_equal(second, first[..., ::-1])
    np.testing.assert_array_equal(third, first)
    image = cv2.imread(str(tmp_path / "val/0.png"), cv2.IMREAD_GRAYSCALE)
    np.testing.assert_array_equal(kept(pipeline, "val")[0]["data"][0, 0], image - 40.0)


def test_a_label_that_is_a_picture_is_kept_with_its_view(tmp_path):
    images = np.random.default_rng(0).random((10, 1, 8, 8), np.float32)
    np.savez(tmp_path / "pairs.npz", data=images, label=2 * images)
    layers = {"copy": COPY, "out": COPY, "loss": {"type": "EuclideanLoss", "input": ["out", "label"]}}
    content = {
        "data": {"train": "pairs.npz", "task": "custom"},
        "mean": {"kind": "none"},
        "transform": {"crop_size": 6, "mirror": True, "views": 2, "scale": 1},
        "network": {"layers": layers, "freeze": "copy"},
    }
    pipeline = write_pipeline(tmp_path / "job.yaml", content)
    for batch in [*kept(pipeline, epochs=(0, 1)), *kept(pipeline, "val")]:
        np.testing.assert_array_equal(batch["label"], 2 * batch["data"])


def test_a_run_on_views_that_goes_on_equals_an_unbroken_one(tmp_path):
    pipeline = project(tmp_path, transform={"crop_size": 6, "views": 3})
    run_here(pipeline, solver={"max_iter": 7}, until="train")
    resumed, unbroken = run_here(pipeline, until="train"), run_here(pipeline, until="train", force="features")
    assert (resumed.resumed_from, unbroken.resumed_from) == (7, 0)
    assert resumed.weights_sha256 == unbroken.weights_sha256


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"transform": {"mirror": True}}, "skipped, since `transform` is random"),
        ({"transform": {"crop_size": 6}}, "skipped, since `transform` is random"),
        ({"transform": {"mixup": 0.2}}, "skipped, since `transform` is random"),
        ({"transform": {"views": 2}, "network": {"freeze": None}}, "`transform.views` has no effect"),
        (
            {"convert": {"resize": 4000}, "network": {"layers": LAYERS | {"conv1": CONV | {"num_output": 8}}}},
            "would take",
        ),
    ],
)
def test_a_run_without_the_stage_says_why(tmp_path, sections, said):
    summary = run_here(changed(project(tmp_path), **sections), listener := Listener(), dry_run=True)
    assert said in listener.text and "features" not in summary.stages


@pytest.mark.parametrize(
    ("second", "last"),
    [
        ({"type": "ReLU"}, "pool"),
        ({"type": "Dropout"}, "conv1"),
        ({"type": "Dropout", "dropout_ratio": 0}, "pool"),
        ({"type": "Power", "scale": 2, "phase": "train"}, "conv1"),
        ({"type": "BatchNorm"}, "conv1"),
        ({"type": "BatchNorm", "use_global_stats": True}, "pool"),
        ({"type": "Reshape", "shape": [0, 1, 16, 16]}, "pool"),
        (CONV, "conv1"),
        (CONV | {"lr_mult": 0}, "pool"),
    ],
)
def test_the_frozen_part_ends_before_whatever_can_change(tmp_path, second, last):
    layers = {"conv1": CONV, "second": second, "pool": LAYERS["pool"], "fc": HEAD}
    assert plan_of(project(tmp_path, layers, "conv1")).keeping.part.graph.nodes[-1].key == last


@pytest.mark.parametrize(
    "second",
    [{"type": "Reshape", "shape": [-1, 2, 8, 8]}, {"type": "Concat", "axis": 0, "input": ["conv1", "conv1"]}],
)
def test_the_frozen_part_ends_where_a_row_is_no_longer_a_sample(tmp_path, second):
    back = {"type": "Reshape", "shape": [-1, 512]}
    layers = {"conv1": CONV, "second": second, "conv2": CONV, "back": back, "fc": HEAD}
    assert [node.key for node in plan_of(project(tmp_path, layers, "conv2")).keeping.part.graph.nodes] == ["conv1"]
