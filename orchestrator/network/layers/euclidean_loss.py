from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, Tally
from orchestrator.network.losses import NORMALIZATION_HELP, Normalization, check_same_size, divisor
from orchestrator.options import Number, Shape
from orchestrator.tf import tf


@LAYERS.register("EuclideanLoss")
class EuclideanLoss(Loss):
    """Half the sum of squared differences."""

    normalization: Normalization = Field("BATCH_SIZE", description=NORMALIZATION_HELP)
    ignore_blank: bool = Field(False, description="Targets that are NaN do not count. Always on under `task: regress`.")
    huber_delta: Number = Field(
        0, ge=0, description="Above 0, a difference beyond this counts by its size, not its square (smooth L1)."
    )

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        check_same_size(*shapes)
        return [()]

    def forward(self, call: Call) -> Tally:
        values, targets = call.paired()
        counts = tf.ones_like(targets)
        if self.ignore_blank:
            blank = tf.math.is_nan(targets)
            targets, counts = tf.where(blank, 0.0, targets), tf.where(blank, 0.0, counts)
        if self.huber_delta:
            sizes = tf.abs(values - targets)
            near = tf.minimum(sizes, self.huber_delta)
            total = tf.reduce_sum(counts * (tf.square(near) / (2 * self.huber_delta) + sizes - near))
        else:
            total = tf.reduce_sum(counts * tf.square(values - targets)) / 2
        return Tally(total, divisor(self.normalization, call, counts))
