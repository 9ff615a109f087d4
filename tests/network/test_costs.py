"""Multiply-adds and receptive fields of whole networks."""

import pytest

from orchestrator.network.costs import costs_of
from tests.network.making import build


@pytest.mark.parametrize(
    ("preset", "size", "billions", "layer", "field"),
    [
        ("resnet18", 224, 1.81, "layer4", "435×435"),
        ("resnet50", 224, 4.09, "layer4", "427×427"),
        ("caffenet", 227, 0.72, "pool5", "195×195"),
    ],
)
def test_a_known_network_has_its_known_figures(preset, size, billions, layer, field):
    costs = {cost.node.key: cost for cost in costs_of(build(preset=preset, shape=(3, size, size), classes=1000))}
    assert round(sum(cost.multiply_adds for cost in costs.values()) / 1e9, 2) == billions
    assert costs[layer].field == field


def test_the_field_is_the_widest_branchs_and_an_input_that_gives_a_size_adds_nothing():
    layers = """
    wide:  {type: Convolution, num_output: 2, kernel_size: [1, 5], pad: [0, 2]}
    tall:  {type: Convolution, input: data, num_output: 2, kernel_size: 3, pad: [2, 1], dilation: [2, 1]}
    sum:   {type: Eltwise, input: [wide, tall]}
    pool:  {type: Pooling, input: data, kernel_size: 2, stride: 2}
    up:    {type: Upsample, input: [pool, sum], mode: nearest}
    conv:  {type: Convolution, num_output: 2, kernel_size: 3}
    fc:    {type: InnerProduct, num_output: classes}
    """
    fields = {cost.node.key: cost.field for cost in costs_of(build(layers))}
    assert [fields[key] for key in ("sum", "up", "conv", "fc", "loss")] == ["5×5", "2×2", "4×4", "all", ""]


def test_a_layer_reads_what_it_reads_in_either_phase():
    layers = "a: {type: ReLU, phase: test}\nb: {type: TanH, phase: train}\nfc: {type: InnerProduct, num_output: 3}"
    assert [(cost.node.key, cost.inputs) for cost in costs_of(build(layers))][:3] == [
        ("a", "data"),
        ("b", "data"),
        ("fc", "b, a"),
    ]


def test_a_vector_has_no_field():
    assert {cost.field for cost in costs_of(build(preset="mlp", shape=(9,)))} == {""}
