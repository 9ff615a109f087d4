"""LiteRT (TensorFlow Lite), in float32 and with built-in operations only."""

from collections.abc import Mapping

import numpy as np

from orchestrator.inference.exports.format import FORMATS, TracedFormat
from orchestrator.tf import tf

FILE = "model.tflite"


@FORMATS.register("litert")
class LiteRT(TracedFormat):
    needs = ("ai_edge_litert",)
    title = "a LiteRT model"
    usage = """from ai_edge_litert.interpreter import Interpreter

runner = Interpreter("model.tflite").get_signature_runner()
scores = runner(**{inputs})["scores"]"""

    def write(self) -> None:
        module = self.module()
        converter = tf.lite.TFLiteConverter.from_concrete_functions([module.__call__.get_concrete_function()], module)
        (self.folder / FILE).write_bytes(converter.convert())

    def run_plain(self, inputs: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        from ai_edge_litert.interpreter import Interpreter

        return dict(Interpreter(str(self.folder / FILE)).get_signature_runner()(**inputs))
