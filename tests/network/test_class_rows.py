"""A head that is carried over to other classes gives the classes that it knew the scores that it gave them."""

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

from orchestrator.labels import LabelMap, TableInput
from orchestrator.network.build import build_network
from orchestrator.network.class_rows import NEW, ClassChange
from orchestrator.network.layer import Loss
from orchestrator.network.options import NetworkOptions
from orchestrator.network.plugins import using_plugins
from orchestrator.network.weights import load_pretrained
from orchestrator.tasks.task import task_of
from tests.network.making import problems_of
from tests.network.real_caffe import forward

BEFORE = ("ant", "cat", "dog")
AFTER = [("ant", "bee", "cat", "dog"), ("dog", "ant", "cat"), ("ant", "bee", "dog"), ("dog", "cat")]
FC = "{type: InnerProduct, num_output: classes}"
CONV = "{type: Convolution, num_output: classes, kernel_size: 1}"
POOL = "{type: Pooling, pool: AVE, global_pooling: true}"
# Three channels and three hidden units, as many as the classes, which must not be taken for them.
HEADS = {
    "plain": f"hidden: {{type: InnerProduct, num_output: 3}}\nrelu: {{type: ReLU}}\nfc: {FC}",
    "transposed": "fc: {type: InnerProduct, num_output: classes, transpose: true, bias_term: false}",
    "convolution": f"conv: {CONV}\npool: {POOL}",
    "deconvolution": f"up: {{type: Deconvolution, num_output: classes, kernel_size: 2}}\npool: {POOL}",
    "normalised": f"fc: {FC}\nnorm: {{type: BatchNorm}}\nscale: {{type: Scale, bias_term: true}}",
    "spare outputs": "fc: {type: InnerProduct, num_output: 12}",
    "side head": f"""
side: {FC}
side_loss: {{type: SoftmaxWithLoss, loss_weight: 0.3}}
hidden: {{type: InnerProduct, num_output: 3, input: data}}
fc: {FC}
loss: {{type: SoftmaxWithLoss}}""",
}


def task_for(names, task="classify", shape=(), labels=None):
    shape = (len(names),) if task == "multilabel" else shape
    return task_of(LabelMap(task=task, labels=labels or names, names=names, shape=shape))


def network_for(layers, task):
    if layers == "tabular":
        table = TableInput("data", [[0.0, 0.5, 1.0]] * 2, [1.0, 1.0], [], rows=100)
        return build_network(NetworkOptions(preset=layers), {"data": (2,)}, task, 5, table)
    return build_network(NetworkOptions(layers=yaml.safe_load(layers)), {"data": (3, 2, 2)}, task, 5)


def saved(tmp_path, network):
    random = np.random.default_rng(0)
    weights = {name: random.normal(size=each.shape).astype("f") for name, each in network.parameters.items()}
    weights |= {name: np.abs(values) for name, values in weights.items() if name.endswith(("variance", "count"))}
    save_file(weights, tmp_path / "weights")
    return weights


def scores_of(network, weights):
    """What each loss of the test phase reads."""
    inputs = {name: np.random.default_rng(1).random((5, *shape)) for name, shape in network.test.inputs.items()}
    done = forward(network.test, weights, inputs)
    return [done.blob(node.inputs[0].name).numpy() for node in network.test.nodes if isinstance(node.layer, Loss)]


def carried_scores(tmp_path, layers, before, after):
    """The earlier and the new scores, for each loss, once those of the known classes are found equal."""
    old, new = network_for(layers, before), network_for(layers, after)
    weights = saved(tmp_path, old)
    found = load_pretrained(tmp_path / "weights", new, ClassChange(before, after, after.exclusive))
    assert not found.fresh
    pairs = list(zip(scores_of(old, weights), scores_of(new, found.weights), strict=True))
    for earlier, now in pairs:
        for name in set(before.labels.names) & set(after.labels.names):
            expected = earlier[:, before.labels.names.index(name)]
            np.testing.assert_allclose(now[:, after.labels.names.index(name)], expected, rtol=1e-4, atol=1e-4)
    return pairs


@pytest.mark.parametrize("names", AFTER, ids="-".join)
@pytest.mark.parametrize("layers", [*HEADS.values(), "tabular"], ids=[*HEADS, "tabular"])
def test_known_classes_keep_their_scores(tmp_path, layers, names):
    carried_scores(tmp_path, layers, task_for(BEFORE), task_for(names))


@pytest.mark.parametrize("head", ["plain", "convolution"])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_new_class_starts_at_the_mean_score_also_for_each_of_several_labels(tmp_path, head, shape):
    before, after = task_for(BEFORE, shape=shape), task_for(AFTER[0], shape=shape)
    ((earlier, now),) = carried_scores(tmp_path, HEADS[head], before, after)
    np.testing.assert_allclose(now[:, 1], earlier.mean(axis=1), atol=1e-5)


def test_under_a_sigmoid_a_new_class_starts_as_absent(tmp_path):
    before, after = task_for(BEFORE, "multilabel"), task_for(AFTER[0], "multilabel")
    ((_, now),) = carried_scores(tmp_path, HEADS["plain"], before, after)
    assert (now[:, 1] == -2).all()


@pytest.mark.parametrize("names", AFTER[:2], ids="-".join)
def test_an_earlier_layer_that_the_classes_size_goes_along(tmp_path, names):
    layers = f"coarse: {CONV}\nup: {{type: Deconvolution, num_output: classes, kernel_size: 2}}\npool: {POOL}"
    carried_scores(tmp_path, layers, task_for(BEFORE), task_for(names))


@pytest.mark.parametrize(
    ("layers", "shape"), [("fc: {type: InnerProduct, num_output: classes, bias_term: false}", ()), (f"fc: {FC}", (2,))]
)
def test_a_head_that_differs_in_more_than_its_classes_starts_afresh(tmp_path, layers, shape):
    before, after = task_for(BEFORE), task_for(AFTER[0], shape=shape)
    saved(tmp_path, network_for(f"fc: {FC}", before))
    found = load_pretrained(tmp_path / "weights", network_for(layers, after), ClassChange(before, after, True))
    assert (found.fresh, found.class_notes()) == (["fc"], [])


def test_an_input_that_grows_just_as_the_classes_do_is_not_taken_for_them(tmp_path):
    before, after, layers = task_for(BEFORE), task_for(AFTER[0]), f"conv: {CONV}\npool: {POOL}"
    saved(tmp_path, network_for(layers, before))
    wider = build_network(NetworkOptions(layers=yaml.safe_load(layers)), {"data": (4, 2, 2)}, after, 5)
    assert load_pretrained(tmp_path / "weights", wider, ClassChange(before, after, True)).fresh == ["conv"]


def test_another_layer_of_another_size_is_still_an_error(tmp_path):
    before, after = task_for(BEFORE), task_for(AFTER[0])
    saved(tmp_path, network_for(HEADS["plain"], before))
    wider = network_for(HEADS["plain"].replace("3", "9"), after)
    (problem,) = problems_of(load_pretrained, tmp_path / "weights", wider, ClassChange(before, after, True))
    assert "`hidden`" in problem.message


@pytest.mark.parametrize(
    ("before", "after", "sources"),
    [
        (
            task_for(("cat", "dog"), labels=("0", "1")),
            task_for(("cat", "cow", "dog"), labels=tuple("012")),
            [0, NEW, 1],
        ),
        (task_for(("1", "7")), task_for(("one", "four", "seven"), labels=tuple("147")), [0, NEW, 1]),
        (task_for(("cat", "dog"), labels=("0", "1")), task_for(("ant", "bee", "fly"), labels=tuple("012")), [NEW] * 3),
        (task_for(("crane", "crane")), task_for(("ant", "crane", "crane")), [NEW, 0, 1]),
    ],
)
def test_classes_are_matched_by_name_and_only_without_names_by_label(before, after, sources):
    assert ClassChange(before, after, True).sources == sources


def test_a_change_in_words():
    change = ClassChange(task_for(BEFORE), task_for(AFTER[2]), True)
    assert str(change) == "kept: ant, dog; new: bee; dropped: cat"


PLUGIN = """
from orchestrator import Layer
from orchestrator.network.fillers import constant
from orchestrator.network.layer import ParameterizedLayer, Slot, Width


class Dense(ParameterizedLayer):
    num_output: Width = 3

    def output_shapes(self, shapes):
        return [(shapes[0][0], self.num_output)]

    def slots(self, shapes):
        sizes = {"shift": (self.num_output,), "matrix": (shapes[0][1], self.num_output)}
        return [Slot(role, shape, constant(0)) for role, shape in sizes.items()]

    def forward(self, call):
        return call.inputs[0] @ call.weights[1] + call.weights[0]


class LastThree(Layer):
    def output_shapes(self, shapes):
        return [(shapes[0][0], 3)]

    def forward(self, call):
        return call.inputs[0][:, -3:]
"""


def test_a_plugins_head_is_carried_over_only_where_its_rows_can_be_told(tmp_path):
    before, after, hidden = task_for(BEFORE), task_for(AFTER[1]), "hidden: {type: InnerProduct, num_output: 8}\n"
    (tmp_path / "mine.py").write_text(PLUGIN)
    with using_plugins(tmp_path / "mine.py"):
        carried_scores(tmp_path, hidden + "fc: {type: Dense, num_output: classes}", before, after)
        network = network_for(hidden + "last: {type: LastThree}", after)
    assert load_pretrained(tmp_path / "weights", network, ClassChange(before, after, True)).fresh == ["hidden"]
