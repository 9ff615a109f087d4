from collections.abc import Sequence

from orchestrator.network.layer import LAYERS, Slot, with_bias
from orchestrator.network.layers.inner_product import along_last_axis
from orchestrator.network.layers.recurrent import Recurrent, State
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("RNN")
class RNN(Recurrent):
    """A plain recurrent layer with tanh, whose inputs are as LSTM's. Its state passes a second tanh layer to go out."""

    gates, states, parameter_count = 1, 1, 5

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        weight = Slot("output_weight", (self.num_output, self.num_output), self.weight_filler)
        return [*super().slots(shapes), weight, Slot("output_bias", (self.num_output,), self.bias_filler)]

    def step(self, sums: Tensor, state: State) -> State:
        return [tf.tanh(sums)]

    def read_out(self, hidden: Tensor, weights: Sequence[Tensor]) -> Tensor:
        weight, bias = weights
        if len(hidden.shape) == 2:
            return tf.tanh(with_bias(tf.matmul(hidden, weight, transpose_b=True), bias))
        return tf.tanh(along_last_axis(hidden, weight, bias))
