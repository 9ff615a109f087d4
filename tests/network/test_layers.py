"""The contract of every layer: its shape rule, values and gradients are real Caffe's."""

import numpy as np
import pytest

from orchestrator.engine.executor import run_graph
from orchestrator.network.build import Network
from orchestrator.network.layer import LAYERS
from orchestrator.network.layout import to_runtime
from orchestrator.network.prototxt.writing import deploy_prototxt
from orchestrator.network.weights import initial_weights, load_pretrained
from orchestrator.tf import tf
from tests.network.cases import CASES
from tests.network.kernels import has_gpu_kernel
from tests.network.real_caffe import assert_close, forward, network_of, results, run_jobs, write_job

each_case = pytest.mark.parametrize(
    "number", range(len(CASES)), ids=[f"{case.kind}-{number}" for number, case in enumerate(CASES)]
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("layers")
    return [
        write_job(root / str(number), case.prototxt, case.inputs, train=case.train, backward=case.gradient)
        for number, case in enumerate(CASES)
    ]


@pytest.fixture(scope="module")
def networks(folders):
    return [network_of(folder / "net.prototxt", case.inputs) for folder, case in zip(folders, CASES, strict=True)]


@pytest.fixture(scope="module")
def ran_in_caffe(caffe_home, folders, networks):
    """Each case, and then the deploy prototxt that we write for it."""
    exports = [
        write_job(
            folder / "export",
            deploy_prototxt(network, "export"),
            {name: case.inputs[name] for name in network.deploy.inputs},
            weights=folder / "weights.caffemodel",
        )
        for folder, network, case in zip(folders, networks, CASES, strict=True)
        if network.deploy.nodes
    ]
    run_jobs(caffe_home, [*folders, *exports])


def caffes_weights(folder, network):
    return load_pretrained(folder / "weights.caffemodel", network).weights if network.parameters else {}


def test_every_layer_has_a_case_and_is_described(networks):
    # Rescale is not Caffe's: test_caffe_nets.py runs it there as a Scale.
    assert {node.layer.type for network in networks for node in network.train.nodes} == set(LAYERS) - {"Rescale"}
    for model in LAYERS.values():
        assert model.__doc__
        assert all(field.description for field in model.model_fields.values())


@each_case
@pytest.mark.usefixtures("ran_in_caffe")
def test_values_and_gradients_are_caffes(number, folders, networks):
    case, folder, network = CASES[number], folders[number], networks[number]
    graph = network.train if case.train else network.test
    weights = {name: tf.constant(values) for name, values in caffes_weights(folder, network).items()}
    inputs = {name: tf.constant(values) for name, values in case.inputs.items()}
    with tf.GradientTape() as tape:
        tape.watch([inputs, weights])
        done = forward(graph, weights, inputs)
        objective = sum(tf.reduce_sum(seed * done.blob(name)) for name, seed in results(folder, "seed").items())

    expected = results(folder, "output")
    assert list(graph.outputs) == sorted(expected)
    for name, values in expected.items():
        assert graph.blobs[name].shape == values.shape
        assert_close(done.blob(name), values, name)
    for name, weight in graph.loss_weights.items():
        assert_close(done.tallies[name].value, expected[name].sum(), name)
        assert not case.gradient or np.allclose(results(folder, "seed")[name], weight)
    if not case.gradient:
        return

    of_inputs, of_weights = tape.gradient(objective, [inputs, weights], unconnected_gradients="zero")
    gradients, after = results(folder, "gradient"), results(folder, "after")
    for name, gradient in of_inputs.items():
        assert_close(gradient, gradients[name], name)
    for node in graph.nodes:
        for index, name in enumerate(node.parameters):
            assert_close(done.updates.get(name, weights[name]), after[f"{node.name}:{index}"], name)
            expected = gradients[f"{node.name}:{index}"]
            # A bias before BatchNorm has no gradient but rounding.
            if network.parameters[name].trained and np.abs(expected).max() > 1e-4:
                assert_close(of_weights[name], expected, name)
            elif network.parameters[name].trained:
                assert np.abs(of_weights[name]).max() < 1e-4


@pytest.mark.usefixtures("ran_in_caffe")
def test_caffe_runs_the_deploy_prototxt_of_every_case(folders, networks):
    for folder, network, case in zip(folders, networks, CASES, strict=True):
        if network.deploy.nodes:
            done = forward(network.deploy, caffes_weights(folder, network), case.inputs)
            expected = results(folder / "export", "output")
            assert sorted(expected) == list(network.deploy.outputs)
            for name, values in expected.items():
                assert_close(done.blob(name), values, case.prototxt)


def traced(graph, network):
    """A function of the inputs that gives each output and the gradients of their sum, at any batch size."""
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0).items()}

    def step(inputs):
        with tf.GradientTape() as tape:
            tape.watch([inputs["data"], weights])
            done = run_graph(graph, weights, {name: to_runtime(x) for name, x in inputs.items()})
            outputs = {name: done.blob(name) for name in graph.outputs}
        return outputs, tape.gradient(outputs, [inputs["data"], weights], unconnected_gradients="zero")

    signature = {name: tf.TensorSpec((None, *shape)) for name, shape in graph.inputs.items()}
    return tf.function(step, autograph=False).get_concrete_function(signature)


@each_case
def test_it_survives_saving_and_traces_for_any_batch_with_gpu_kernels(number, networks):
    case, network = CASES[number], Network.from_definition(networks[number].definition)
    assert network.definition == networks[number].definition
    function = traced(network.train, network)
    for operation in function.graph.get_operations():
        assert has_gpu_kernel(operation), operation.type

    doubled = {name: tf.constant(np.concatenate([values, values])) for name, values in case.inputs.items()}
    outputs, gradients = function(doubled)
    for name, values in outputs.items():
        shape = network.train.blobs[name].shape
        per_class = case.kind == "Accuracy"
        assert values.shape == (shape if per_class or not shape else (2 * shape[0], *shape[1:]))
    assert all(np.isfinite(each).all() for each in tf.nest.flatten([outputs, gradients]))
