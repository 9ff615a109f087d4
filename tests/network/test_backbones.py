"""The pretrained presets, with their real weights from the Hub."""

import math
import os
import shutil
import socket

import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image
from safetensors.numpy import load_file, save_file

from orchestrator.config.document import read_document
from orchestrator.errors import InputError
from orchestrator.formats.images import ImageReading
from orchestrator.inference.model import Model
from orchestrator.network.executor import run_graph
from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS
from orchestrator.network.published import for_bands
from orchestrator.network.weights import initial_weights, load_pretrained, weights_file
from orchestrator.pipeline.checking import check
from orchestrator.pipeline.copying import written_out
from orchestrator.pipeline.description import describe
from orchestrator.pipeline.plan import make_plan
from orchestrator.tf import tf
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import all_runs
from tests.data.making import decode_image
from tests.network.making import build, problems_of
from tests.network.real_caffe import forward
from tests.support import Listener, run_here, write_pipeline

THEIR_FEATURES = {
    "dinov2_small": [0.05603, -0.4446, 0.10103, -0.03097, -2.04154, 3.35627],
    "convnext_tiny": [0.23397, 0.19394, -0.11756, -0.42299, -0.07369, -0.11669],
    "efficientnet_b0": [-0.09625, -0.21608, -0.22334, -0.22987, -0.19511, 0.67213],
    "mobilenetv3_large": [-0.23778, -0.3648, -0.34027, -0.25311, -0.03046, 0.07256],
}
"""Six of those that benchmarks/peers/backbones_torch.py gives for the first of PIXELS."""
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 6, 7, 3)).repeat(14, 1).repeat(14, 2)
SHALLOW = {"preset": "dinov2_small", "args": {"depth": 1}}


def published(preset):
    try:
        return weights_file(PRESETS[preset]().published.address, download=True)
    except InputError as error:
        (pytest.fail if os.environ.get("REQUIRE_ALL") else pytest.skip)(error.problems[0].message)


def write_job(folder, bands=3, dtype="uint8", brightest=255, **sections):
    """Two classes, which only the last band tells apart. Each band has another range."""
    random = np.random.default_rng(0)
    for number in range(20):
        values = random.random((28, 28, bands)) / 2
        values[: 14 * (number % 2), :, -1] += 0.5
        path = folder / "images" / str(number % 2) / f"{number}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = (values * brightest * np.linspace(1, 0.4, bands)).astype(dtype).squeeze()
        layout = {"planarconfig": "contig"} if bands > 1 else {}
        tifffile.imwrite(path, pixels, photometric="rgb" if bands == 3 else "minisblack", **layout)
    content = {"data": {"train": "images"}, "convert": {"resize": 28}, "network": SHALLOW}
    return write_pipeline(folder / "job.yaml", content | sections)


def plan_of(pipeline):
    return make_plan(read_document(pipeline), Workspace.at(pipeline.parent / "workspace"), Observer(), writable=False)


@pytest.mark.parametrize("preset", THEIR_FEATURES)
def test_it_gives_the_features_of_timm_or_transformers_at_another_size(preset):
    """One image alone also takes Convolution's own path for that."""
    network, defaults = build(preset=preset, shape=(3, 84, 98)), PRESETS[preset]().defaults
    found = load_pretrained(published(preset), network)
    assert set(found.fresh) - {"standardised"} == {"fc"} and not found.unused
    bgr = ((PIXELS[:1] - defaults["mean"]["values"]) * found.expects.factor)[..., ::-1].transpose(0, 3, 1, 2)
    weights = initial_weights(network, 0, found.weights)
    features = np.ravel(forward(network.deploy, weights, {"data": bgr}).blob("pool"))
    np.testing.assert_allclose(features[:: len(features) // 6][:6], THEIR_FEATURES[preset], atol=1e-4)


def test_the_compiled_parts_of_a_transformer_give_the_same_values():
    network = build(shape=(3, 224, 224), **SHALLOW)
    weights = initial_weights(network, 0)
    inputs = {"data": np.random.default_rng(0).standard_normal((2, 224, 224, 3), np.float32)}

    def traced(**keys):
        return tf.function(lambda: run_graph(network.deploy, weights, inputs, **keys).blob("norm"), autograph=False)

    plain, compiled = traced(), traced(kernels="cpu")
    assert not plain.get_concrete_function().graph._functions
    assert compiled.get_concrete_function().graph._functions
    np.testing.assert_allclose(compiled(), plain(), atol=1e-4)


def test_dinov2_base_has_the_published_count_of_weights():
    """Less the token that hides patches in pretraining."""
    parameters = build(preset="dinov2_base", shape=(3, 14, 14)).parameters
    assert sum(math.prod(each.shape) for each in parameters.values() if each.layer != "fc") == 86_580_480 - 768


def test_timms_names_for_dinov2_give_the_same_weights(tmp_path):
    theirs, block = load_file(published("dinov2_small")), "encoder.layer.0"
    renamed = {"cls_token": theirs["embeddings.cls_token"], "pos_embed": theirs["embeddings.position_embeddings"]}
    renamed |= {f"blocks.0.ls{at}.gamma": theirs[f"{block}.layer_scale{at}.lambda1"] for at in (1, 2)}
    modules = {f"blocks.0.{name}": f"{block}.{name}" for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2")} | {
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks.0.attn.proj": f"{block}.attention.output.dense",
        "norm": "layernorm",
    }
    for role in ("weight", "bias"):
        renamed |= {f"{new}.{role}": theirs[f"{old}.{role}"] for new, old in modules.items()}
        parts = [theirs[f"{block}.attention.attention.{part}.{role}"] for part in ("query", "key", "value")]
        renamed[f"blocks.0.attn.qkv.{role}"] = np.concatenate(parts)
    save_file(renamed, tmp_path / "timm")
    network = build(shape=(3, 28, 28), **SHALLOW)
    expected = load_pretrained(published("dinov2_small"), network).weights
    np.testing.assert_equal(load_pretrained(tmp_path / "timm", network).weights, expected)


def test_a_backbone_starts_from_its_weights_unless_told_otherwise():
    assert NetworkOptions(preset="convnext_tiny").weights == "hf://timm/convnext_tiny.fb_in22k"
    assert not NetworkOptions(preset="resnet18").weights
    for word in ("none", False, []):
        options = NetworkOptions(preset="convnext_tiny", weights=word)
        assert not options.weights and options.model_dump(mode="json")["weights"] == "none"
    narrow = build(preset="dinov2_small", args={"width": 64, "depth": 1}, shape=(3, 14, 14))
    assert "`weights: none`" in problems_of(load_pretrained, published("dinov2_small"), narrow)[-1].fix


def test_a_local_copy_and_a_file_with_the_layers_written_out_are_the_same_training(tmp_path):
    (tmp_path / "local").mkdir()
    shutil.copy(published("mobilenetv3_large"), tmp_path / "local" / "mine.safetensors")
    pipeline = write_job(tmp_path, bands=4, network={"preset": "mobilenetv3_large"})
    plan, content = plan_of(pipeline), yaml.safe_load(pipeline.read_bytes())
    checked = check(read_document(pipeline), FileHashes(plan.workspace, False), Observer())
    local = content | {"network": content["network"] | {"weights": "local"}}
    for other in (written_out(content, checked, tmp_path), local):
        assert plan_of(write_pipeline(tmp_path / "other.yaml", other)).train_key == plan.train_key


def test_without_a_network_the_hub_is_tried_once(monkeypatch, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("It waited, to try again."))
        (problem,) = problems_of(weights_file, "hf://facebook/dinov2-small", download=True)
    assert "could not be downloaded" in problem.message and "network.weights=model.safetensors" in problem.fix


@pytest.mark.parametrize("bands", [1, 2, 4, 5, 13])
def test_every_band_counts_and_bands_that_are_alike_give_what_grey_gives(bands):
    filters = np.random.default_rng(0).normal(size=(4, 3, 2, 2))
    shared = for_bands(filters, bands)
    np.testing.assert_allclose(shared.sum(1), filters.sum(1))
    assert np.abs(shared).min() > 0
    if bands > 2:  # The first is red, which BGR has last.
        np.testing.assert_allclose(shared[:, 0], filters[:, 2] / math.ceil(bands / 3))


@pytest.mark.parametrize(
    ("bands", "dtype", "brightest", "convert", "channels", "measured"),
    [
        (1, "uint8", 255, {}, 3, False),
        (1, "uint8", 255, {"channels": 1}, 1, False),
        (1, "uint16", 4095, {}, 3, True),
        (2, "uint8", 255, {}, 2, True),
        (13, "float32", 0.3, {}, 13, True),
    ],
)
def test_other_images_reach_the_weights_at_their_scale(tmp_path, bands, dtype, brightest, convert, channels, measured):
    published("dinov2_small")
    plan = plan_of(write_job(tmp_path, bands, dtype, brightest, convert={"resize": 28, **convert}))
    describe(plan, told := Listener(), in_full=False)
    assert plan.start.pretrained.weights["patch_embed/weight"].shape[1] == channels
    assert (plan.pipeline.mean.std, plan.pipeline.transform.scale) == (measured, 1 if measured else 1 / 57.63)
    assert ("`patch_embed` was trained on colour" in told.text) == (channels != 3)
    assert ("each channel is brought to" in told.text) == measured


@pytest.mark.slow
def test_it_is_fine_tuned_on_five_bands_of_12_bits_and_records_the_revision(tmp_path):
    commit = published("dinov2_small").parent.name
    pipeline = write_job(tmp_path, 5, "uint16", 4095, solver={"max_iter": 20, "batch_size": 8})
    summary = run_here(pipeline, told := Listener())
    assert summary.metrics["val/accuracy"] == 1 and f"at revision {commit}" in told.text
    workspace = Workspace.at(tmp_path / "workspace")
    (run,) = all_runs(workspace)
    assert run.tags["weights.revision"] == commit
    recorded = yaml.safe_load((run.folder(workspace) / "pipeline.yaml").read_bytes())
    assert recorded["network"]["weights"] == f"hf://facebook/dinov2-small@{commit}"
    model = workspace.stage("export", run.stages["export"])
    assert Model.load(model).data.reading.interpolation == "bicubic"
    larger = {"convert": {"resize": [42, 60]}, "network": SHALLOW | {"weights": str(model)}}
    plan = plan_of(write_pipeline(tmp_path / "larger.yaml", {"data": {"train": "images"}, **larger}))
    assert not plan.start.pretrained.fresh
    assert "only the top left 42×56 of its 42×60" in " ".join(plan.network.notes)


def test_bicubic_is_pillows(tmp_path):
    photo = Image.fromarray(PIXELS[0].astype(np.uint8))
    photo.save(tmp_path / "photo.png")
    ours = decode_image((tmp_path / "photo.png").read_bytes(), ImageReading(size=(10, 30), interpolation="bicubic"))
    np.testing.assert_array_equal(ours[::-1].transpose(1, 2, 0), photo.resize((30, 10), Image.Resampling.BICUBIC))
