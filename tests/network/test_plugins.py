"""One's own layers: what they compute, what counts as their source, and how their mistakes are told."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit, softmax

from orchestrator.errors import InputError, Place, RunError
from orchestrator.network.executor import run_graph
from orchestrator.network.key import network_in_key
from orchestrator.network.layer import LAYERS
from orchestrator.network.parsing import parse_layers
from orchestrator.network.plugins import find_type, unknown_type_hint, using_plugins
from orchestrator.network.plugins.faults import explaining_plugins
from orchestrator.network.weights import initial_weights, load_pretrained
from orchestrator.randomness import Randomness
from orchestrator.tf import tf
from tests.network.making import build
from tests.network.plugins import FOCAL, MANUAL, from_manual, install, one_liner, write_plugin

HEAD = {"fc": {"type": "InnerProduct", "num_output": "classes"}}
IMAGES = np.random.default_rng(0).normal(size=(4, 8, 8, 3)).astype(np.float32)
LABELS = np.array([0, 2, 1, 2], np.float32)


def network_with(plugins, layer=None, *, is_loss=False, **keys):
    own = {"own": layer or {"type": "Mine"}}
    with using_plugins(plugins):
        return build(HEAD | own if is_loss else own | HEAD, **keys)


def forward(network, data=IMAGES, label=LABELS, *, phase="train", position=0, dtype="float32"):
    randomness = Randomness(1, position) if phase == "train" else None
    inputs = {"data": data, "label": label}
    return run_graph(getattr(network, phase), initial_weights(network, 0), inputs, randomness, dtype)


def refusal(function, *arguments, **keys):
    with pytest.raises(InputError) as raised:
        function(*arguments, **keys)
    return raised.value.problems[0]


def test_the_manuals_focal_loss_is_the_example_file():
    assert MANUAL[FOCAL.name] == FOCAL.read_text("utf-8")


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_the_focal_loss_is_its_formula_and_replaces_the_tasks_own(gamma):
    network = network_with(FOCAL, {"type": "FocalLoss", "gamma": gamma}, is_loss=True)
    done = forward(network)
    probabilities = softmax(done.blob("fc").numpy().astype(float), axis=1)
    p = probabilities[np.arange(4), LABELS.astype(int)]
    assert network.train.loss_weights == {"own": 1}
    assert [float(part) for part in done.tallies["own"]] == pytest.approx([-((1 - p) ** gamma * np.log(p)).sum(), 4])
    np.testing.assert_allclose(forward(network, phase="deploy").blob(network.output), probabilities, atol=1e-6)


def test_the_focal_loss_has_a_gradient_where_the_network_is_certain():
    network = network_with(FOCAL, {"type": "FocalLoss", "gamma": 0.5}, is_loss=True)
    data = tf.constant(IMAGES * 1000)
    with tf.GradientTape() as tape:
        tape.watch(data)
        loss = forward(network, data, forward(network, data).blob("fc").numpy().argmax(1).astype("f")).tallies["own"]
    assert np.isfinite(tape.gradient(loss.total, data)).all()


def test_a_tally_leaves_blank_targets_out(tmp_path):
    plugin = from_manual(tmp_path, "absolute_loss.py")
    network = network_with(plugin, {"type": "AbsoluteLoss"}, is_loss=True, task="regress", classes=0)
    done = forward(network, label=np.array([1, np.nan, -2, np.nan], np.float32))
    errors = np.abs(done.blob("fc").numpy()[::2, 0] - [1, -2])
    assert [float(part) for part in done.tallies["own"]] == pytest.approx([errors.sum(), 2])


@pytest.mark.parametrize(
    ("expression", "count"), [("tf.reduce_mean(x * x)", 4), ("tf.reshape(x * x, (tf.shape(x)[0], -1))", 12)]
)
def test_a_loss_may_be_its_batchs_mean_or_of_each_label(tmp_path, expression, count):
    plugin = write_plugin(tmp_path / "a.py", one_liner(expression, base="Loss"))
    done = forward(network_with(plugin, is_loss=True))
    expected = [count * np.mean(done.blob("fc") ** 2), count]
    assert [float(part) for part in done.tallies["own"]] == pytest.approx(expected)


def test_a_loss_for_another_task_is_refused():
    problem = refusal(network_with, FOCAL, {"type": "FocalLoss"}, is_loss=True, task="regress", classes=0)
    assert "no loss for `data.task: regress`" in problem.message


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_manuals_layers_are_their_formulas(tmp_path, dtype):
    plugin, x = from_manual(tmp_path, "my_layers.py"), IMAGES.transpose(0, 3, 1, 2)
    networks = {kind: network_with(plugin, {"type": kind}) for kind in ("Mish", "Gate", "SpaceToDepth")}
    weights = initial_weights(networks["Gate"], 0)
    gates = expit(np.maximum(x.mean((2, 3)) @ weights["own/squeeze"].T, 0) @ weights["own/excite"].T)
    expected = {
        "Mish": x * np.tanh(np.log1p(np.exp(x))),
        "Gate": x * gates[..., None, None],
        "SpaceToDepth": np.concatenate([x[..., row::2, column::2] for row in (0, 1) for column in (0, 1)], 1),
    }
    for kind, network in networks.items():
        np.testing.assert_allclose(forward(network, dtype=dtype).blob("own"), expected[kind], atol=1e-5)


def test_under_mixed_precision_a_layer_gets_float32_unless_it_asks(tmp_path):
    text = one_liner("x * 0 + x.dtype.size") + 'class Short(Mine):\n    precision = "input"\n'
    with using_plugins(write_plugin(tmp_path / "a.py", text)):
        layers = {"safe": {"type": "Mine"}, "short": {"type": "Short", "input": "fc"}}
        done = forward(build(HEAD | layers), dtype="bfloat16")
    assert (done.blob("safe")[0, 0], done.blob("short")[0, 0]) == (4, 2)


def test_random_numbers_follow_the_sample_and_differ_for_each_draw(tmp_path):
    plugin = write_plugin(tmp_path / "a.py", one_liner("call.uniform([3]) - call.uniform([3]) if call.training else x"))
    network, data = network_with(plugin, shape=(3,)), np.zeros((4, 3), np.float32)
    whole = forward(network, data).blob("own").numpy()
    assert len(np.unique(whole)) == whole.size
    np.testing.assert_array_equal(forward(network, data[2:], LABELS[2:], position=2).blob("own"), whole[2:])


def test_several_inputs_and_outputs_and_the_tasks_width(tmp_path):
    text = """
    from typing import Literal
    class Mine(Layer):
        num_output: int | Literal["classes"]
        takes, gives = (2, 2), (2, 2)
        def output_shapes(self, shapes):
            return [(shapes[0][0], self.num_output), shapes[1]]
        def forward(self, call):
            return call.inputs[0][:, : self.num_output], -call.inputs[1]
    """
    layer = {"type": "Mine", "num_output": "classes", "input": ["data", "data"], "output": ["cut", "minus"]}
    data = IMAGES[:, 0, :, 0]
    done = forward(network_with(write_plugin(tmp_path / "a.py", text), layer, shape=(8,)), data)
    np.testing.assert_array_equal(done.blob("cut"), data[:, :3])
    np.testing.assert_array_equal(done.blob("minus"), -data)


def test_saved_weights_return_to_their_slots_whatever_their_names_and_order(tmp_path):
    slots = (
        "    def slots(self, shapes): return [Slot(name, (2,), 'gaussian') for name in ('z', 'bias', 'a', 'weight')]\n"
    )
    network = network_with(write_plugin(tmp_path / "a.py", one_liner("x") + slots))
    save_file(weights := initial_weights(network, 0), tmp_path / "weights.safetensors")
    np.testing.assert_equal(load_pretrained(tmp_path / "weights.safetensors", network).weights, weights)


def test_a_receptive_field_is_stated_or_follows_the_change_of_size(tmp_path):
    stated = write_plugin(tmp_path / "a.py", one_liner("x") + "    def window(self, shapes): return 3, (1, 2)\n")
    plugins, expected = [stated, from_manual(tmp_path, "my_layers.py")], {"Mine": ((3, 3), (1, 2)), "Gate": None}
    expected |= {"SpaceToDepth": ((2, 2), (2, 2)), "Mish": ((1, 1), (1, 1))}
    layers = {kind: network_with(plugins, {"type": kind}).source.layers["own"] for kind in expected}
    assert {kind: layer.window([(4, 3, 8, 8)]) for kind, layer in layers.items()} == expected


def test_its_layers_are_known_only_within_and_only_to_this_thread():
    before = list(LAYERS)
    with using_plugins(str(FOCAL)), using_plugins(None), ThreadPoolExecutor() as pool:
        assert sorted([*before, "FocalLoss"]) == list(LAYERS)
        assert pool.submit(list, LAYERS).result() == before
    assert list(LAYERS) == before


def test_bases_and_private_classes_are_no_types_and_a_shared_class_is_no_clash(tmp_path):
    text = "class Base(Layer):\n    size: int = 1\n" + one_liner("x", base="Base") + one_liner("x", "_Inner")
    first = write_plugin(tmp_path / "a.py", text)
    second = write_plugin(tmp_path / "b.py", "from a import Mine\nclass Yours(Mine): pass\n")
    with using_plugins([second, first, first]):
        assert LAYERS.keys() - LAYERS.built_in.keys() == {"Mine", "Yours"}
        assert LAYERS["Mine"].plugin.name == "a.py"


# The source


def test_the_key_follows_the_source_of_the_plugins_in_use_and_nothing_else(tmp_path):
    first = write_plugin(tmp_path / "a.py", one_liner("x * 2"))
    key = network_in_key(network_with(first))
    moved = tmp_path / "elsewhere" / "my-layers.v2.py"
    moved.parent.mkdir()
    moved.write_bytes(first.read_bytes().replace(b"\n", b"\r\n"))
    assert network_in_key(network_with([FOCAL, moved])) == key
    assert network_in_key(network_with(FOCAL, {"type": "ReLU"})) == network_in_key(network_with(None, {"type": "ReLU"}))
    assert network_in_key(network_with(write_plugin(first, one_liner("x * 3")))) != key


@pytest.mark.parametrize(
    ("helper", "line"),
    [
        ("here/factors.py", "from factors import FACTOR"),
        ("here/factors.py", "from .factors import FACTOR"),
        ("here/lib/factors.py", "import lib.factors; FACTOR = lib.factors.FACTOR"),
        ("here/lib/factors/__init__.py", "from lib import factors; FACTOR = factors.FACTOR"),
        ("on_path/factors.py", "from factors import *"),
    ],
)
def test_an_edit_of_a_helper_takes_effect_and_changes_the_key(tmp_path, monkeypatch, helper, line):
    plugin = write_plugin(tmp_path / "here" / "a.py", f"{line}\n{one_liner('x * FACTOR')}")
    keys = []
    for factor in (2, 3):  # Of one size and one time, which is all that a .pyc goes by.
        os.utime(write_plugin(tmp_path / helper, f"FACTOR = {factor}"), (0, 0))
        monkeypatch.syspath_prepend(tmp_path / "on_path")
        network = network_with(plugin)
        np.testing.assert_array_equal(forward(network).blob("own"), factor * IMAGES.transpose(0, 3, 1, 2))
        keys.append(network_in_key(network))
    assert keys[0] != keys[1]
    assert not {"factors", "lib"} & sys.modules.keys() and not list(tmp_path.rglob("*.pyc"))


def test_libraries_are_not_its_source(tmp_path):
    (tmp_path / "numpy").mkdir()
    (tmp_path / "math.py").write_text("raise SystemExit")
    with using_plugins(write_plugin(tmp_path / "a.py", "import math, numpy.linalg\n" + one_liner("x"))):
        plugin = LAYERS["Mine"].plugin
    assert (list(plugin.sources), plugin.libraries) == (["a.py"], {"numpy", "orchestrator", "tensorflow"})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A good package, one with a syntax error, and one without its module."""
    write_plugin(tmp_path / "good" / "__init__.py", "")
    write_plugin(tmp_path / "good" / "factors.py", "FACTOR = 2")
    write_plugin(tmp_path / "good" / "layers.py", "from good.factors import FACTOR\n" + one_liner("x * FACTOR"))
    write_plugin(tmp_path / "broken.py", one_liner("x *", "Broken"))
    for package, entry in {"good": "good.layers:Mine", "broken": "broken", "gone": "gone.layers"}.items():
        install(tmp_path, package, entry)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_an_installed_package_needs_no_flag_and_its_source_is_in_the_key(site):
    network = network_with(None, {"type": "mine"})
    np.testing.assert_array_equal(forward(network).blob("own"), 2 * IMAGES.transpose(0, 3, 1, 2))
    write_plugin(site / "good" / "factors.py", "FACTOR = 3")
    assert network_in_key(network_with(None)) != network_in_key(network)
    assert find_type("Mine") is None


def test_a_broken_package_stops_only_what_uses_it(site):
    with using_plugins(None):
        assert find_type("Other") is None
        assert "gone.layers" in unknown_type_hint() and "plugins=" in unknown_type_hint()
        assert f"{site / 'broken.py'}:5" in str(refusal(find_type, "Broken"))
        assert "broken.py:5" in str(refusal(network_with, None, {"type": "Broken"}))


def test_a_named_file_comes_before_a_package_and_two_packages_may_not_clash(site):
    with using_plugins(write_plugin(site / "other.py", one_liner("x"))):
        assert LAYERS[find_type("Mine")].plugin.name == "other.py"
    install(site, "other", "other")
    with using_plugins(None):
        assert "also defined at" in refusal(find_type, "Mine").message


# Mistakes


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("x = 1\ndef f(:\n", 3, "SyntaxError"),
        ("\nimport no_such_module\n", 2, "No module named 'no_such_module'"),
        ("def f():\n    return 1 / 0\nf()\n", 3, "ZeroDivisionError"),
        ("import sys\nsys.exit(3)\n", 3, "SystemExit"),
        ("class Plain: pass\n", None, "defines no layer"),
        (one_liner("x", "Relu"), 2, "built-in layer `ReLU`"),
        (one_liner("x", "FocalLoss"), 2, "also defined at"),
        ("x = 1\nclass Mine(Layer):\n    def call(self, x): return x\n", 3, "has no `forward`"),
        (one_liner("x") + "    gamma = 2\n", 2, "gamma"),
        (one_liner("x") + "    name: int = 2\n", 2, "key `name`"),
        (one_liner("x") + "    window: int = 2\n", 2, "key `window`"),
        (one_liner("x") + "    repeat: int = 2\n", 2, "key `repeat`"),
        (one_liner("x") + "    takes = 2\n", 2, "`takes = 2`"),
        (one_liner("x") + "    other: 'Nowhere' = 2\n", 2, "Nowhere"),
        (one_liner("x", base="Loss") + "    activation = 'softmax'\n", 2, "activation"),
    ],
)
def test_a_mistake_in_the_file_is_shown_at_its_line(tmp_path, text, line, said):
    plugin = write_plugin(tmp_path / "a.py", text)
    for _ in range(2):  # A failed import leaves nothing behind that would pass for a whole one.
        problem = refusal(network_with, [FOCAL, plugin])
        assert problem.place == Place(plugin, line) and said in problem.message


def test_what_is_no_python_file_is_refused(tmp_path):
    assert "does not exist" in refusal(network_with, tmp_path / "a.py").message
    assert "not a Python file" in refusal(network_with, tmp_path).message
    assert "path of a Python file" in refusal(network_with, [LAYERS["ReLU"]]).message


@pytest.mark.parametrize(
    ("method", "body", "line", "said"),
    [
        ("output_shapes", "return [shapes[0][9]]", 7, "IndexError"),
        ("output_shapes", "raise ShapeError('is too small', 'grow')", 7, "`own` is too small"),
        ("output_shapes", "pass", 6, "NoneType"),
        ("output_shapes", "return [(4, 8 / 2)]", 6, "whole numbers"),
        ("output_shapes", "return [shapes[0][1:]]", 6, "begin with the batch"),
        ("output_shapes", "return shapes * 2", 6, "2 shapes"),
        ("slots", "return [Slot('w', (2,), 'xaver')]", 6, "xaver"),
        ("slots", "return [Slot('w', (2,), 0)] * 2", 6, "name of its own"),
        ("slots", "return [Slot('w', 2, 0)]", 6, "tuple"),
    ],
)
def test_a_mistake_in_a_shape_rule_names_the_layer_and_the_plugins_line(tmp_path, method, body, line, said):
    plugin = write_plugin(tmp_path / "a.py", one_liner("x") + f"    def {method}(self, shapes):\n        {body}\n")
    problem = refusal(network_with, plugin)
    assert f"{plugin}:{line}" in problem.message and said in problem.message and problem.key[-1] == "own"


@pytest.mark.parametrize(
    ("expression", "base", "line", "said"),
    [
        ("x * factor", "Layer", 5, "NameError"),
        ("tf.nn.relu(call)", "Layer", 5, "fails in `forward`"),
        ("x if tf.reduce_sum(x) > 0 else -x", "Layer", 5, "OperatorNotAllowedInGraphError"),
        ("x / x.shape[0]", "Layer", 5, "None"),
        ("x if call.training else x.nothing", "Layer", 5, "nothing"),
        ("x * call.uniform([1, 1, 1])", "Layer", 5, "if call.training"),
        ("None", "Layer", 3, "returns nothing"),
        ("x > 0", "Layer", 3, "tensor of bool"),
        ("x, x", "Layer", 3, "2 values for 1 output"),
        ("tf.transpose(x, (0, 3, 1, 2))", "Layer", 3, "returns N×3×8×8, but"),
        ("tf.reduce_mean(x, 0, keepdims=True)", "Layer", 3, "returns 1×8×8×3, but"),
        ("x + tf.random.normal(tf.shape(x), seed=1)", "Layer", 3, "random numbers"),
        ("tf.ensure_shape(tf.py_function(abs, [x], x.dtype), x.shape)", "Layer", 3, "calls Python"),
        ("x * tf.Variable(1.0)", "Layer", 5, "Variable"),
        ("'low'", "Loss", 3, "returns a str"),
        ("0.5", "Loss", 3, "returns a float"),
        ("Tally(x, 1)", "Loss", 3, "must be one number"),
        ("x[:, :1] - call.inputs[1]", "Loss", 3, "returns N×N losses"),
        ("tf.cast(tf.argmax(x, 1), tf.float32)", "Loss", 3, "no gradient"),
    ],
)
def test_a_mistake_in_forward_is_shown_at_its_line_on_the_first_pass(tmp_path, expression, base, line, said):
    plugin = write_plugin(tmp_path / "a.py", one_liner(expression, base=base))
    problem = refusal(forward, network_with(plugin, is_loss=base == "Loss"))
    assert str(problem.place) == f"{plugin}:{line}" and said in problem.message and problem.fix


@pytest.mark.parametrize(
    ("expression", "xla", "lines", "said"),
    [
        ("x + 0 * tf.reduce_sum(tf.gather(x, tf.shape(x)[0]))", False, [5], "not in [0, 4)"),
        # Whether XLA's message has the operation's own line depends on what the process has done before.
        ("tf.strings.to_number(tf.strings.as_string(x))", True, [3, 5], "AsString"),
        ("tf.image.adjust_hue(x, 0.1)", False, [3], "No gradient"),
        ("x[:, : tf.shape(x)[0]]", False, [3], "not compatible"),
    ],
)
def test_an_operation_that_fails_later_is_traced_to_the_plugin(tmp_path, expression, xla, lines, said):
    plugin = write_plugin(tmp_path / "a.py", one_liner(expression))
    network = network_with(plugin)

    @tf.function(input_signature=[tf.TensorSpec((None, 8, 8, 3))], jit_compile=xla, autograph=False)
    def step(data):
        loss = forward(network, data).tallies["loss"].total
        return loss, tf.gradients(loss, data, unconnected_gradients="zero")

    with pytest.raises(RunError) as raised, explaining_plugins():
        step(IMAGES)
    (problem,) = raised.value.problems
    assert str(problem.place) in [f"{plugin}:{line}" for line in lines] and said in problem.message


KEYS = """
from typing import Literal
from pydantic import Field, field_validator, model_validator
class Mine(Layer):
    size: int = Field(ge=1)
    width: int | Literal["classes"] = 1
    odd: int = 1
    @field_validator("odd")
    def _odd(value):
        if value % 2 == 0:
            raise ValueError("`odd` must be odd")
        return value
    @model_validator(mode="after")
    def _both(self):
        assert self.size != self.odd * 7, "seven times is too much"
        return self.size / (self.size - 5) and self
    def forward(self, call): pass
"""


@pytest.mark.parametrize(
    ("keys", "at", "said"),
    [
        ({}, "size", "`size` is missing"),
        ({"size": 0}, "size", "greater than or equal to 1"),
        ({"sise": 1}, "sise", "did you mean `size`"),
        ({"size": 1, "width": "wide"}, "width", "a valid integer or 'classes'"),
        ({"size": 1, "odd": 2}, "odd", "`odd` must be odd"),
        ({"size": 1, "phase": "tran"}, "phase", "did you mean `train`"),
        ({"size": 7}, "type", "seven times"),
        ({"size": 5}, "type", "a.py:16: ZeroDivisionError"),
    ],
)
def test_its_keys_are_checked_like_any_layers(tmp_path, keys, at, said):
    with using_plugins(write_plugin(tmp_path / "a.py", KEYS)):
        problem = refusal(parse_layers, {"own": {"type": "Mine", **keys}})
    assert problem.key == ("own", at) and said in str(problem)
