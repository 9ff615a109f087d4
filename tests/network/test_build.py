"""From layers to graphs: wiring, shapes, parameters and the mistakes in each."""

import json
import subprocess
import sys

import pytest

from orchestrator.errors import InputError
from orchestrator.network.build import Network, check_layers
from orchestrator.network.graph import resized
from orchestrator.network.options import NetworkOptions
from orchestrator.tasks.task import task_of
from tests.network.making import build, problems_of, reads

HEAD = "fc: {type: InnerProduct, num_output: classes}\n"
CONV = "conv: {type: Convolution, num_output: 4, kernel_size: 3}\n"
BRANCHES = """
left:  {type: Convolution, num_output: 2, kernel_size: 3, pad: 1}
right: {type: Convolution, input: data, num_output: 5, kernel_size: 1, bias_term: false}
both:  {type: Concat, input: [left, right]}
pool:  {type: Pooling, kernel_size: 3, stride: 2}
"""


def test_the_summary_has_each_layers_shape_and_parameters():
    assert build(BRANCHES + HEAD).summary()[:5] == [
        ("left", "Convolution", (2, 8, 8), 56),
        ("right", "Convolution", (5, 8, 8), 15),
        ("both", "Concat", (7, 8, 8), 0),
        ("pool", "Pooling", (7, 4, 4), 0),
        ("fc", "InnerProduct", (3,), 339),
    ]


def test_losses_and_metrics_read_the_scores_and_the_label():
    network = build(HEAD + "prob: {type: Softmax}\nloss: {type: SoftmaxWithLoss}\nright: {type: Accuracy}")
    assert reads(network.train, "loss") == ["fc", "label"]
    assert reads(network.train, "right") == ["prob", "label"]
    assert (network.output, network.train.accuracy) == ("prob", "right")


def test_a_layer_of_one_phase_is_passed_over_in_the_other():
    network = build("noise: {type: Power, shift: 1, phase: train}\n" + HEAD)
    assert (reads(network.train, "fc"), reads(network.test, "fc")) == (["noise"], ["data"])


def test_in_place_a_name_means_the_last_value_and_a_key_its_layers():
    network = build(CONV + "relu: {type: ReLU, output: conv}\nfc: {type: InnerProduct, input: conv, num_output: 3}")
    assert reads(network.train, "fc") == ["relu"]
    assert network.deploy.blobs["conv"] == network.deploy.blobs["relu"]


def test_multipliers_are_one_number_or_a_list_and_statistics_are_never_trained():
    layers = """
    conv: {type: Convolution, num_output: 4, kernel_size: 3, lr_mult: [0, 2], decay_mult: 3}
    bn: {type: BatchNorm}
    fc: {type: InnerProduct, num_output: 3}
    """
    assert [(name, each.lr_mult, each.decay_mult, each.trained) for name, each in build(layers).parameters.items()] == [
        ("conv/weight", 0, 3, False),
        ("conv/bias", 2, 3, True),
        *((f"bn/{role}", 0, 0, False) for role in ("mean", "variance", "count")),
        ("fc/weight", 1, 1, True),
        ("fc/bias", 1, 1, True),
    ]


def test_layers_share_a_parameter_by_its_name():
    twin = "{type: InnerProduct, num_output: 3, param: w}"
    network = build(f"a: {twin}\nb: {twin}", shape=(3,))
    assert list(network.parameters) == ["a/weight", "a/bias", "b/bias"]
    (problem,) = problems_of(build, f"a: {twin}\nb: {twin}", shape=(5,))
    assert "3×3" in problem.message and "3×5" in problem.message


def test_independent_mistakes_are_all_reported_and_their_consequences_are_not():
    layers = """
    big: {type: Convolution, num_output: 4, kernel_size: 9}
    after: {type: Pooling, kernel_size: 99}
    odd: {type: Convolution, input: data, num_output: 4, kernel_size: 1, group: 2}
    lost: {type: ReLU, input: biig}
    sum: {type: Eltwise, input: data}
    """
    found = {problem.key[2:]: problem for problem in problems_of(build, layers)}
    assert set(found) == {("big",), ("odd", "group"), ("lost", "input"), ("sum", "input")}
    assert "shrinks its 8×8 input to nothing" in found["big",].message
    assert found["lost", "input"].fix == "did you mean `big`?"


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        ("{type: Pooling, kernel_size: 1, stride: 2}", "misses its 6×6 input"),
        ("{type: Eltwise, input: [data, conv]}", "3×8×8 and 4×6×6"),
        ("{type: Concat, input: [data, conv]}", "cannot join"),
        ("{type: Crop, input: [conv, data]}", "cannot cut"),
        ("{type: Slice, output: [a, b, c]}", "equal parts"),
        ("{type: Slice, slice_point: 4, output: [a, b]}", "cannot cut an axis of 4"),
        ("{type: Slice, axis: 0, output: [a, b]}", "mix the samples"),
        ("{type: Softmax, axis: 4}", "`axis: 4`"),
        ("{type: Reshape, shape: [0, 5, -1]}", "cannot give"),
        ("{type: Reshape, shape: [1, -1]}", "cannot give"),
        ("{type: Scale, input: [conv, data]}", "second input"),
        ("{type: ReLU, output: data}", "taken"),
        ("{type: ReLU, input: fc}", "comes later"),
        ("{type: ReLU, loss_weight: [1, 2]}", "2 `loss_weight`"),
        ("{type: SoftmaxWithLoss}", "one label for each set of 4"),
        ("{type: InnerProduct, num_output: 100000000}", "over the limit"),
    ],
)
def test_a_layer_that_does_not_fit_is_named(layer, said):
    (problem,) = problems_of(build, f"{CONV}it: {layer}\n{HEAD}")
    assert said in problem.message
    assert problem.key[:3] == ("network", "layers", "it")


def test_a_layer_without_an_output_cannot_be_read():
    layers = "hush: {type: Silence}\nfc: {type: InnerProduct, input: hush, num_output: 3}"
    assert "has no output" in problems_of(build, layers)[0].message


def test_a_convolution_cannot_take_a_vector():
    assert "channels×height×width" in problems_of(build, CONV + HEAD, shape=(9,))[0].message


def test_wiring_is_checked_on_layers_that_do_not_validate():
    layers = {"conv": {"type": "Nonsense"}, "relu": {"type": "ReLU", "input": "cnv"}}
    _, problem = check_layers(NetworkOptions(layers=layers))
    assert (problem.key, problem.fix) == (("network", "layers", "relu", "input"), "did you mean `conv`?")


def test_freezing_covers_the_layers_up_to_one_and_their_statistics():
    network = build(CONV + "bn: {type: BatchNorm}\n" + HEAD, freeze="bn")
    assert [name for name, each in network.parameters.items() if each.trained] == ["fc/weight", "fc/bias"]
    assert network.train.nodes[1].layer.use_global_stats
    assert "frozen at random values" in network.notes[0]
    assert problems_of(build, CONV + HEAD, freeze="cnv")[0].fix == "did you mean `conv`?"
    assert "nothing to train" in problems_of(build, CONV + HEAD, freeze="fc")[0].message


@pytest.mark.parametrize(
    ("layers", "said"),
    [
        ("zero: {type: InnerProduct, num_output: 9, weight_filler: constant}\n" + HEAD, "`zero` all start at one"),
        (CONV + "fc: {type: InnerProduct, input: data, num_output: 3}", "No loss depends on `conv`"),
        (HEAD + "prob: {type: Softmax}\nloss: {type: SoftmaxWithLoss, input: prob}", "applies a Softmax itself"),
        (HEAD + "relu: {type: Sigmoid}", "will learn badly"),
        ("bn: {type: BatchNorm, use_global_stats: false}\n" + HEAD, "depends on the others in its batch"),
        ("bn: {type: BatchNorm, use_global_stats: true}\n" + HEAD, "no statistics are gathered"),
        (
            "fc: {type: InnerProduct, num_output: 3, phase: train}\n"
            "renamed: {type: InnerProduct, num_output: 3, phase: test}",
            "Tests use `renamed`, which training lacks",
        ),
    ],
)
def test_a_network_that_will_not_learn_gets_a_note(layers, said):
    (note,) = build(layers).notes
    assert said in note


def test_the_definition_gives_the_same_network_through_sorted_json():
    network = build(BRANCHES + HEAD, freeze="left", label_smoothing=0.1)
    again = Network.from_definition(json.loads(json.dumps(network.definition, sort_keys=True)), task_of)
    assert (again.summary(), again.definition) == (network.summary(), network.definition)
    assert not again.parameters["left/weight"].trained
    with pytest.raises(InputError, match="format 2"):
        Network.from_definition(network.definition | {"format": 2}, task_of)


def test_only_a_network_whose_weights_still_fit_takes_another_size():
    pooled = build(CONV + "pool: {type: Pooling, global_pooling: true}\n" + HEAD)
    assert resized(pooled.deploy, {"data": (3, 20, 30)}, pooled.parameters).shapes["conv"] == (4, 18, 28)
    fixed = build(CONV + HEAD)
    (problem,) = problems_of(resized, fixed.deploy, {"data": (3, 20, 30)}, fixed.parameters)
    assert "layer `fc`" in problem.message and "3×8×8" in problem.fix


@pytest.mark.slow
def test_planning_a_network_loads_no_tensorflow():
    code = (
        "import sys, orchestrator.network.prototxt.writing; from tests.network.making import build;"
        "build(preset='resnet18'); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=__file__.rpartition("tests")[0])
