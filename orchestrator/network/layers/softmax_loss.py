import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, Tally
from orchestrator.network.losses import (
    NORMALIZATION_HELP,
    Normalization,
    check_class_labels,
    counting,
    divisor,
    nan_for_strays,
)
from orchestrator.options import Number, Shape, Whole
from orchestrator.tf import tf

_CAFFE_CEILING = -math.log(2.0**-126)
"""87.3365, from the smallest normal float32."""


@LAYERS.register("SoftmaxWithLoss")
class SoftmaxWithLoss(Loss):
    """The cross-entropy of scores and class labels, at every position."""

    axis: Whole = Field(1, description="The axis of the classes.")
    ignore_label: Whole | None = Field(None, description="Positions with this label do not count.")
    normalization: Normalization = Field("VALID", description=NORMALIZATION_HELP)
    label_smoothing: Number = Field(
        0, ge=0, lt=1, description="In training, the share of a label spread over all classes."
    )

    caffe_params = ("loss_param", "softmax_param")
    activation = "Softmax"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        check_class_labels(shapes, self.axis)
        return [()]

    def forward(self, call: Call) -> Tally:
        scores, labels = call.class_rows(self.axis)
        classes = scores.shape[1]
        counts = counting(labels, self.ignore_label)
        targets = tf.one_hot(labels, classes)
        strays = nan_for_strays(targets, counts)
        if call.training and self.label_smoothing:
            targets = targets * (1 - self.label_smoothing) + self.label_smoothing / classes
        losses = -tf.reduce_sum(targets * tf.nn.log_softmax(scores), 1)
        # Caffe's ceiling would hide divergence, so it holds only outside training, and only for finite losses.
        if not call.training:
            losses = tf.where(tf.math.is_finite(losses), tf.minimum(losses, _CAFFE_CEILING), losses)
        return Tally(tf.reduce_sum(counts * losses) + strays, divisor(self.normalization, call, counts, self.axis))
