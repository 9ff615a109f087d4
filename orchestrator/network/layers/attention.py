import functools
import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant, named
from orchestrator.network.layer import LAYERS, Call, ShapeError, Slot, with_bias
from orchestrator.network.layers.features import OverFeatures
from orchestrator.network.layers.inner_product import along_last_axis
from orchestrator.options import Count, Shape, shown
from orchestrator.tf import Tensor, tf

MOST_SCORES = 2**28
"""For one sample: a gigabyte. There is one for each head and pair of tokens."""


@LAYERS.register("Attention")
class Attention(OverFeatures):
    """Multi-head self-attention among an image's pixels, or among tokens, with its four projections."""

    num_heads: Count = Field(1, description="The count of heads, which share the features equally.")
    bias_term: bool = Field(True, description="Whether the projections add a learned bias.")
    weight_filler: Filler = Field(named("xavier"), description="How the projections' weights start.")
    bias_filler: Filler = Field(constant(0), description="How their biases start.")

    precision = "reduced"

    def _sizes(self, shape: Shape) -> tuple[int, int]:
        """The counts of tokens and of features."""
        features = shape[self.feature_axis(shape)]
        return math.prod(shape[1:]) // features, features

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        if len(shapes[0]) < 3:
            raise ShapeError(
                f"needs an image or tokens×features, but each sample of its input is {shown(shapes[0][1:])}",
                "put it before the first InnerProduct or Flatten, or cut the vector into tokens with a Reshape",
            )
        tokens, features = self._sizes(shapes[0])
        if features % self.num_heads:
            message = f"cannot split {features} features into {self.num_heads} heads"
            fix = f"choose a `num_heads` that divides {features}, or change `num_output` in the layer before"
            raise ShapeError(message, fix, "num_heads")
        if (scores := self.inner_values(shapes)) > MOST_SCORES:
            raise ShapeError(
                f"would compare {tokens:,} pixels or tokens with one another, which makes {scores:,} scores for each "
                f"sample, over the limit of {MOST_SCORES:,}",
                "shrink its input first, as with a Convolution whose `kernel_size` and `stride` are 16",
            )
        return [shapes[0]]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        """The rows of the queries, keys, values and output, stacked.

        As one weight and one bias, they take `lr_mult`, `decay_mult` and `param` as any other layer's do."""
        _, features = self._sizes(shapes[0])
        weight = Slot("weight", (4 * features, features), self.weight_filler)
        return [weight, Slot("bias", weight.shape[:1], self.bias_filler)] if self.bias_term else [weight]

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        tokens, features = self._sizes(shapes[0])
        return 4 * tokens * features**2 + 2 * tokens**2 * features

    def inner_values(self, shapes: Sequence[Shape]) -> int:
        """The scores."""
        return self.num_heads * self._sizes(shapes[0])[0] ** 2

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        tokens, features = self._sizes(call.shapes[0])
        matrices, *biases = (tf.split(stacked, 4) for stacked in call.weights)

        def attend(x: Tensor) -> Tensor:
            rows = tf.reshape(x, (-1, tokens, features))
            projected = [along_last_axis(rows, matrix) for matrix in matrices[:3]]
            # XLA's gradient of these products is slower than oneDNN's.
            mix = functools.partial(_mixed, self.num_heads) if call.training else call.compiled(_mixed, self.num_heads)
            mixed = mix(*projected, *(biases[0][:3] if biases else ()))
            return tf.reshape(along_last_axis(mixed, matrices[3], biases[0][3] if biases else None), (-1, *x.shape[1:]))

        return self.with_features_last(call, attend)


def _mixed(heads: int, *tensors: Tensor) -> Tensor:
    """The values, weighed by how well each key meets each query. Those three are N×tokens×features, before any bias."""
    projected, biases = tensors[:3], tensors[3:]
    _, tokens, features = projected[0].shape
    depth = features // heads
    biased = map(with_bias, projected, biases) if biases else projected
    queries, keys, values = (tf.transpose(tf.reshape(x, (-1, tokens, heads, depth)), (0, 2, 1, 3)) for x in biased)
    # Scaled before the product, which float16 could otherwise not hold.
    scores = tf.matmul(queries * depth**-0.5, keys, transpose_b=True)
    shares = tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32)), scores.dtype)
    return tf.reshape(tf.transpose(tf.matmul(shares, values), (0, 2, 1, 3)), (-1, tokens, features))
