"""ONNX, through tf2onnx, and checked in ONNX Runtime."""

import logging
from collections.abc import Mapping

import numpy as np

from orchestrator.inference.exports.format import FORMATS, TracedFormat
from orchestrator.tf import Tensor, tf

FILE = "model.onnx"
OPSET = 17
LARGE = 2**20


@FORMATS.register("onnx")
class Onnx(TracedFormat):
    needs = ("onnx", "onnxruntime", "tf2onnx")
    title = f"ONNX (opset {OPSET})"
    usage = """import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
(scores,) = session.run(["scores"], {{"{input}": batch}})"""

    def write(self) -> None:
        # tf2onnx needs 40 times the memory of the constants that it sees, so large matrices pass it as inputs.
        large = {name: values for name, values in self.weights.items() if values.ndim == 2 and values.size > LARGE}
        specs = [tf.TensorSpec(values.shape, name=f"matrix_{index}") for index, values in enumerate(large.values())]
        signature = [self.input_spec, *specs]

        def compute(batch: Tensor, *matrices: Tensor) -> dict[str, Tensor]:
            return self.compute(batch, self.weights | dict(zip(large, matrices, strict=True)))

        # After `tf` has been used, or tf2onnx would import TensorFlow with all its noise.
        import onnx
        import tf2onnx

        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        converted, _ = tf2onnx.convert.from_function(tf.function(compute, autograph=False), signature, opset=OPSET)
        del converted.graph.input[1:]
        for spec, values in zip(specs, large.values(), strict=True):
            converted.graph.initializer.append(onnx.numpy_helper.from_array(values, spec.name))
        (self.folder / FILE).write_bytes(converted.SerializeToString())

    def run_plain(self, batch: np.ndarray) -> Mapping[str, np.ndarray]:
        import onnxruntime

        session = onnxruntime.InferenceSession(self.folder / FILE, providers=["CPUExecutionProvider"])
        return dict(zip(self.outputs, session.run(list(self.outputs), {self.input.name: batch}), strict=True))
