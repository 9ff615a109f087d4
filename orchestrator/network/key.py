"""A network as it enters a stage's key."""

from typing import Any

from orchestrator.network.build import Network
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import Layer
from orchestrator.options import keyed

_LEARNING = "lr_mult decay_mult param"
_FILTERS = f"{_LEARNING} stride pad dilation group bias_term weight_filler bias_filler"
_FILLER = "type value min max mean std sparse variance_norm"
_ALWAYS = {
    "Accuracy": "top_k axis whole_sample",
    "ArgMax": "top_k out_max_val",
    "BatchNorm": f"{_LEARNING} moving_average_fraction eps",
    "Bias": f"{_LEARNING} axis num_axes filler",
    "Clip": "min max",
    "Concat": "axis",
    "ContrastiveLoss": "margin legacy_version",
    "Convolution": _FILTERS,
    "Crop": "axis offset",
    "Deconvolution": _FILTERS,
    "Dropout": "dropout_ratio",
    "ELU": "alpha",
    "Eltwise": "operation coeff",
    "EuclideanLoss": "normalization ignore_blank",
    "Exp": "scale shift base",
    "Flatten": "axis end_axis",
    "HingeLoss": "norm",
    "InnerProduct": f"{_LEARNING} bias_term weight_filler bias_filler axis transpose",
    "LRN": "local_size alpha beta k norm_region",
    "Log": "scale shift base",
    "MVN": "normalize_variance across_channels eps",
    "PReLU": f"{_LEARNING} filler channel_shared",
    "Pooling": "stride pad pool global_pooling round_mode ceil_mode",
    "Power": "scale shift power",
    "ReLU": "negative_slope",
    "Reduction": "operation axis coeff",
    "Rescale": "factor offset",
    "Reshape": "shape axis num_axes",
    "Scale": f"{_LEARNING} axis num_axes filler bias_term bias_filler",
    "SigmoidCrossEntropyLoss": "normalization label_smoothing",
    "Slice": "axis slice_point",
    "Softmax": "axis",
    "SoftmaxWithLoss": "axis normalization label_smoothing",
    "Swish": "beta",
    "Threshold": "threshold",
    "Tile": "tiles axis",
}
"""The options that release 1.0 hashed even at their default. A new option or layer does not go here."""


def network_in_key(network: Network) -> dict[str, Any]:
    meaning = {name: value for name, value in network.definition.items() if name != "blocks"}  # They only group layers.
    return meaning | {"layers": [[key, _layer(layer)] for key, layer in network.source.layers.items()]}


def _layer(layer: Layer) -> dict[str, Any]:
    settings = keyed(layer, always=["propagate_down", *_ALWAYS.get(layer.type, "").split()])
    fillers = {name: keyed(value, _FILLER.split()) for name, value in layer if isinstance(value, Filler)}
    source = {"plugin": layer.plugin.sha256} if layer.plugin else {}
    return {name: fillers.get(name, value) for name, value in settings.items()} | source
