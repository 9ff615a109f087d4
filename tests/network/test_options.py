"""The `network` section, as people write it."""

import pytest
import yaml

from orchestrator.config.validation import validate
from orchestrator.network.build import check_layers
from orchestrator.network.options import NetworkOptions
from orchestrator.options import Written
from tests.network.making import build


def mistakes(text):
    options, problems = validate(NetworkOptions, yaml.safe_load(text), ("network",))
    return problems or check_layers(options)


@pytest.mark.parametrize(
    ("layer", "key", "fix"),
    [
        ("{type: Convolutoin}", "type", "`Convolution`"),
        ("{type: Dense}", "type", "`InnerProduct`"),
        ("{type: Data}", "type", "`data` section"),
        ("{num_output: 3}", "type", "Convolution"),
        ("ReLU", "type", "{type: ReLU}"),
        ("{type: InnerProduct}", "num_output", "add it"),
        ("{type: InnerProduct, num_ouput: 3}", "num_ouput", "`num_output`"),
        ("{type: InnerProduct, num_output: 0}", "num_output", "from 1 up"),
        ("{type: InnerProduct, num_output: 3, weight_filler: xaver}", "weight_filler", "`xavier`"),
        ("{type: InnerProduct, num_output: 3, weight_filler: {sdt: 1}}", "weight_filler", "`std`"),
        ("{type: ReLU, bottom: data}", "bottom", "`input`"),
        ("{type: ReLU, relu_param: {}}", "relu_param", "directly"),
        ("{type: Convolution, num_output: 3}", "kernel_size", "kernel_size: 3"),
        ("{type: Convolution, num_output: 3, kernel_size: [1, 2, 3]}", "kernel_size", "[height, width]"),
        ("{type: Convolution, num_output: 3, kernel_size: 3, stride: 0}", "stride", "greater than or equal to 1"),
        ("{type: Pooling, kernel_size: 2, pool: AVG}", "pool", "`AVE`"),
        ("{type: Pooling, kernel_size: 2, pad: 2}", "pad", "less than"),
        ("{type: Dropout, dropout_ratio: 50}", "dropout_ratio", "less than 1"),
        ("{type: LRN, local_size: 4}", "local_size", "odd"),
    ],
)
def test_a_mistake_in_a_layer_is_reported_once_with_its_key_and_fix(layer, key, fix):
    (problem,) = mistakes(f"layers: {{first: {{type: ReLU}}, it: {layer}}}")
    assert problem.key[:4] == ("network", "layers", "it", key)
    assert fix in problem.fix


@pytest.mark.parametrize(
    ("section", "fix"),
    [
        ("{}", "`preset`"),
        ("{preset: lenett}", "`lenet`"),
        ("{layers: [{type: ReLU}]}", "no dash"),
        ("{preset: lenet, layers: {conv11: {num_output: 3}}}", "`conv1`"),
        ("{layers: {fire2/squeeze1x1: {type: ReLU}, fire2/squeeze: {num_output: 1}}}", "`fire2/squeeze1x1`?"),
        ("{preset: lenet, layers: {conv1: {num_outputs: 3}}}", "`num_output`"),
        ("{preset: lenet, weights: gone.caffemodel}", "correct the path"),
    ],
)
def test_a_mistake_in_the_section(section, fix):
    assert fix in mistakes(section)[0].fix


def test_no_mistake_in_one_layer_hides_anothers():
    layers = "conv11: {num_output: 3}, relu1: {slope: 2}, x: ReLU, y: {type: ReLU, after: ip1, phase: 3}"
    assert [each.key[2] for each in mistakes(f"{{preset: lenet, layers: {{{layers}}}}}")] == [
        "x",
        "conv11",
        "y",
        "relu1",
    ]


def test_spellings_of_one_layer_agree():
    def shapes(keys):
        return build(f"conv: {{num_output: 2, {keys}}}\nfc: {{type: InnerProduct, num_output: 3}}").summary()

    assert shapes("type: convolution, kernel_size: [3, 1], pad: [1, 0], stride: 2") == shapes(
        "type: Convolution, kernel_h: 3, kernel_w: 1, pad_h: 1, stride: [2]"
    )


def test_the_files_keys_are_laid_over_a_presets_layers():
    changes = "conv1: {num_output: 64}\nrelu1: {type: PReLU}\nprob: {type: Softmax}"
    network = build(changes, preset="lenet", shape=(1, 28, 28))
    assert network.parameters["conv1/weight"].shape == (64, 1, 5, 5)
    assert [node.key for node in network.deploy.nodes][-3:] == ["relu1", "ip2", "prob"]
    assert "relu1/slope" in network.parameters


@pytest.mark.parametrize(
    "section",
    [
        "{preset: lenet, layers: {conv1: {num_output: 64}}, weights: 'hf://timm/resnet18.a1_in1k', freeze: conv1}",
        "{layers: {a: {type: Convolution, num_output: classes, kernel_size: [3, 1], weight_filler: {type: msra}}}}",
    ],
)
def test_it_is_written_out_as_it_was_given(section):
    written = yaml.safe_load(section)
    assert NetworkOptions.model_validate(written).model_dump(mode="json", exclude_defaults=True) == written


def test_weights_are_a_path_beside_the_file_or_else_a_name(tmp_path):
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier" / "weights.safetensors").touch()
    (tmp_path / "mytask").mkdir()
    given = [Written.within(tmp_path, name) for name in ("earlier", "mytask")]
    assert NetworkOptions(preset="mlp", weights=given).weights == (tmp_path / "earlier", "mytask")
