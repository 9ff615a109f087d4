import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, Tally
from orchestrator.network.losses import check_class_labels, counting, nan_for_strays
from orchestrator.options import Number, Shape, Whole
from orchestrator.tf import tf


@LAYERS.register("SoftmaxDiceLoss")
class SoftmaxDiceLoss(Loss):
    """The cross-entropy of each pixel, and the Dice loss of each class in a mask, so that small classes count."""

    ignore_label: Whole | None = Field(None, description="Pixels with this label do not count.")
    dice_weight: Number = Field(1, ge=0, description="Of the Dice loss, beside 1 for the cross-entropy.")
    label_smoothing: Number = Field(
        0, ge=0, lt=1, description="In training, the share of a label that the cross-entropy spreads over all classes."
    )

    activation = "Softmax"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        check_class_labels(shapes, 1)
        return [()]

    def forward(self, call: Call) -> Tally:
        """Each sample has its own loss, so a batch can be cut in any way. One that is all ignored does not count."""
        scores, labels = call.class_rows()
        classes, pixels = call.shapes[0][1], math.prod(call.shapes[0][2:])
        counts = counting(labels, self.ignore_label)
        members = tf.one_hot(labels, classes)
        strays = nan_for_strays(members, counts)
        counts = tf.reshape(counts, (-1, pixels, 1))
        members = tf.reshape(members, (-1, pixels, classes)) * counts
        logs = tf.reshape(tf.nn.log_softmax(scores), (-1, pixels, classes))
        smoothing = self.label_smoothing if call.training else 0
        targets = members * (1 - smoothing) + counts * (smoothing / classes) if smoothing else members

        shares, actual = tf.exp(logs) * counts, tf.reduce_sum(members, 1)
        known, present = tf.reduce_sum(actual, 1), tf.minimum(actual, 1.0)
        entropy = -tf.reduce_sum(targets * logs, (1, 2)) / tf.maximum(known, 1.0)
        dice = 2 * tf.reduce_sum(shares * members, 1) / tf.maximum(tf.reduce_sum(shares, 1) + actual, 1.0)
        missed = tf.reduce_sum(present * (1 - dice), 1) / tf.maximum(tf.reduce_sum(present, 1), 1.0)
        total = tf.reduce_sum(entropy + self.dice_weight * missed)
        return Tally(total + strays, tf.reduce_sum(tf.minimum(known, 1.0)))
