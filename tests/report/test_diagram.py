"""The picture of a network."""

import itertools
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.report.diagram import network_svg
from orchestrator.report.diagram.boxes import panels_of
from orchestrator.report.diagram.placing import placed
from tests.network.making import build


def texts(network):
    return [each.text for each in ElementTree.fromstring(network_svg(network, "net")).findall(".//{*}text")]


def test_blocks_are_folded_and_each_form_of_one_is_drawn_once():
    whole, *blocks = panels_of(build(preset="resnet50", shape=(3, 64, 64)))
    assert [(box.name, box.kind) for box in whole.boxes if box.family == "block"] == [
        (f"layer{stage}", f"bottleneck × {depth}") for stage, depth in enumerate((3, 4, 6, 3), 1)
    ]
    assert [panel.note for panel in blocks] == ["as in layer1_0", "as in layer1_1"]
    wiring = {box.name: [blocks[1].boxes[at].name for at in box.sources] for box in blocks[1].boxes}
    assert wiring == {
        "input": [],
        "conv1": ["input"],
        "conv2": ["conv1"],
        "conv3": ["conv2"],
        "sum": ["conv3", "input"],
    }


def test_every_layer_outside_a_block_is_named_and_names_stay_text():
    odd = "<script>&\x07"
    layers = {odd: {"type": "Dropout", "before": "ip2"}, "right": {"type": "Accuracy", "phase": "test"}}
    network = build(layers, preset="lenet", shape=(1, 28, 28))
    assert {key.replace("\x07", "?") for key in network.source.layers} <= set(texts(network))


def test_a_relu_hangs_under_its_layer_only_if_nothing_else_reads_that():
    layers = """
    conv: {type: Convolution, num_output: 3, kernel_size: 1}
    relu: {type: ReLU}
    sum:  {type: Eltwise, input: [conv, relu]}
    tanh: {type: TanH}
    fc:   {type: InnerProduct, num_output: 3}
    """
    boxes = {box.name: box.strips for box in panels_of(build(layers))[0].boxes}
    assert (boxes["conv"], boxes["relu"], boxes["sum"]) == ([], [], [("tanh", "TanH")])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(20, 300), st.lists(st.integers(0, 99), max_size=3)), min_size=1, max_size=12))
def test_nothing_overlaps_and_every_line_runs_downwards(graph):
    sources = [sorted({each % index for each in read}) if index else [] for index, (_, read) in enumerate(graph)]
    boxes, lanes = placed([(width, 40) for width, _ in graph], sources)
    for one, other in itertools.combinations([*boxes, *lanes], 2):
        assert one.top != other.top or abs(one.x - other.x) > (one.width + other.width) / 2
    assert all(boxes[each].bottom < box.top for box, read in zip(boxes, sources, strict=True) for each in read)
