"""Running a graph: randomness, statistics, tallies and precision."""

import numpy as np
import pytest

from orchestrator.network.weights import initial_weights
from orchestrator.randomness import Randomness
from orchestrator.tf import tf
from tests.network.making import build
from tests.network.real_caffe import assert_close, forward

NET = """
conv: {type: Convolution, num_output: 4, kernel_size: 3}
bn: {type: BatchNorm}
scale: {type: Scale, bias_term: true}
relu: {type: PReLU}
norm: {type: LRN}
pool: {type: Pooling, kernel_size: 3, stride: 2, pad: 1}
drop: {type: Dropout, dropout_ratio: 0.25}
fc: {type: InnerProduct, num_output: classes}
"""
INPUTS = {"data": np.random.default_rng(0).normal(2, 3, (8, 3, 8, 8)), "label": np.arange(8) % 3}


def at(position):
    return Randomness(0, tf.constant(position, tf.int64))


def variables(network):
    return {name: tf.Variable(values) for name, values in initial_weights(network, 0).items()}


def test_dropout_depends_on_a_samples_position_and_not_on_its_batch():
    network = build("drop: {type: Dropout, dropout_ratio: 0.25}\nfc: {type: InnerProduct, num_output: 3}")

    def dropped(graph, count, position):
        inputs = {"data": np.ones((count, 3, 8, 8)), "label": np.zeros(count)}
        return forward(graph, variables(network), inputs, at(position)).blob("drop").numpy()

    whole = dropped(network.train, 50, 0)
    assert np.array_equal(whole[20:], dropped(network.train, 30, 20))
    assert set(np.unique(whole)) == {0, np.float32(4 / 3)}
    assert whole.mean() == pytest.approx(1, abs=0.02)
    assert (dropped(network.test, 2, 0) == 1).all()


def test_tallies_of_parts_add_up_to_the_whole():
    layers = """
    fc: {type: InnerProduct, num_output: 3}
    loss: {type: SoftmaxWithLoss, ignore_label: 0}
    size: {type: AbsVal, input: fc, loss_weight: 0.1}
    mean: {type: Reduction, input: fc, operation: MEAN}
    twice: {type: Power, scale: 2}
    """
    network = build(layers, task="custom", batch_size=8)
    weights = variables(network)
    whole, *parts = (
        forward(network.train, weights, {name: values[rows] for name, values in INPUTS.items()}).tallies
        for rows in (slice(8), slice(3), slice(3, 8))
    )
    assert set(whole) == {"loss", "accuracy", "size", "twice"}
    for name, tally in whole.items():
        assert_close(np.add(parts[0][name], parts[1][name]), tally, name)


def test_one_batch_is_enough_for_the_stored_statistics_and_nothing_is_assigned():
    network = build(NET)
    weights = variables(network)
    trained = forward(network.train, weights, INPUTS)
    assert float(weights["bn/count"][0]) < 1e-6
    assert_close(forward(network.test, weights | trained.updates, INPUTS).blob("bn"), trained.blob("bn"), within=0.01)


def test_an_untrained_batch_norm_changes_nothing():
    network = build(NET)
    done = forward(network.test, variables(network), INPUTS)
    assert_close(done.blob("scale"), done.blob("conv"))


def test_frozen_layers_have_no_backward_pass_and_keep_their_statistics():
    network = build(NET, freeze="pool")
    weights = variables(network)

    @tf.function(autograph=False)
    def step():
        trained = [weights[name] for name, each in network.parameters.items() if each.trained]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            done = forward(network.train, weights, INPUTS, at(0))
            assert not done.updates
            loss = done.tallies["loss"].value
        return tape.gradient(loss, trained)

    kinds = {operation.type for operation in step.get_concrete_function().graph.get_operations()}
    assert "Conv2D" in kinds
    assert not [kind for kind in kinds if "Backprop" in kind or kind in ("MaxPoolGrad", "FusedBatchNormGradV3")]


def test_propagate_down_stops_the_gradient():
    network = build(NET.replace("classes}", "classes, propagate_down: false}"))
    weights = variables(network)
    with tf.GradientTape() as tape:
        loss = forward(network.train, weights, INPUTS).tallies["loss"].value
    assert {name for name, each in tape.gradient(loss, weights).items() if each is not None} == {"fc/weight", "fc/bias"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("phase", ["train", "test"])
def test_mixed_precision_stays_near_and_gives_float32(dtype, phase):
    network = build(NET)
    weights = variables(network)
    exact = forward(getattr(network, phase), weights, INPUTS, at(0)).tallies["loss"].value
    with tf.GradientTape() as tape:
        done = forward(getattr(network, phase), weights, INPUTS, at(0), dtype)
        loss = done.tallies["loss"].value
    assert 0 < abs(loss - exact) < 0.03 * exact
    results = [loss, tape.gradient(loss, weights["conv/weight"]), done.blob("pool"), *done.updates.values()]
    assert all(each.dtype == tf.float32 and np.isfinite(each).all() for each in results)


@pytest.mark.parametrize("loss", ["SoftmaxWithLoss", "HingeLoss"])
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_spoils_the_loss(loss, label):
    network = build(f"fc: {{type: InnerProduct, num_output: 3}}\nloss: {{type: {loss}}}")
    done = forward(network.train, initial_weights(network, 0), INPUTS | {"label": np.append(np.zeros(7), label)})
    assert np.isnan(done.tallies["loss"].value)
