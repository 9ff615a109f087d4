"""The types of layer that mean here what they mean in Caffe."""

from orchestrator.network.layer import LAYERS

RECURRENT_TYPES = ("LSTM", "RNN")
CAFFE_TYPES = frozenset(
    (
        *("Convolution", "Deconvolution", "InnerProduct", "Embed", "BatchNorm", "Scale", "Bias", "PReLU"),
        *("Pooling", "LRN", "MVN", "Softmax", "ArgMax", "Accuracy", *RECURRENT_TYPES),
        *("ReLU", "ELU", "Sigmoid", "TanH", "AbsVal", "BNLL", "Threshold", "Power", "Exp", "Log", "Swish", "Clip"),
        *("Dropout", "Concat", "Slice", "Split", "Eltwise", "Flatten", "Reshape", "Crop", "Tile", "Reduction"),
        *("Silence", "SoftmaxWithLoss", "SigmoidCrossEntropyLoss", "EuclideanLoss", "HingeLoss", "ContrastiveLoss"),
    )
)
"""A list, and no attribute of the classes, so that no new layer or plugin can inherit the claim."""


def is_only_ours(kind: str) -> bool:
    """In a prototxt such a name comes from a fork of Caffe, whose layer may compute anything."""
    return kind in LAYERS.built_in and kind not in CAFFE_TYPES
