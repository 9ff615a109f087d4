"""The focal loss of Lin et al. (2017), which spends less on samples that are already easy."""

import tensorflow as tf
from pydantic import Field

from orchestrator import Loss


class FocalLoss(Loss):
    """-(1 - p)^gamma × log p, where p is the probability of the true class."""

    gamma: float = Field(2.0, ge=0, description="At 0, this is the cross-entropy.")

    activation = "Softmax"

    def forward(self, call):
        scores, labels = call.class_rows()
        log_p = -tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores)
        doubt = tf.maximum(1 - tf.exp(log_p), 1e-7)  # At 0, a gamma below 1 has no gradient.
        return -(doubt**self.gamma) * log_p
