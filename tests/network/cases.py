"""The cases of the layers' contract, as Caffe writes them or, where it lacks them, as a pipeline file does.

A new layer needs at least one line here.
"""

from dataclasses import dataclass

import numpy as np
import yaml

from orchestrator.network.prototxt.types import RECURRENT_TYPES

IMAGE = (2, 4, 7, 6)
ROWS = (3, 5)


@dataclass(frozen=True)
class Values:
    shape: tuple
    kind: str = "normal"
    """Or `positive`, `wide`, `ties` (few distinct values, 0 among them), or `labels` from 0 below `classes`."""
    classes: int = 2

    def draw(self, random):
        if self.kind == "labels":
            return random.integers(0, self.classes, self.shape).astype(np.float32)
        values = random.standard_normal(self.shape, np.float32)
        kinds = {"normal": values, "positive": np.abs(values) + 0.5, "wide": 3 * values, "ties": np.round(values)}
        return kinds[self.kind]


def labels(shape, classes):
    return Values(shape, "labels", classes)


def drawn(inputs):
    specs = [each if isinstance(each, Values) else Values(each) for each in inputs or [IMAGE]]
    random = np.random.default_rng(1)
    return {
        name: spec.draw(random)
        for name, spec in zip(("data", "label", "third", "fourth", "fifth"), specs, strict=False)
    }


class OwnCase:
    """Of a layer, or a form of one, that Caffe lacks. It is held to its function in formulas.py."""

    def __init__(self, kind, settings="", *inputs):
        self.kind, self.inputs, self.keys = kind, drawn(inputs), yaml.safe_load(f"{{{settings}}}")
        self.layers = {"out0": {"type": kind, "input": list(self.inputs), **self.keys}}


class Case:
    def __init__(self, kind, settings="", *inputs, outputs=1, gradient=True, train=True, after="", in_caffe=None):
        """`in_caffe` is for a layer that came after Caffe 1.0: layers from `data` to `out0` that do the same."""
        self.kind, self.gradient, self.train = kind, gradient, train
        self.inputs = self.blobs = drawn(inputs)
        wiring = [f'bottom: "{name}"' for name in self.inputs] + [f'top: "out{index}"' for index in range(outputs)]
        header = [
            f'input: "{name}" input_shape {{ dim: {list(values.shape)} }}' for name, values in self.inputs.items()
        ]
        layer = f'layer {{ name: "it" type: "{kind}" {" ".join(wiring)} {settings} }}'
        header.append(f"force_backward: {str(gradient).lower()}")
        self.prototxt = "\n".join([*header, layer, after])
        self.reference = "\n".join([*header, in_caffe or layer, after])
        self.exported = not in_caffe and kind not in RECURRENT_TYPES
        if kind in RECURRENT_TYPES:  # Caffe's whole batch is one sample.
            self.inputs = {name: values[None] for name, values in self.blobs.items()}


def block(kind, section):
    return lambda settings, *inputs, **more: Case(kind, f"{section}_param {{ {settings} }}", *inputs, **more)


convolution, deconvolution = block("Convolution", "convolution"), block("Deconvolution", "convolution")
pooling, inner_product, lrn = block("Pooling", "pooling"), block("InnerProduct", "inner_product"), block("LRN", "lrn")
batch_norm, scale, bias = block("BatchNorm", "batch_norm"), block("Scale", "scale"), block("Bias", "bias")
eltwise, reshape, crop = block("Eltwise", "eltwise"), block("Reshape", "reshape"), block("Crop", "crop")
reduction, argmax, mvn = block("Reduction", "reduction"), block("ArgMax", "argmax"), block("MVN", "mvn")
softmax_loss, sigmoid_loss = block("SoftmaxWithLoss", "loss"), block("SigmoidCrossEntropyLoss", "loss")
accuracy, contrastive = block("Accuracy", "accuracy"), block("ContrastiveLoss", "contrastive_loss")
lstm, rnn = block("LSTM", "recurrent"), block("RNN", "recurrent")
STEPS, CONT, STATE = (4, 3, 5), labels((4, 3), 2), (1, 3, 2)
TIES, POSITIVE, PIXELS = Values(IMAGE, "ties"), Values(IMAGE, "positive"), labels((2, 1, 7, 6), 4)
THEN_NORM = 'layer { name: "norm" type: "BatchNorm" bottom: "out0" top: "out0" }'
THEN_SCALE = 'layer { name: "scale" type: "Scale" bottom: "out0" top: "out0" scale_param { bias_term: true } }'
AS_SWISH = """
layer { name: "a" type: "Power" bottom: "data" top: "a" power_param { scale: 1.5 } }
layer { name: "b" type: "Sigmoid" bottom: "a" top: "b" }
layer { name: "c" type: "Eltwise" bottom: "data" bottom: "b" top: "out0" eltwise_param { operation: PROD } }"""
AS_CLIP = """
layer { name: "a" type: "ReLU" bottom: "data" top: "a" }
layer { name: "b" type: "Power" bottom: "a" top: "b" power_param { scale: -1 shift: 0.5 } }
layer { name: "c" type: "ReLU" bottom: "b" top: "c" }
layer { name: "d" type: "Power" bottom: "c" top: "out0" power_param { scale: -1 shift: 0.5 } }"""

ALONG_TIME = """
layer { name: "cut" type: "Slice" bottom: "out0" top: "early" top: "last" slice_param { axis: 0 slice_point: 3 } }
layer { name: "twice" type: "Tile" bottom: "last" top: "twice" tile_param { axis: 0 tiles: 2 } }
layer { name: "join" type: "Concat" bottom: "twice" bottom: "early" top: "join" concat_param { axis: 0 } }
layer { name: "rows" type: "Reshape" bottom: "join" top: "rows" reshape_param { shape { dim: [3, -1] } } }"""

CASES = [
    Case("Swish", "swish_param { beta: 1.5 }", in_caffe=AS_SWISH),
    Case("Clip", "clip_param { min: 0 max: 0.5 }", in_caffe=AS_CLIP),
    convolution("num_output: 3 kernel_size: 3"),
    convolution("num_output: 3 kernel_size: 3 pad: 1 bias_term: false"),
    convolution("num_output: 3 kernel_size: 3 pad: 1 stride: 2"),
    convolution("num_output: 3 kernel_size: 2 pad: 1 stride: 3"),
    convolution("num_output: 3 kernel_size: 1 stride: 2"),
    convolution("num_output: 3 kernel_size: 1 pad: 2"),
    convolution("num_output: 3 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_h: 0 pad_w: 1"),
    convolution("num_output: 3 kernel_size: [3, 2] dilation: [2, 1] pad: [2, 0]"),
    convolution("num_output: 3 kernel_size: 3 dilation: 2 pad: 2"),
    convolution("num_output: 3 kernel_size: 3 dilation: 2 pad: 1 stride: 2"),
    convolution("num_output: 3 kernel_size: 3 dilation: 2 pad: 2 stride: 2", train=False, gradient=False),
    convolution("num_output: 6 kernel_size: 3 pad: 1 group: 2"),
    convolution("num_output: 4 kernel_size: 3 pad: 1 group: 4 stride: 2 engine: CAFFE"),
    convolution("num_output: 8 kernel_size: 3 pad: 1 group: 4"),
    convolution("num_output: 4 kernel_size: 3 pad: 2 group: 4 dilation: 2"),
    deconvolution("num_output: 3 kernel_size: 4 stride: 2 pad: 1"),
    deconvolution("num_output: 6 kernel_size: 2 stride: 3 group: 2 bias_term: false"),
    deconvolution("num_output: 3 kernel_size: [3, 2] stride: [1, 2] dilation: [2, 3] pad: [1, 0]"),
    *(
        pooling(f"pool: {pool} {window}")
        for pool in ("MAX", "AVE")
        for window in (
            "kernel_size: 2 stride: 2",
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 pad: 1",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 2 stride: 2 pad: 1",
            "kernel_size: 7 stride: 2",
            "kernel_h: 2 kernel_w: 4 stride_h: 1 stride_w: 3 pad_h: 0 pad_w: 2",
            "global_pooling: true",
        )
    ),
    pooling("kernel_size: 3 stride: 2", TIES),
    inner_product("num_output: 3"),
    inner_product("num_output: 3 transpose: true bias_term: false", ROWS),
    inner_product("num_output: 3 axis: 2"),
    inner_product("num_output: 3 axis: -1"),
    Case("ReLU", "", TIES),
    Case("ReLU", "relu_param { negative_slope: 0.1 }", TIES),
    Case("ReLU", "relu_param { negative_slope: -2 }", TIES),
    Case("ELU", "elu_param { alpha: 0.5 }", TIES),
    Case("PReLU", "", TIES),
    Case("PReLU", "", (2, 3, 4)),
    Case("PReLU", "prelu_param { channel_shared: true }", ROWS),
    *(Case(kind) for kind in ("Sigmoid", "TanH", "Exp")),
    Case("AbsVal", "", TIES),
    Case("BNLL"),
    Case("Threshold", "threshold_param { threshold: 1 }", TIES, gradient=False),
    Case("Power", "power_param { power: 2 scale: 0.5 shift: -1 }"),
    Case("Power", "power_param { scale: -3 }"),
    Case("Power", "power_param { power: -0.5 }", POSITIVE),
    Case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"),
    Case("Log", "log_param { base: 10 scale: 2 shift: 1 }", POSITIVE),
    lrn("local_size: 3 alpha: 2 k: 2"),
    lrn("beta: 0.5"),
    lrn("local_size: 3 k: 5 norm_region: WITHIN_CHANNEL"),
    batch_norm(""),
    batch_norm("moving_average_fraction: 0.5 eps: 0.1", ROWS),
    batch_norm("", (2, 3, 4)),
    batch_norm("use_global_stats: true"),
    batch_norm("", train=False),
    batch_norm("", after=THEN_SCALE),
    batch_norm("", after=THEN_SCALE, train=False),
    batch_norm("", ROWS, after=THEN_SCALE),
    convolution("num_output: 6 kernel_size: 3 group: 2", after=THEN_NORM + THEN_SCALE),
    convolution("num_output: 6 kernel_size: 3 group: 2", after=THEN_NORM + THEN_SCALE, train=False),
    convolution("num_output: 4 kernel_size: 3 group: 4 bias_term: false", after=THEN_NORM, train=False),
    scale("bias_term: true"),
    scale("axis: 2 num_axes: -1"),
    scale("num_axes: 0"),
    scale("axis: 0", IMAGE, (2, 4)),
    scale("axis: 0", IMAGE, IMAGE),
    bias(""),
    bias("num_axes: 3"),
    bias("axis: 0", IMAGE, (2,)),
    Case("Dropout", train=False),
    eltwise("", IMAGE, IMAGE),
    eltwise("coeff: [1, -2, 0.5]", IMAGE, IMAGE, IMAGE),
    eltwise("operation: PROD", IMAGE, IMAGE, IMAGE),
    eltwise("operation: MAX", TIES, TIES, TIES),
    Case("Concat", "", IMAGE, (2, 1, 7, 6)),
    Case("Concat", "concat_param { axis: -1 }", IMAGE, (2, 4, 7, 2)),
    Case("Concat", "concat_param { concat_dim: 0 }", ROWS, ROWS),
    Case("Slice", outputs=2),
    Case("Slice", "slice_param { axis: 2 slice_point: [1, 5] }", outputs=3),
    Case("Split", outputs=2),
    Case("Split", outputs=2, after='layer { name: "hush" type: "Silence" bottom: "out1" }'),
    Case("Flatten"),
    Case("Flatten", "flatten_param { axis: 2 }"),
    reshape("shape { dim: [0, 2, -1, 3] }"),
    reshape("shape { dim: [2, 12, -1] }"),
    reshape("shape { dim: [-1, 6] }"),
    reshape("shape { dim: [1, 1] } axis: -1 num_axes: 0", ROWS),
    Case("Tile", "tile_param { tiles: 2 }"),
    crop("offset: [1, 2]", IMAGE, (2, 1, 4, 3)),
    crop("axis: 1 offset: 1", IMAGE, (2, 2, 4, 3)),
    reduction("operation: ASUM coeff: 2"),
    reduction("operation: MEAN"),
    reduction("operation: MEAN axis: 2"),
    reduction("operation: SUMSQ axis: -1"),
    Case("Reduction", "loss_weight: 0.5 reduction_param { axis: 1 }"),
    argmax("top_k: 2", ROWS, gradient=False),
    argmax("top_k: 3 out_max_val: true", TIES, gradient=False),
    argmax("axis: 1", TIES, gradient=False),
    argmax("axis: 2 top_k: 2 out_max_val: true", gradient=False),
    mvn(""),
    mvn("across_channels: true", ROWS),
    mvn("normalize_variance: false across_channels: true"),
    Case("Softmax"),
    Case("Softmax", "", ROWS),
    Case("Softmax", "softmax_param { axis: 2 }"),
    softmax_loss("", ROWS, labels((3,), 5)),
    Case("SoftmaxWithLoss", "loss_weight: 0.3", (3, 5, 1, 1), labels((3, 1), 5)),
    *(softmax_loss(f"ignore_label: 1 normalization: {mode}", IMAGE, PIXELS) for mode in ("VALID", "FULL", "NONE")),
    softmax_loss("normalize: false", IMAGE, PIXELS),
    softmax_loss("ignore_label: 0", ROWS, labels((3,), 1)),
    softmax_loss("", (3, 5, 4), labels((3, 4), 5)),
    Case(
        "SoftmaxWithLoss",
        "softmax_param { axis: 2 } loss_param { normalization: BATCH_SIZE }",
        IMAGE,
        labels((2, 4, 6), 7),
    ),
    sigmoid_loss("", Values(ROWS, "ties"), labels(ROWS, 2)),
    sigmoid_loss("ignore_label: 2 normalization: VALID", IMAGE, labels((2, 168), 3)),
    Case("Embed", "embed_param { num_output: 3 input_dim: 4 }", labels(ROWS, 4), gradient=False),
    Case("Embed", "embed_param { num_output: 2 input_dim: 5 bias_term: false }", labels((2, 3, 4), 5), gradient=False),
    lstm("num_output: 2", STEPS, CONT, after=ALONG_TIME),
    lstm("num_output: 2 expose_hidden: true", (4, 3, 2, 3), CONT, (3, 2, 2, 3), STATE, STATE, outputs=3),
    rnn("num_output: 2", STEPS, CONT, (3, 4)),
    rnn("num_output: 2 expose_hidden: true", STEPS, CONT, STATE, outputs=2),
    Case("EuclideanLoss", "", IMAGE, IMAGE),
    Case("EuclideanLoss", "loss_weight: 2", IMAGE, (2, 168)),
    Case("HingeLoss", "", ROWS, labels((3,), 5)),
    Case("HingeLoss", "hinge_loss_param { norm: L2 }", ROWS, labels((3,), 5)),
    contrastive("margin: 3", (8, 3), (8, 3), labels((8,), 2)),
    contrastive("margin: 6 legacy_version: true", (8, 3), (8, 3), labels((8,), 2)),
    accuracy("", Values((40, 3), "ties"), labels((40,), 3), gradient=False, outputs=2),
    accuracy("top_k: 2 ignore_label: 1", TIES, PIXELS, gradient=False),
]

TOKENS, WIDE = (2, 5, 6), Values(IMAGE, "wide")
OWN_CASES = [
    OwnCase("Rescale", "factor: [1, 2, 3, 4], offset: [-1]"),
    OwnCase("GELU", "", WIDE),
    OwnCase("GELU", "approximate: true", WIDE),
    OwnCase("HardSwish", "", WIDE),
    *(OwnCase("LayerNorm", "", shape) for shape in (IMAGE, TOKENS, ROWS)),
    OwnCase("LayerNorm", "axis: 1, eps: 0.5, bias_term: false", TOKENS),
    OwnCase("LayerNorm", "axis: -1"),
    OwnCase("Tokens", "grid: [7, 9]"),
    OwnCase("Tokens", "grid: 2"),
    OwnCase("TokenPooling", "", TOKENS, TOKENS),
    OwnCase("TokenPooling", "pool: CLASS", TOKENS),
    OwnCase("TokenPooling", "pool: AVE", TOKENS),
    OwnCase("TokenGrid", "", (2, 7, 4), (2, 1, 2, 3)),
    OwnCase("SoftmaxDiceLoss", "", IMAGE, PIXELS),
    OwnCase("SoftmaxDiceLoss", "ignore_label: 1, dice_weight: 2", IMAGE, PIXELS),
    OwnCase("LSTM", "num_output: 2", (2, 2, 3, 2)),
    OwnCase("RNN", "num_output: 2, axis: 2, last_step: true", (2, 2, 3)),
    OwnCase("Attention"),
    OwnCase("Attention", "num_heads: 2"),
    OwnCase("Attention", "num_heads: 3, bias_term: false", TOKENS),
    OwnCase("Attention", "num_heads: 5, axis: 1", TOKENS),
    *(
        OwnCase("Upsample", f"mode: {mode}, {settings}", *inputs)
        for mode in ("nearest", "bilinear")
        for settings, *inputs in (
            ("",),
            ("scale: [1, 3]",),
            ("scale: 3", TOKENS),
            ("", IMAGE, (2, 1, 10, 17)),
            ("", IMAGE, (2, 1, 1, 4)),
        )
    ),
]
