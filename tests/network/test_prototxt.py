"""A prototxt as layer mappings, and its mistakes by line."""

import pytest

from orchestrator.formats.caffe_schema import NetState
from orchestrator.network.build import network_defaults
from orchestrator.network.options import NetworkOptions
from orchestrator.network.prototxt import read_net, read_prototxt, select, translate
from tests.network.making import build, problems_of

DATA = """layer { name: "feed" type: "Data" top: "image" top: "class" data_param { batch_size: 4 }
  transform_param { crop_size: 8 scale: 0.1 mirror: true mean_value: [1, 2, 3] } }
"""
BODY = """layer { name: "a/3x3" type: "Convolution" bottom: "image" top: "a/3x3" param { lr_mult: 0.1 }
  convolution_param { num_output: 4 kernel_size: 3 stride: 1 engine: CUDNN } }
layer { name: "relu" type: "ReLU" bottom: "a/3x3" top: "a/3x3" }
layer { name: "fc" type: "InnerProduct" bottom: "a/3x3" top: "fc"
  inner_product_param { num_output: 3 weight_filler { type: "gaussian" std: 0.01 } } }
"""
LOSS = 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "class" top: "loss" }\n'
NET = DATA + BODY + LOSS


@pytest.fixture
def saved(tmp_path):
    def save(text, name="net.prototxt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def test_layers_are_short_but_say_caffes_defaults(saved):
    assert read_prototxt(saved(NET)).layers == {
        "a_3x3": {
            "type": "Convolution",
            "name": "a/3x3",
            "num_output": 4,
            "kernel_size": 3,
            "weight_filler": "constant",
            "lr_mult": [0.1, 1],
        },
        "relu": {"type": "ReLU", "output": "a/3x3"},
        "fc": {"type": "InnerProduct", "num_output": 3, "weight_filler": {"type": "gaussian", "std": 0.01}},
        "loss": {"type": "SoftmaxWithLoss"},
    }


def test_in_place_layers_can_be_given_outputs_of_their_own(saved):
    layers = select(read_net(saved(NET)), "train")
    assert translate(layers, layers, keep_in_place=False).layers["relu"] == {"type": "ReLU"}


def test_it_brings_its_transform_and_batch_size_with_the_mean_as_rgb(saved):
    assert network_defaults(NetworkOptions(prototxt=saved(NET))) == {
        "convert": {},
        "mean": {"values": [3, 2, 1]},
        "transform": {"scale": 0.1, "crop_size": 8, "mirror": True},
        "solver": {"batch_size": 4},
    }


def test_a_pipeline_changes_its_layers_and_is_told_of_zero_weights(saved):
    network = build("a_3x3: {num_output: 6}", prototxt=saved(NET))
    assert network.parameters["a/3x3/weight"].shape == (6, 3, 3, 3)
    assert "`a_3x3` all start at one value" in network.notes[0]


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r"), "utf-16"),
        (lambda text: "# 这是一个用来分类图片的网络 { layer\n" + text.replace('"', "'"), "gbk"),
        (lambda text: text.replace(" {", ": <").replace("}", ">;").replace(" ", "\t"), "utf-8"),
    ],
)
def test_it_reads_the_same_however_it_was_saved(saved, change, encoding):
    net, clean = read_prototxt(saved(change(NET), "other.prototxt", encoding)), read_prototxt(saved(NET))
    assert net.layers == clean.layers
    assert net.places["fc", "num_output"].line - net.places["a_3x3",].line == 4


@pytest.mark.parametrize("name", ["a_3x3", "a/3x3"])
def test_a_layer_is_changed_by_its_key_or_its_name(saved, name):
    assert build({name: {"num_output": 7}}, prototxt=saved(NET)).summary()[0].shape == (7, 6, 6)


def test_old_and_new_layers_mix_in_the_order_of_the_file(saved):
    old = 'layers { name: "relu" type: RELU'
    feed = (
        'layers { name: "feed" type: DATA top: "image" top: "class" data_param { crop_size: 8 mean_file: "gone" } }\n'
    )
    net = read_prototxt(saved(feed + BODY.replace('layer { name: "relu" type: "ReLU"', old) + LOSS))
    assert list(net.layers.items()) == list(read_prototxt(saved(NET)).layers.items())
    assert (net.defaults()["transform"]["crop_size"], net.defaults()["mean"]) == (8, {"kind": "image"})


@pytest.mark.parametrize(
    ("rule", "state", "used"),
    [
        ("include { phase: TRAIN }", {}, False),
        ("include { phase: TRAIN } include { phase: TEST }", {}, True),
        ("exclude { phase: TEST }", {}, False),
        ('include { stage: "a" stage: "b" }', {"stage": ["a"]}, False),
        ('include { stage: "a" not_stage: "b" }', {"stage": ["a"]}, True),
        ("include { min_level: 1 max_level: 2 }", {"level": 2}, True),
        ("include { min_level: 1 max_level: 2 }", {"level": 3}, False),
    ],
)
def test_rules_choose_the_layers(saved, rule, state, used):
    net = read_net(saved(NET.replace('type: "ReLU"', f'type: "ReLU" {rule}')))
    assert ("relu" in [each.message.name for each in select(net, "test", NetState(**state)).layers]) == used


def test_two_files_become_one_network_whose_layers_share_weights_by_name(saved):
    norm = (
        'layer {{ name: "bn" type: "BatchNorm" bottom: "fc" top: "fc" batch_norm_param {{ use_global_stats: {} }} }}\n'
    )
    train = saved(DATA + BODY + norm.format("false") + LOSS)
    test = saved(DATA + BODY.replace("param { lr_mult: 0.1 }", "") + norm.format("true") + LOSS, "test.prototxt")
    layers = translate(select(read_net(train), "train"), select(read_net(test), "test")).layers
    assert {key: layer["phase"] for key, layer in layers.items() if "phase" in layer} == {
        "bn": "train",
        "bn_test": "test",
    }
    assert layers["bn"]["moving_average_fraction"] == 0.999
    network = build(layers)
    assert network.train.parameters == network.test.parameters


@pytest.mark.parametrize("rounding", ["round_mode: FLOOR", "ceil_mode: false"])
def test_later_spellings_round_pooling_down(saved, rounding):
    pool = f'type: "Pooling" pooling_param {{ kernel_size: 3 stride: 2 {rounding} }}'
    assert build(prototxt=saved(NET.replace('type: "ReLU"', pool))).train.shapes["relu"] == (4, 2, 2)


def test_a_block_that_caffe_ignores_is_named(saved):
    net = read_prototxt(saved(NET.replace('type: "ReLU"', 'type: "ReLU" dropout_param { dropout_ratio: 0.1 }')))
    assert "net.prototxt:5: `dropout_param` has no effect" in net.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("kernel_size: 3", "kernel_sise: 3", 4, "did you mean `kernel_size`?"),
        ("kernel_size: 3", "kernel_size: three", 4, "not valid prototxt"),
        ('"ReLU"', '"ReLU" type: "ReLU"', 5, "keep one of them"),
        ('"ReLU"', '"ReLU" relu_param { } relu_param { }', 5, "keep one of them"),
        ('"ReLU"', '"ReLU" include { phase: test }', 5, "in capitals"),
        ("kernel_size: 3", "kernel_size: 3 kernel_size: x", 4, "write `name: value`"),
        ("kernel_size: 3", "kernel_size: 30", 3, "shrinks"),
        ("stride: 1", "stride: 0", 4, "`stride` cannot be"),
        ('"ReLU"', '"PriorBox" prior_box_param { flip: true }', 5, "`PriorBox` is not a known type"),
        ('"ReLU"', '"LSTMUnit"', 5, "not supported"),
        ('"ReLU"', '"LSTM"', 5, "lacks `cont`"),
        ('"ReLU"', r'"D:\Users"', 5, "with / between"),
        ('"ReLU"', "“ReLU”", 5, "straight quotes"),
        ('"ReLU"', '"ReLU" include { phase: TEST } exclude { phase: TEST }', 5, "both `include` and `exclude`"),
        ('bottom: "fc"', 'bottom: "fcc"', 8, "did you mean `fc`?"),
        ("num_output: 3", "num_output: 2", 7, "there are 3 classes"),
        ('top: "loss" }', 'top: "loss"', 8, "each brace closed"),
    ],
)
def test_a_mistake_is_shown_at_its_line(saved, old, new, line, said):
    path = saved(NET.replace(old, new))
    (problem,) = problems_of(build, prototxt=path)
    assert str(problem).startswith(f"{path}:{line}: ")
    assert said in str(problem)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('net: "net.prototxt" base_lr: 0.1', "not the solver's"),
        ("a { " * 5000, "nested too deep"),
        ("#" * 4_000_001, "limit is 4 MB"),
        ('input: "image" input_dim: 1\n' + BODY, "incomplete"),
    ],
    ids=["solver", "deep", "large", "header"],
)
def test_a_file_that_is_no_net_is_refused(saved, text, said):
    assert said in str(problems_of(read_prototxt, saved(text))[0])
