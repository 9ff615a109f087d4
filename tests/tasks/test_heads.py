"""What the task adds to a network, checked against formulas."""

import json

import numpy as np
import pytest

from orchestrator.network.build import Network
from orchestrator.network.weights import initial_weights
from orchestrator.tasks.task import task_of
from tests.network.making import build, problems_of
from tests.network.real_caffe import assert_close, forward

HEAD = "fc: {type: InnerProduct, num_output: classes}\n"
RANDOM = np.random.default_rng(0)


def scored(network, scores, labels, phase="test"):
    """A pass in which the layer `fc` gives these scores."""
    width = scores.shape[1]
    weights = {"fc/weight": np.eye(width, dtype=np.float32), "fc/bias": np.zeros(width, np.float32)}
    return forward(getattr(network, phase), weights, {"data": scores, "label": labels})


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


@pytest.mark.parametrize("ending", ["", "prob: {type: Softmax}", "loss: {type: SoftmaxWithLoss}"])
def test_classify_applies_one_softmax_however_the_network_ends(ending):
    network, scores, labels = build(HEAD + ending, shape=(3,)), RANDOM.normal(size=(9, 3)), np.arange(9) % 3
    done = scored(network, scores, labels)
    assert_close(done.blob(network.output), softmax(scores))
    assert_close(done.tallies["loss"].value, -np.log(softmax(scores)[range(9), labels]).mean())
    assert tuple(map(float, done.tallies[network.test.accuracy])) == ((scores.argmax(1) == labels).sum(), 9)
    assert network.deploy.inputs == {"data": (3,)}


def test_label_smoothing_changes_only_the_training_loss():
    network, scores = build(HEAD, shape=(3,), label_smoothing=0.3), RANDOM.normal(size=(1, 3))
    logs = np.log(softmax(scores))[0]
    assert_close(scored(network, scores, [0], "train").tallies["loss"].value, -logs @ [0.8, 0.1, 0.1])
    assert_close(scored(network, scores, [0]).tallies["loss"].value, -logs[0])


def test_several_labels_get_a_softmax_each_and_a_sample_is_right_when_all_are():
    network, scores = build(HEAD, shape=(6,), label=(2,)), RANDOM.normal(size=(4, 6))
    probabilities = softmax(scores.reshape(4, 3, 2))
    labels = probabilities.argmax(1)
    labels[0, 1] = (labels[0, 1] + 1) % 3
    done = scored(network, scores, labels)
    assert_close(done.blob(network.output), probabilities)
    assert float(done.tallies["accuracy"].value) == 0.75


def test_a_label_for_each_pixel_takes_a_convolution_with_one_channel_a_class():
    network = build("conv: {type: Convolution, num_output: classes, kernel_size: 1}", label=(8, 8))
    assert network.deploy.shapes[network.output] == (3, 8, 8)
    inputs = {"data": RANDOM.normal(size=(2, 3, 8, 8)), "label": np.zeros((2, 8, 8))}
    assert float(forward(network.test, initial_weights(network, 0), inputs).tallies["accuracy"].count) == 128


@pytest.mark.parametrize("ending", ["", "prob: {type: Sigmoid}"])
def test_multilabel_gives_each_class_a_sigmoid(ending):
    network = build(HEAD + ending, shape=(3,), task="multilabel", label=(3,))
    scores, labels = RANDOM.normal(size=(5, 3)), RANDOM.integers(0, 2, (5, 3))
    done, chances = scored(network, scores, labels), 1 / (1 + np.exp(-scores))
    assert_close(done.blob(network.output), chances)
    assert_close(done.tallies["loss"].value, -np.log(np.where(labels, chances, 1 - chances)).sum() / 5)


@pytest.mark.parametrize(("ending", "divisor"), [("", 3), ("loss: {type: EuclideanLoss}", 2)])
def test_regress_leaves_out_blank_targets(ending, divisor):
    network = build(HEAD + ending, shape=(2,), task="regress", label=(2,))
    done = scored(network, np.float32([[1, 2], [3, 4]]), np.float32([[0, np.nan], [5, 4]]))
    assert_close(done.tallies["loss"].value, (1 + 4) / 2 / divisor)


def test_targets_far_from_unit_scale_are_learned_scaled_and_predicted_in_their_units():
    targets = np.float32([[20, 1e5], [80, 3e5], [np.nan, 1e5], [np.nan, 3e5]])
    keys = {"shape": (2,), "task": "regress", "label": (2,)}
    built = build(HEAD, targets=targets, **keys)
    assert "50 ± 30, 200000 ± 100000" in built.notes[0]
    network = Network.from_definition(json.loads(json.dumps(built.definition)), task_of)
    done = scored(network, np.float32([[-1, -1], [1, 1], [7, -1], [0, 3]]), targets)
    np.testing.assert_allclose(done.blob(network.output), [[20, 1e5], [80, 3e5], [260, 1e5], [50, 5e5]])
    assert_close(done.tallies["loss"].value, 2**2 / 2 / 6)

    small = np.float32([[0, 1], [1, 3]])
    assert build(HEAD, targets=small, scale_targets=True, **keys).notes
    assert not build(HEAD, targets=small, **keys).notes
    assert not build(HEAD, targets=targets, scale_targets=False, **keys).notes
    assert not build(HEAD + "loss: {type: EuclideanLoss}", targets=targets, **keys).notes


def test_the_output_takes_the_shape_that_the_labels_call_for():
    pooled = (
        "conv: {type: Convolution, num_output: classes, kernel_size: 1}\npool: {type: Pooling, global_pooling: true}"
    )
    for network, shape in ((build(pooled), (3,)), (build(HEAD, task="regress"), ())):
        assert network.deploy.shapes[network.output] == shape


def test_spare_outputs_are_noted_and_never_predicted():
    network, scores = build("fc: {type: InnerProduct, num_output: 5}", shape=(5,)), RANDOM.normal(size=(2, 5))
    assert "5 outputs, but there are 3 classes" in network.notes[0]
    assert_close(scored(network, scores, [0, 1]).blob(network.output), softmax(scores[:, :3]))


@pytest.mark.parametrize(
    ("layers", "keys", "said"),
    [
        ("fc: {type: InnerProduct, num_output: 2}\nrelu: {type: ReLU}", {}, "2 outputs, but there are 3 classes"),
        ("fc: {type: InnerProduct, num_output: 2}\nloss: {type: SoftmaxWithLoss}", {}, "there are 3 classes"),
        ("fc: {type: Convolution, num_output: 3, kernel_size: 3}", {}, "3×6×6 outputs"),
        ("fc: {type: InnerProduct, num_output: 3}", {"task": "regress", "label": (2,)}, "the labels are 2"),
    ],
)
def test_too_few_outputs_are_blamed_on_the_head(layers, keys, said):
    (problem,) = problems_of(build, layers, **keys)
    assert said in problem.message
    assert problem.key == ("network", "layers", "fc", "num_output")


def test_a_regulariser_does_not_take_the_place_of_the_tasks_loss():
    network = build("size: {type: AbsVal, loss_weight: 0.5}\n" + HEAD)
    assert network.train.loss_weights == {"size": 0.5, "loss": 1}


def test_a_loss_must_suit_the_task():
    assert "data.task" in problems_of(build, HEAD + "loss: {type: SoftmaxWithLoss}", task="regress")[0].fix
    assert "no loss" in problems_of(build, HEAD, task="custom")[0].message
    assert "label_smoothing" in problems_of(build, HEAD, task="regress", label_smoothing=0.1)[0].message


def test_a_custom_softmax_loss_gets_an_accuracy_that_is_not_one_of_caffes_outputs():
    network = build(HEAD + "loss: {type: SoftmaxWithLoss}", task="custom")
    assert (network.train.accuracy, network.train.outputs, network.output) == ("accuracy", ("loss",), "prob")


def test_divergence_and_stray_labels_are_never_hidden():
    network = build(HEAD, shape=(3,))
    assert float(scored(network, np.float32([[0, 500, 0]]), [0], "train").tallies["loss"].value) == 500
    assert np.isnan(scored(network, np.zeros((1, 3)), [3], "train").tallies["loss"].value)
    spoiled = scored(network, np.full((1, 3), np.nan), [0]).tallies
    assert np.isnan(spoiled["loss"].value)
    assert float(spoiled["accuracy"].value) == 0
