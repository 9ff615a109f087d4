import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import constant
from orchestrator.network.layer import LAYERS, Call, ParameterizedLayer, Slot, axis_of
from orchestrator.network.layers.scale import aligned
from orchestrator.network.layout import any_batch
from orchestrator.options import Number, Shape
from orchestrator.tf import Tensor, tf

# Caffe starts its sums at 0, which makes an untrained layer multiply by 316. This start means a variance of 1, and
# weighs nothing beside the first batch.
_PRIOR = 1e-12


@LAYERS.register("BatchNorm")
class BatchNorm(ParameterizedLayer):
    """Brings each channel to mean 0 and variance 1. As in Caffe it learns no factor: put a Scale after it."""

    use_global_stats: bool | None = Field(
        None, description="Use the stored statistics, not the batch's. Default: outside training."
    )
    moving_average_fraction: Number = Field(
        0.9,
        ge=0,
        le=1,
        description="How much of the stored statistics each batch keeps. A prototxt's default is 0.999.",
    )
    eps: Number = Field(1e-5, gt=0, description="Is added to the variance.")

    caffe_params = ("batch_norm_param",)

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        channels = (shapes[0][axis_of(1, shapes[0])],)
        return [
            Slot("mean", channels, constant(0), statistic=True),
            Slot("variance", channels, constant(_PRIOR), statistic=True),
            Slot("count", (1,), constant(_PRIOR), statistic=True),
        ]

    def is_slow_in_bfloat16(self, shapes: Sequence[Shape]) -> bool:
        """oneDNN's fast kernel takes sixteen channels at a time. With 8 or 24, its other takes ten times as long."""
        return not self.use_global_stats and shapes[0][1] % 16 != 0

    def uses_stored(self, training: bool) -> bool:
        return not training if self.use_global_stats is None else self.use_global_stats

    def stored_line(self, statistics: Sequence[Tensor], gain: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """The slope and offset of each channel. The stored mean and variance are sums, and `count` is their weight."""
        means, variances, count = statistics
        share = tf.where(count == 0, 0.0, 1 / tf.where(count == 0, 1.0, count))
        slope = gain * tf.math.rsqrt(variances * share + self.eps)
        return slope, shift - means * share * slope

    def forward(self, call: Call) -> Tensor:
        return self.normalise(call, tf.ones_like(call.weights[0]), tf.zeros_like(call.weights[0]))

    def normalise(self, call: Call, gain: Tensor, shift: Tensor) -> Tensor:
        """The layer and a Scale after it, as one operation."""
        x, shape = call.inputs[0], call.shapes[0]
        if self.uses_stored(call.training):
            line = self.stored_line(call.weights, gain, shift)
            slope, offset = (aligned(tf.cast(part, x.dtype), 1, len(shape)) for part in line)
            return x * slope + offset
        if len(shape) != 4:
            x = tf.transpose(tf.reshape(x, (-1, shape[1], 1, math.prod(shape[2:]))), (0, 2, 3, 1))
        # The variance that comes back is unbiased, as Caffe stores it.
        y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x, scale=gain, offset=shift, mean=[], variance=[], epsilon=self.eps, is_training=True
        )
        for stored, fresh in zip(call.weights, (mean, variance, 1.0), strict=True):
            call.updates.append(self.moving_average_fraction * stored + tf.stop_gradient(fresh))
        return y if len(shape) == 4 else tf.reshape(tf.transpose(y, (0, 3, 1, 2)), any_batch(shape))
