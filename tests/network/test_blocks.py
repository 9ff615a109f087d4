"""Blocks, their arguments and their repeats."""

import json
import math

import pytest
import yaml

from orchestrator.config.yaml_file import read_yaml
from orchestrator.errors import InputError
from orchestrator.network.build import Network
from orchestrator.network.key import network_in_key
from orchestrator.network.presets import PRESETS
from orchestrator.tasks.task import task_of
from tests.conftest import ROOT
from tests.network.making import build, problems_of, reads
from tests.support import run_here, write_project

PRESET_FILES = ROOT / "orchestrator" / "network" / "presets"
HEAD = "fc: {type: InnerProduct, num_output: classes}\n"
STEM = "stem: {type: Convolution, num_output: 4, kernel_size: 3, pad: 1}\n"
BLOCKS = yaml.safe_load("""
residual:
  args: {width: 4}
  layers:
    conv: {type: Convolution, num_output: $width, kernel_size: 3, pad: 1}
    relu: {type: ReLU}
    sum:  {type: Eltwise, input: [input, relu]}
unit:
  args: {width: null, kernel: 3, stride: 1, pad: $kernel // 2}
  layers:
    conv: {type: Convolution, num_output: $width, kernel_size: $kernel, stride: $stride, pad: $pad}
    relu: {type: ReLU}
inception:
  args: {width: 2}
  layers:
    small: {type: unit, width: $width, kernel: 1}
    large: {type: unit, input: input, width: 2 * $width + 1, kernel: 5, repeat: 2}
    both:  {type: Concat, input: [small, large, large_0]}
fuse:
  layers:
    both: {type: Concat}
    sum:  {type: Eltwise, input: [input_0, input_1]}
""")


def with_blocks(layers, blocks=BLOCKS, **keys):
    return build(layers, blocks=yaml.safe_load(blocks) if isinstance(blocks, str) else blocks, **keys)


def test_a_block_is_the_same_network_as_its_layers_written_out():
    repeat = """
stage_{0}_conv: {{type: Convolution, num_output: 4, kernel_size: 3, pad: 1}}
stage_{0}_relu: {{type: ReLU}}
stage_{0}_sum: {{type: Eltwise, input: [{1}, stage_{0}_relu]}}
"""
    by_hand = build(STEM + repeat.format(0, "stem") + repeat.format(1, "stage_0_sum") + HEAD)
    network = with_blocks(STEM + "stage: {type: residual, repeat: 2}\n" + HEAD)
    assert network_in_key(network) == network_in_key(by_hand)


def test_a_use_names_its_output_for_inputs_for_freeze_and_in_the_saved_model():
    layers = STEM + "stage: {type: Residual, repeat: 2}\nsum: {type: Eltwise, input: [stage, stage_0]}\n" + HEAD
    network = with_blocks(layers, freeze="stage")
    assert reads(network.train, "sum") == ["stage_1_sum", "stage_0_sum"]
    assert [name for name, each in network.parameters.items() if each.trained] == ["fc/weight", "fc/bias"]
    saved = Network.from_definition(json.loads(json.dumps(network.definition)), task_of)
    assert saved.deploy.blobs["stage"].maker == "stage_1_sum"


def test_blocks_nest_and_their_arguments_are_worked_out():
    network = with_blocks("mixed: {type: inception, width: 3}\n" + HEAD)
    assert reads(network.train, "mixed_large_0_conv") == ["data"]
    assert reads(network.train, "mixed_both") == ["mixed_small_relu", "mixed_large_1_relu", "mixed_large_0_relu"]
    assert network.train.shapes["mixed"] == (3 + 7 + 7, 8, 8)


@pytest.mark.parametrize(
    ("keys", "shapes"),
    [
        ("repeat: 3, width: {each: [2, 3, 4]}, stride: {each: [2, 1, 2]}", [(2, 4, 4), (3, 4, 4), (4, 2, 2)]),
        ("repeat: 3, width: {first: 2, rest: 5}, stride: {first: 2}", [(2, 4, 4), (5, 4, 4), (5, 4, 4)]),
        ("repeat: 1, width: {first: 2, rest: 5}", [(2, 8, 8)]),
        ("repeat: 0, width: 2", []),
    ],
)
def test_each_repeat_gets_its_own_value(keys, shapes):
    rows = with_blocks(f"stage: {{type: unit, {keys}}}\n" + HEAD).summary()
    assert [(row.name, row.shape) for row in rows if row.type == "ReLU"] == [
        (f"stage_{index}_relu", shape) for index, shape in enumerate(shapes)
    ]


@pytest.mark.parametrize(
    ("output", "use", "last"),
    [
        ("{type: residual}", "{type: outer}", "stage_output_sum"),
        ("{type: residual, repeat: 2}", "{type: outer, repeat: 2}", "stage_1_output_1_sum"),
        ("{type: TanH, repeat: 2}", "{type: outer}", "stage_output_1"),
    ],
)
def test_a_blocks_output_may_be_a_use_or_a_repeat(output, use, last):
    blocks = BLOCKS | yaml.safe_load(f"outer: {{layers: {{first: {{type: ReLU}}, output: {output}}}}}")
    network = with_blocks(STEM + f"stage: {use}\n" + HEAD, blocks)
    assert reads(network.train, "fc") == [last] == [network.deploy.blobs["stage"].maker]


def test_a_plain_layer_can_be_repeated():
    network = build("hidden: {type: InnerProduct, repeat: 2, num_output: {each: [9, 5]}}\n" + HEAD)
    assert [row[:3:2] for row in network.summary()[:2]] == [("hidden_0", (9,)), ("hidden_1", (5,))]
    assert network.deploy.blobs["hidden"].maker == "hidden_1"


def test_a_block_may_read_several_inputs():
    network = with_blocks(STEM + "relu: {type: ReLU}\njoin: {type: fuse, input: [relu, stem], repeat: 2}\n" + HEAD)
    assert reads(network.train, "join_0_both") == reads(network.train, "join_0_sum") == ["relu", "stem"]
    assert reads(network.train, "join_1_both") == ["join_0_sum", "stem"]


def test_a_block_reads_the_layer_before_it_in_each_phase():
    network = with_blocks(STEM + "noise: {type: Dropout, phase: train}\nstage: {type: residual}\n" + HEAD)
    for graph, source in ((network.train, "noise"), (network.test, "stem")):
        assert reads(graph, "stage_conv") == [source] == reads(graph, reads(graph, "stage_sum")[0])


def test_the_keys_of_every_layer_work_on_a_use():
    layers = STEM + "side: {type: residual, phase: train, loss_weight: 0.5, propagate_down: false, output: extra}\n"
    network = with_blocks(layers + "fc: {type: InnerProduct, input: stem, num_output: classes}")
    assert network.train.loss_weights == {"side_sum": 0.5, "loss": 1}
    assert not any(node.key.startswith("side") for node in network.test.nodes)
    assert network.train.blobs["extra"].maker == "side_sum"
    (gate,) = reads(network.train, "side_conv")
    assert network.source.layers[gate].propagate_down == (False,) and reads(network.train, gate) == ["stem"]


def test_repeats_share_a_parameter_by_its_name():
    blocks = "step: {layers: {fc: {type: InnerProduct, num_output: 3, param: [w, b]}}}"
    assert len(with_blocks("loop: {type: step, repeat: 4}", blocks, shape=(3,)).parameters) == 2


def test_one_layer_inside_a_block_can_be_changed():
    network = with_blocks("stage: {type: unit, width: 2, repeat: 2}\n" + HEAD + "stage_1_conv: {num_output: 7}")
    assert [network.train.shapes[name][0] for name in ("stage_0", "stage_1")] == [2, 7]


@pytest.mark.parametrize(
    ("use", "at", "said"),
    [
        ("{type: residul}", "type", "`residual`?"),
        ("{type: residual, widht: 3}", "widht", "`width`?"),
        ("{type: residual, repeats: 3}", "repeats", "`repeat`?"),
        ("{type: unit}", None, "needs `width`"),
        ("{type: residual, repeat: 1.5}", "repeat", "whole number"),
        ("{type: residual, repeat: true}", "repeat", "whole number"),
        ("{type: residual, repeat: 2, width: {each: [4]}}", "width", "1 value for 2 repeats"),
        ("{type: residual, width: {each: [4, 4]}}", "width", "`repeat: 2`"),
        ("{type: residual, repeat: 2, width: {each: 4}}", "width", "{each: [2, 1, 1]}"),
        ("{type: residual, remove: 1}", "remove", "true or false"),
    ],
)
def test_a_mistake_in_a_use(use, at, said):
    (problem,) = problems_of(with_blocks, f"{STEM}it: {use}\n{HEAD}")
    assert problem.key == ("network", "layers", "it", *[at] * bool(at))
    assert said in str(problem)


@pytest.mark.parametrize(
    ("blocks", "said"),
    [
        ("dropout: {layers: {a: {type: ReLU}}}", "named like the layer type Dropout"),
        *(
            (f"b: {{args: [{name}], layers: {{a: {{type: ReLU}}}}}}", "key of every layer")
            for name in ("name", "repeat")
        ),
        ("b: {args: {$w: 1}, layers: {a: {type: ReLU}}}", "with no $"),
        ("b: {args: {w: 1}}", "has no layers"),
        ("b: {layers: {input: {type: ReLU}}}", "what the block reads"),
        ("b: {layers: {output: {type: ReLU}, a: {type: ReLU}}}", "not the last"),
        ("b: {layers: {a: {type: c}}}\nc: {layers: {a: {type: b}}}", "b → c → b"),
        ("b: {args: {slope: 1}, layers: {a: {type: ReLU, negative_slope: $slop}}}", "`slope`?"),
        ("b: {args: {w: 1}, layers: {a: {type: ReLU, negative_slope: $w ** 2}}}", "cannot be worked out"),
        ("b: {args: {w: 1}, layers: {a: {type: ReLU, negative_slope: 'abs($w)'}}}", "cannot be worked out"),
        ("b: {args: {w: 0}, layers: {a: {type: ReLU, negative_slope: 1 / $w}}}", "divides by 0"),
        ("b: {args: {w: wide}, layers: {a: {type: ReLU, negative_slope: 2 * $w}}}", "needs a number"),
        ("b: {layers: {conv: {type: ReLU}, a: {type: ReLU, input: cnv}}}", "`conv`?"),
        ("b: {layers: {fc: {type: ReLU}}}", "there is a layer `it_fc` already"),
    ],
)
def test_a_mistake_in_a_definition(blocks, said):
    (problem,) = problems_of(with_blocks, "it: {type: b}\nit_fc: {type: InnerProduct, num_output: 3}", blocks)
    assert said in str(problem)


NESTED = """data: {train: train.txt}
network:
  blocks:
    inner:
      args: {width: 4}
      layers:
        conv: {type: Convolution, num_output: $width, kernel_size: 3, %s}
    outer:
      args: {width: 4}
      layers:
        part: {type: inner, width: $width}
  layers:
    stage:
      type: outer
      repeat: 5
      width: %s
    fc: {type: InnerProduct, num_output: classes}
"""


@pytest.mark.parametrize(
    ("keys", "width", "line", "said"),
    [
        ("strid: 1", 4, 13, "`stride`?"),
        ("pad: 1", 0, 16, "from 1 up"),
        ("pad: 0", 4, 13, "`stage_3_part_conv` shrinks"),
    ],
)
def test_a_mistake_inside_a_block_is_named_once_with_the_lines_that_define_and_use_it(
    tmp_path, keys, width, line, said
):
    job = write_project(tmp_path)
    job.write_text(NESTED % (keys, width))
    (problem,) = problems_of(run_here, job, dry_run=True)
    first, inner, outer, _ = str(problem).splitlines()
    assert first.startswith(f"{job}:7: ") and said in str(problem)
    assert "`inner`" in inner and inner.endswith(f"{job}:11")
    assert "`outer`" in outer and outer.endswith(f"{job}:{line}")


def chain(count, layers, args=""):
    blocks = {
        f"b{n}": yaml.safe_load(f"{{args: {{{args}}}, layers: {layers.replace('NEXT', f'b{n + 1}')}}}")
        for n in range(count)
    }
    return blocks | {f"b{count}": yaml.safe_load(f"{{args: {{{args}}}, layers: {{a: {{type: ReLU}}}}}}")}


@pytest.mark.parametrize(
    ("blocks", "said"),
    [
        (chain(1, "{a: {type: NEXT, repeat: 1000000000000}}"), "10,000 layers"),
        (chain(15, "{a: {type: NEXT, repeat: 100}}"), "10,000 layers"),
        (chain(19, "{a: {type: NEXT}, b: {type: NEXT}, c: {type: NEXT}}"), "10,000 layers"),
        (chain(25, "{a: {type: NEXT}}"), "over 20 deep"),
        (chain(19, "{a: {type: NEXT, x: [$x, $x, $x, $x]}}", "x: 1"), "10 MB"),
        (chain(19, "{a: {type: NEXT, x: $x * $x}}", "x: 3"), "too large"),
    ],
)
def test_an_expansion_past_a_limit_is_refused(blocks, said):
    with pytest.raises(InputError, match=said):
        with_blocks("it: {type: b0}\n" + HEAD, blocks)


def test_a_presets_arguments_and_blocks_can_be_changed():
    layers = (
        "layer2: {repeat: 1, width: 8, negative_slope: 0.1}\nlayer3_1: {remove: true}\nlayer1_0_relu1: {type: PReLU}"
    )
    blocks = "basic: {layers: {relu1: {type: TanH}, drop: {type: Dropout, after: relu1}}}"
    network = with_blocks(layers, blocks, preset="resnet20", shape=(3, 32, 32))
    found = network.source.layers
    assert network.train.shapes["layer2"] == (8, 16, 16) and found["layer2"].negative_slope == 0.1
    assert [key for key in found if key.endswith("sum")][3:] == ["layer2_0_sum", "layer3_0_sum", "layer3_2_sum"]
    assert reads(network.train, "layer3_2_sum") == ["layer3_2_bn2_scale", "layer3_0"]
    assert (found["layer1_0_relu1"].type, found["layer1_1_relu1"].type) == ("PReLU", "TanH")
    assert reads(network.train, "layer1_1_conv2") == ["layer1_1_drop"]


def test_the_networks_own_arguments_make_a_preset_wider_and_deeper():
    parameters = build(preset="resnet20", shape=(3, 32, 32), classes=10, args={"depth": 9}).parameters.values()
    assert sum(math.prod(each.shape) for each in parameters if each.trained) == 855_770  # ResNet-56
    assert build(preset="resnet20", args={"width": 4}).train.shapes["layer3"][0] == 16
    assert problems_of(build, preset="resnet20", args={"widht": 4})[0].fix == "did you mean `width`?"
    blocks = "b: {args: {k: $m}, layers: {fc: {type: InnerProduct, num_output: $k + $n}}}"
    assert with_blocks("it: {type: b}", blocks, args={"n": 2, "m": "3 * $n"}).summary()[0].shape == (8,)


@pytest.mark.parametrize("name", sorted(set(PRESETS) - {"tabular"}))
def test_a_presets_file_means_the_same_as_a_pipeline_file(name):
    file = PRESET_FILES / f"{name}.yaml"
    assert read_yaml(file).content == yaml.safe_load(file.read_bytes())


def test_a_name_may_end_in_a_number_that_is_worked_out():
    layers = "up: {type: ReLU, repeat: $n}\nfc: {type: InnerProduct, num_output: 3, input: up_($n - 2)}"
    assert reads(build(layers, args={"n": 5}).train, "fc") == ["up_3"]


def test_a_resnet_20_takes_30_lines():
    text = (PRESET_FILES / "resnet20.yaml").read_text(encoding="utf-8")
    lines = text[text.index("network:") : text.index("solver:")].strip().splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 120
