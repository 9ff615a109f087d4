from orchestrator.network.layer import LAYERS
from orchestrator.network.layers.recurrent import Recurrent, State
from orchestrator.tf import Tensor, tf


@LAYERS.register("LSTM")
class LSTM(Recurrent):
    """Long short-term memory over each sample's steps; or, with `cont` as a second input, over axis 0 as in Caffe."""

    gates, states, parameter_count = 4, 2, 3

    def step(self, sums: Tensor, state: State) -> State:
        """The weights' rows are in Caffe's order, which is not PyTorch's or Keras's."""
        input_gate, forget_gate, output_gate, candidate = tf.split(sums, 4, 1)
        cell = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return [tf.sigmoid(output_gate) * tf.tanh(cell), cell]
