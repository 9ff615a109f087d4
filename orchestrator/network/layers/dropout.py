import math

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer
from orchestrator.options import Number
from orchestrator.tf import Tensor, tf


@LAYERS.register("Dropout")
class Dropout(Layer):
    """In training, zeroes values at random and scales up the rest."""

    dropout_ratio: Number = Field(0.5, ge=0, lt=1, description="The share of values that are zeroed.")

    caffe_params = ("dropout_param",)

    def forward(self, call: Call) -> Tensor:
        x = call.inputs[0]
        if not call.training or call.randomness is None or self.dropout_ratio == 0:
            return x
        per_sample = math.prod(call.shapes[0]) // call.batch_size
        draws = call.randomness.uniform(f"dropout/{call.name}", call.samples, per_sample)
        kept = tf.reshape(draws >= self.dropout_ratio, (-1, *x.shape[1:]))
        return x * (tf.cast(kept, x.dtype) * (1 / (1 - self.dropout_ratio)))
