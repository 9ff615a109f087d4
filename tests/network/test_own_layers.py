"""The layers that Caffe lacks, as their users meet them. Their numbers are in test_layers.py."""

import numpy as np
import pytest
import yaml

from orchestrator.errors import InputError
from orchestrator.inference.export import export_model
from orchestrator.network.layer import LAYERS
from orchestrator.network.layers.activations import ReLU
from orchestrator.network.prototxt import read_prototxt
from orchestrator.network.prototxt.writing import deploy_prototxt
from orchestrator.network.weights import initial_weights, load_pretrained
from tests.inference.making import make_model
from tests.network.making import build, problems_of
from tests.network.real_caffe import assert_close, forward
from tests.support import run_here, write_project

TRANSFORMER = """
patches:   {type: Convolution, num_output: 32, kernel_size: 2, stride: 2}
positions: {type: Bias, num_axes: -1, filler: {type: gaussian, std: 0.5}}
norm1:     {type: LayerNorm}
attention: {type: Attention, num_heads: 4}
sum1:      {type: Eltwise, input: [positions, attention]}
norm2:     {type: LayerNorm}
wide:      {type: Convolution, num_output: 64, kernel_size: 1}
gelu:      {type: GELU}
narrow:    {type: Convolution, num_output: 32, kernel_size: 1}
sum2:      {type: Eltwise, input: [sum1, narrow]}
pool:      {type: Pooling, pool: AVE, global_pooling: true}
fc:        {type: InnerProduct, num_output: classes}
"""
EVERY_LAYER = """
conv:      {type: Convolution, num_output: 8, kernel_size: 4, stride: 4}
gelu:      {type: GELU}
norm:      {type: LayerNorm}
attention: {type: Attention, num_heads: 2}
swish:     {type: HardSwish}
double:    {type: Upsample}
whole:     {type: Upsample, input: [double, data], mode: bilinear}
again:     {type: GELU}
fc:        {type: InnerProduct, num_output: classes}
"""
FC = "\nfc: {type: InnerProduct, num_output: classes}"


@pytest.mark.slow
def test_a_tiny_transformer_learns_the_digits(tmp_path):
    content = {
        "data": {"train": "example://digits/train.txt", "val": "example://digits/val.txt"},
        "network": {"layers": yaml.safe_load(TRANSFORMER)},
        "solver": {"type": "Adam", "base_lr": 0.005, "lr_policy": "cosine", "max_iter": 300, "batch_size": 32},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    assert run_here(tmp_path / "job.yaml", until="train").metrics["val/accuracy"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["savedmodel", "onnx", "litert"])
def test_a_model_with_all_of_them_is_exported(tmp_path, name):
    assert export_model(make_model(yaml.safe_load(EVERY_LAYER)), name, tmp_path / "out") < 1e-4


def test_a_batch_whose_attention_scores_cannot_fit_in_memory_is_refused(tmp_path):
    layers = yaml.safe_load("attention: {type: Attention}" + FC)
    file = write_project(tmp_path, network={"layers": layers}, convert={"resize": 128}, solver={"batch_size": 4096})
    with pytest.raises(InputError, match="lower `batch_size`"):
        run_here(file)


def test_they_run_in_bfloat16():
    network, data = build(EVERY_LAYER), np.random.default_rng(0).normal(size=(4, 3, 8, 8))
    reduced, exact = (
        forward(network.deploy, initial_weights(network, 0), {"data": data}, None, dtype).blob("again")
        for dtype in ("bfloat16", "float32")
    )
    assert_close(reduced, exact, within=0.05)


def test_their_weights_come_back_from_a_saved_model(tmp_path):
    model = make_model(yaml.safe_load(EVERY_LAYER))
    model.save(tmp_path)
    np.testing.assert_equal(load_pretrained(tmp_path / "weights.safetensors", model.network).weights, model.weights)


def test_export_to_caffe_names_each_layer_that_caffe_lacks_and_writes_nothing(tmp_path):
    with pytest.raises(InputError) as refusal:
        export_model(make_model(yaml.safe_load(EVERY_LAYER)), "caffe", tmp_path / "new" / "out")
    for said in (
        "GELU (`gelu`, `again`)",
        "LayerNorm (`norm`)",
        "Attention",
        "HardSwish",
        "Upsample (`double`, `whole`)",
    ):
        assert said in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_so_is_a_plugin_unless_only_training_uses_it():
    class Mine(ReLU):
        pass

    with LAYERS.extended({"Mine": Mine}):
        (problem,) = problems_of(deploy_prototxt, build("it: {type: Mine}" + FC), "net")
        assert "Mine (`it`)" in problem.message
        assert "Mine" not in deploy_prototxt(build("it: {type: Mine, phase: train}" + FC), "net")


@pytest.mark.parametrize(
    ("kind", "settings"), [("Upsample", "upsample_param { scale: 2 }"), ("Upsample", ""), ("GELU", "")]
)
def test_a_forks_layer_in_a_prototxt_is_not_taken_for_ours(tmp_path, kind, settings):
    path = tmp_path / "net.prototxt"
    layer = f'layer {{ name: "up" type: "{kind}" bottom: "data" top: "up" {settings} }}'
    path.write_text(f'input: "data" input_shape {{ dim: [1, 2, 4, 4] }}\n{layer}')
    (problem,) = problems_of(read_prototxt, path)
    assert (problem.place.line, f"layer `up`: `{kind}` is not a layer of Caffe" in problem.message) == (2, True)


def test_the_keys_for_weights_and_bias_cover_all_of_attentions_projections():
    keys = "type: Attention, lr_mult: [3, 0], decay_mult: [2, 0], param: [w, b]"
    network = build(f"one: {{{keys}}}\ntwo: {{{keys}}}" + FC)
    found = {name: each for name, each in network.parameters.items() if each.layer != "fc"}
    assert {name: (each.shape, each.lr_mult, each.decay_mult) for name, each in found.items()} == {
        "one/weight": ((12, 3), 3, 2),
        "one/bias": ((12,), 0, 0),
    }
    frozen = build(TRANSFORMER, freeze="norm2").parameters.values()
    assert {each.layer for each in frozen if each.trained} == {"wide", "narrow", "fc"}


@pytest.mark.parametrize(
    ("layer", "shape", "said"),
    [
        ("Attention, num_heads: 2", (3, 8, 8), "cannot split 3 features into 2 heads"),
        ("Attention", (12,), "needs an image or tokens×features"),
        ("Attention", (3, 224, 224), "50,176 pixels or tokens"),
        ("Attention, axis: 0", (3, 8, 8), "mix the samples"),
        ("LayerNorm", (1, 8, 8), "one value to normalise"),
        ("Upsample", (12,), "needs channels×height×width"),
        ("Upsample, scale: [1, 2]", (3, 4), "is tokens×features"),
        ("Upsample, scale: 1.5", (3, 8, 8), "`scale` cannot be `1.5`"),
        ("Upsample, scale: 2, input: [data, data]", (3, 8, 8), "both a `scale` and a second input"),
        ("Upsample, input: [data, label]", (3, 8, 8), "to the size of"),
    ],
)
def test_what_cannot_work_is_refused(layer, shape, said):
    (problem,) = problems_of(build, f"it: {{type: {layer}}}" + FC, shape=shape)
    assert said in problem.message
