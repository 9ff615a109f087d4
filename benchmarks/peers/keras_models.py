"""The backbones that Keras fine-tunes beside us, from an image to its scores."""

from typing import Any

import keras
from keras import layers

from benchmarks.workloads import CLASSES


def normalised(x: Any, outputs: int, kernel: int, stride: int) -> Any:
    return layers.BatchNormalization()(layers.Conv2D(outputs, kernel, stride, "same", use_bias=False)(x))


def resnet18(x: Any) -> Any:
    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(normalised(x, 64, 7, 2)))
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // x.shape[-1]
        body = normalised(layers.ReLU()(normalised(x, width, 3, stride)), width, 3, 1)
        x = layers.ReLU()(body + (normalised(x, width, 1, stride) if stride > 1 else x))
    return layers.Dense(CLASSES)(layers.GlobalAveragePooling2D()(x))


class Learned(layers.Layer):
    """Applies a weight of this shape to its input."""

    def __init__(self, apply: Any, *shape: int) -> None:
        super().__init__()
        self.apply, self.weight = apply, self.add_weight(shape, "ones")

    def call(self, x: Any) -> Any:
        return self.apply(x, self.weight)


def dinov2_small(x: Any) -> Any:
    """Its patches go through a dense layer: a convolution's gradient would take half of the step."""
    side, width = x.shape[1] // 14, 384
    patches = layers.Permute((1, 3, 2, 4))(layers.Reshape((side, 14, side, 14 * 3))(x))
    x = layers.Dense(width)(layers.Reshape((side * side, -1))(patches))
    x = Learned(keras.ops.add, side * side + 1, width)(layers.ZeroPadding1D((1, 0))(x))
    for _ in range(12):
        normal = layers.LayerNormalization()(x)
        x = x + Learned(keras.ops.multiply, width)(layers.MultiHeadAttention(6, 64)(normal, normal))
        wide = layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x))
        x = x + Learned(keras.ops.multiply, width)(layers.Dense(width)(wide))
    x = layers.LayerNormalization()(x)
    return layers.Dense(CLASSES)(layers.Concatenate()([x[:, 0], keras.ops.mean(x[:, 1:], 1)]))


MODELS = {"resnet18": resnet18, "dinov2_small": dinov2_small}
