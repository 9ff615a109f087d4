"""What the layers' contract does not cover in LSTM and RNN: long sequences, several whole batches, and mistakes."""

import numpy as np
import pytest

from orchestrator.network.executor import run_graph
from orchestrator.network.prototxt.writing import deploy_prototxt
from orchestrator.network.weights import initial_weights
from orchestrator.tf import tf
from tests.network.cases import CASES
from tests.network.making import build, problems_of
from tests.network.real_caffe import assert_close, forward, network_of

HEAD = "fc: {type: InnerProduct, num_output: classes}"
IN_STREAMS = [case for case in CASES if case.kind == "LSTM"]


def test_a_long_sequence_is_a_loop_that_gives_what_the_unrolled_steps_do():
    network = build(f"lstm: {{type: LSTM, num_output: 2}}\n{HEAD}", shape=(17, 2))
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0).items()}
    inputs = {"data": np.random.default_rng(0).standard_normal((3, 17, 2), np.float32), "label": np.float32([0, 1, 2])}

    def run(kernels):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = run_graph(network.train, weights, inputs, kernels=kernels).tallies["loss"].value
        return [loss, *tape.gradient(loss, list(weights.values()))]

    looped = tf.function(lambda: run("gpu"), jit_compile=True, autograph=False).get_concrete_function()
    assert "While" in {operation.type.removeprefix("Stateless") for operation in looped.graph.get_operations()}
    for ours, expected in zip(looped(), run("portable"), strict=True):
        assert_close(ours, expected, within=1e-5)


@pytest.mark.parametrize("case", IN_STREAMS, ids=["along time", "static and exposed"])
def test_whole_batches_that_run_together_do_not_mix(case, tmp_path):
    (tmp_path / "net.prototxt").write_text(case.prototxt)
    network, random = network_of(tmp_path / "net.prototxt", case.inputs), np.random.default_rng(0)
    weights = {name: random.standard_normal(each.shape, np.float32) for name, each in network.parameters.items()}
    batches = [case.inputs, {name: 1 - values for name, values in case.inputs.items()}]
    both = {name: np.concatenate([batch[name] for batch in batches]) for name in case.inputs}
    together, *alone = (forward(network.deploy, weights, inputs) for inputs in (both, *batches))
    for name in network.deploy.blobs:
        assert len(together.blob(name)) == 2
        assert_close(together.blob(name), np.concatenate([each.blob(name) for each in alone]), name, within=1e-5)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("axis: 0", "would mix the samples"),
        ("expose_hidden: true", "cannot take 1 inputs"),
        ("output: [a, b]", "has 2 outputs, but needs 1"),
        ("input: [data, data]", "a `cont` of steps×streams"),
        ("input: [data, label], last_step: true", "has `last_step` beside `cont`"),
        ("input: [data, label, data]", "has 2 streams, but its static input is 4×2×3"),
        ("input: [data, label, data], expose_hidden: true, output: [a, b]", "a state of 1×2×5, but gets 4×2×3"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(keys, said):
    layers = f"rnn: {{type: RNN, num_output: 5, {keys}}}"
    assert said in problems_of(build, layers, shape=(4, 2, 3), label=(4, 2), task="custom")[0].message


def test_it_is_not_exported_to_caffe_which_would_take_the_samples_for_steps():
    network = build(f"lstm: {{type: LSTM, num_output: 2}}\n{HEAD}")
    assert "takes axis 0 for time" in problems_of(deploy_prototxt, network, "net")[0].message
