from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant, named
from orchestrator.network.layer import LAYERS, Call, ParameterizedLayer, Slot, Width
from orchestrator.network.layout import reshape, to_caffe
from orchestrator.options import Count, Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("Embed")
class Embed(ParameterizedLayer):
    """Gives each index a learned vector, as an InnerProduct would give its one-hot row. The vectors are a last axis."""

    num_output: Width = Field(description="The length of each vector.")
    input_dim: Count = Field(description="The count of indices, which start at 0. Any other gives the bias alone.")
    bias_term: bool = Field(True, description="Whether to add a learned bias.")
    weight_filler: Filler = Field(named("xavier"), description="How the vectors start.")
    bias_filler: Filler = Field(constant(0), description="How the bias starts.")

    caffe_params = ("embed_param",)
    precision = "float32"  # A shorter type would round the indices.

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [(*shapes[0], int(self.num_output))]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        weight = Slot("weight", (self.input_dim, int(self.num_output)), self.weight_filler)
        return [weight, Slot("bias", weight.shape[1:], self.bias_filler)] if self.bias_term else [weight]

    def forward(self, call: Call) -> Tensor:
        given = tf.stop_gradient(tf.reshape(to_caffe(call.inputs[0]), (-1,)))
        # Out of range, a CPU would raise and a GPU give zeros.
        within = tf.clip_by_value(given, 0, self.input_dim - 1)
        vectors = tf.gather(call.weights[0], tf.cast(within, tf.int64)) * tf.cast(given == within, tf.float32)[:, None]
        return reshape(vectors + call.weights[1] if self.bias_term else vectors, call.output_shapes[0])
