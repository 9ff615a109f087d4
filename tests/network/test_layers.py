"""The contract of every layer: its shape rule, values and gradients are real Caffe's, or else a formula's."""

import numpy as np
import pytest

from orchestrator.network.build import Network
from orchestrator.network.executor import run_graph
from orchestrator.network.layer import LAYERS
from orchestrator.network.layout import to_runtime
from orchestrator.network.prototxt import CaffeNet
from orchestrator.network.prototxt.types import CAFFE_TYPES, RECURRENT_TYPES
from orchestrator.network.prototxt.writing import deploy_prototxt
from orchestrator.network.weights import initial_weights, load_pretrained
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.tasks.task import task_of
from orchestrator.tf import tf
from tests.network.cases import CASES as CAFFE_CASES
from tests.network.cases import OWN_CASES
from tests.network.formulas import FORMULAS
from tests.network.kernels import has_gpu_kernel
from tests.network.making import build
from tests.network.real_caffe import assert_close, forward, network_of, results, run_jobs, write_job

CASES = [*CAFFE_CASES, *OWN_CASES]


def each_of(cases):
    numbered = {f"{case.kind}-{number}": number for number, case in enumerate(CASES) if case in cases}
    return pytest.mark.parametrize("number", numbered.values(), ids=numbered)


each_case = each_of(CASES)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("layers")
    return [
        write_job(root / str(number), case.reference, case.blobs, train=case.train, backward=case.gradient)
        for number, case in enumerate(CAFFE_CASES)
    ]


@pytest.fixture(scope="module")
def networks(folders):
    built = []
    for folder, case in zip(folders, CAFFE_CASES, strict=True):
        (folder / "ours.prototxt").write_text(case.prototxt)
        built.append(network_of(folder / "ours.prototxt", case.inputs))
    for case in OWN_CASES:
        shapes = {name: values.shape[1:] for name, values in case.inputs.items()}
        built.append(build_caffe_net(CaffeNet("", case.layers, {}, {}, []), shapes, len(case.inputs["data"])))
    return built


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
        for folder, network, case in zip(folders, networks, CAFFE_CASES, strict=False)
        if network.deploy.nodes and case.exported
    ]
    run_jobs(caffe_home, [*folders, *exports])


def caffes_weights(folder, network):
    return load_pretrained(folder / "weights.caffemodel", network).weights if network.parameters else {}


def test_every_layer_has_a_case_and_is_described(networks):
    assert {node.layer.type for network in networks for node in network.train.nodes} == set(LAYERS)
    assert set(LAYERS) - CAFFE_TYPES == {case.kind for case in OWN_CASES} - set(RECURRENT_TYPES)
    for model in LAYERS.values():
        assert model.__doc__
        assert all(field.description for field in model.model_fields.values())


@each_of(CAFFE_CASES)
@pytest.mark.usefixtures("ran_in_caffe")
@pytest.mark.slow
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
        assert_close(tf.reshape(gradient, case.blobs[name].shape), gradients[name], name)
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
@pytest.mark.slow
def test_caffe_runs_the_deploy_prototxt_of_every_case(folders, networks):
    for folder, network, case in zip(folders, networks, CAFFE_CASES, strict=False):
        if network.deploy.nodes and case.exported:
            done = forward(network.deploy, caffes_weights(folder, network), case.inputs)
            expected = results(folder / "export", "output")
            assert sorted(expected) == list(network.deploy.outputs)
            for name, values in expected.items():
                assert_close(done.blob(name), values, case.prototxt)


def slopes(function, values):
    """By central differences."""
    steps = 1e-6 * np.eye(values.size).reshape(-1, *values.shape)
    return np.reshape([function(values + step) - function(values - step) for step in steps], values.shape) / 2e-6


@each_of(OWN_CASES)
@pytest.mark.slow
def test_values_and_gradients_are_the_formulas_also_under_xla(number, networks):
    case, network, random = CASES[number], networks[number], np.random.default_rng(2)
    given = {name: values.astype(float) for name, values in case.inputs.items()}
    given |= {name: random.normal(size=each.shape) for name, each in network.parameters.items()}

    def formula(changed):
        return FORMULAS[case.kind](*(given | changed).values(), **case.keys)

    seed = random.normal(size=formula({}).shape)
    tensors = {name: tf.constant(values, tf.float32) for name, values in given.items()}
    expected = {
        name: slopes(lambda values, name=name: (seed * formula({name: values})).sum(), given[name]) for name in given
    }
    assert network.train.blobs["out0"].shape == seed.shape

    def run(tensors):
        return forward(network.train, tensors, {name: tensors[name] for name in case.inputs}).blob("out0")

    for function in (run, tf.function(run, jit_compile=True, autograph=False)):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            output = function(tensors)
        assert_close(output, formula({}), within=1e-5)
        for name, gradient in tape.gradient(output, tensors, tf.constant(seed, tf.float32), "zero").items():
            assert_close(gradient, expected[name], name)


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
@pytest.mark.slow
def test_it_survives_saving_and_traces_for_any_batch_with_gpu_kernels(number, networks):
    case, network = CASES[number], Network.from_definition(networks[number].definition, task_of)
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
    assert all(np.isfinite(tf.convert_to_tensor(each)).all() for each in tf.nest.flatten([outputs, gradients]))


@each_case
def test_it_runs_in_mixed_precision(number, networks):
    case, network = CASES[number], networks[number]
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0).items()}
    # A Convolution before it would hand it reduced values; the labels never are.
    inputs = {name: to_runtime(tf.constant(values)) for name, values in case.inputs.items()}
    reduced = run_graph(network.train, weights, inputs | {"data": tf.cast(inputs["data"], "float16")}, None, "float16")
    exact = run_graph(network.train, weights, inputs)
    for name in network.train.outputs:
        assert_close(reduced.blob(name), exact.blob(name), name, within=0.01)


def in_onnx(function, inputs):
    tf2onnx, onnxruntime = pytest.importorskip("tf2onnx"), pytest.importorskip("onnxruntime")
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=17)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def in_litert(function, inputs):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter")
    model = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], tf.Module()).convert()
    return interpreter.Interpreter(model_content=model).get_signature_runner()(**inputs)


@pytest.mark.slow
@pytest.mark.parametrize("run_converted", [in_onnx, in_litert])
def test_every_layer_converts_for_export(run_converted, networks, monkeypatch):
    """All cases in one function, since each conversion takes seconds."""
    # Otherwise tf2onnx copies the whole graph before each of its passes, to go on without one that fails.
    monkeypatch.setenv("TF2ONNX_CATCH_ERRORS", "false")
    graphs = {number: network.deploy for number, network in enumerate(networks) if network.deploy.nodes}
    random = np.random.default_rng(0)
    weights = {
        number: {
            name: random.uniform(0.5, 1, each.shape).astype("f") for name, each in networks[number].parameters.items()
        }
        for number in graphs
    }
    inputs = {f"{name}_{number}": CASES[number].inputs[name] for number in graphs for name in graphs[number].inputs}

    def everything(*tensors):
        given, outputs = dict(zip(inputs, tensors, strict=True)), {}
        for number, graph in graphs.items():
            done = forward(graph, weights[number], {name: given[f"{name}_{number}"] for name in graph.inputs})
            outputs |= {f"{CASES[number].kind}_{number}_{name}".lower(): done.blob(name) for name in graph.outputs}
        return outputs

    signature = [tf.TensorSpec((None, *values.shape[1:]), name=name) for name, values in inputs.items()]
    converted = run_converted(tf.function(everything, input_signature=signature, autograph=False), inputs)
    for name, expected in everything(*inputs.values()).items():
        assert_close(converted[name], expected, name)


def gradient_of(network, weights, name, **inputs):
    weights = {key: tf.constant(values, tf.float32) for key, values in weights.items()}
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss = (
            run_graph(network.train, weights, {key: np.float32(values) for key, values in inputs.items()})
            .tallies["loss"]
            .value
        )
    return float(loss), tf.convert_to_tensor(tape.gradient(loss, weights[name])).numpy()


def test_embed_learns_only_the_vectors_of_its_indices_and_passes_over_others():
    """Caffe gives no gradient to compare, since it cannot be forced back to the indices."""
    network = build(
        "embed: {type: Embed, input_dim: 3, num_output: 1, bias_term: false}", shape=(1,), task="regress", label=(1,)
    )
    weights = {"embed/weight": [[1], [2], [3]]}
    _, gradient = gradient_of(network, weights, "embed/weight", data=[[2], [2], [0], [7]], label=[[0]] * 4)
    assert gradient.ravel().tolist() == [0.25, 0, 1.5]


def test_a_huber_loss_is_square_near_the_target_and_straight_beyond():
    layers = "fc: {type: Bias}\nloss: {type: EuclideanLoss, huber_delta: 2}"
    network = build(layers, shape=(2,), task="regress", label=(2,))
    loss, gradient = gradient_of(network, {"fc/bias": [0, 0]}, "fc/bias", data=[[1, -5]], label=[[0, 0]])
    assert (loss, gradient.tolist()) == (1 / 4 + (5 - 1), [0.5, -1])
