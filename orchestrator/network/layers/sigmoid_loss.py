from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, Tally
from orchestrator.network.losses import NORMALIZATION_HELP, Normalization, check_same_size, counting, divisor
from orchestrator.options import Number, Shape, Whole
from orchestrator.tf import tf


@LAYERS.register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(Loss):
    """The cross-entropy of each score with its own target from 0 to 1. It applies the sigmoid itself."""

    ignore_label: Whole | None = Field(None, description="Targets with this value do not count.")
    normalization: Normalization = Field("BATCH_SIZE", description=NORMALIZATION_HELP)
    label_smoothing: Number = Field(0, ge=0, lt=1, description="In training, how far targets are moved towards 0.5.")

    caffe_params = ("loss_param",)
    activation = "Sigmoid"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        check_same_size(*shapes)
        return [()]

    def forward(self, call: Call) -> Tally:
        scores, targets = call.paired()
        targets = tf.stop_gradient(targets)
        counts = counting(tf.cast(targets, tf.int32), self.ignore_label)
        if call.training and self.label_smoothing:
            targets = targets * (1 - self.label_smoothing) + self.label_smoothing / 2
        total = tf.reduce_sum(counts * tf.nn.sigmoid_cross_entropy_with_logits(targets, scores))
        return Tally(total, divisor(self.normalization, call, counts))
