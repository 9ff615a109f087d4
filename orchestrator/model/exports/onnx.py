"""ONNX, through tf2onnx, and checked in ONNX Runtime."""

import logging
import os
from collections.abc import Mapping

import numpy as np

from orchestrator.errors import missing_extra
from orchestrator.model.exports.format import FORMATS, TracedFormat

FILE = "model.onnx"
OPSET = 17


@FORMATS.register("onnx")
class Onnx(TracedFormat):
    title = f"ONNX (opset {OPSET})"
    usage = """import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
(scores,) = session.run(["scores"], {{"{input}": batch}})"""

    def write(self) -> None:
        function = self.module().__call__  # First, or tf2onnx would import TensorFlow with all its noise.
        try:
            import onnxruntime  # noqa: F401
            import tf2onnx
        except ImportError:
            raise missing_extra("onnx", "exporting to ONNX") from None
        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        # To survive a failing pass, tf2onnx would copy all the weights before each one.
        os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")
        converted, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=OPSET)
        (self.folder / FILE).write_bytes(converted.SerializeToString())

    def run_plain(self, batch: np.ndarray) -> Mapping[str, np.ndarray]:
        import onnxruntime

        session = onnxruntime.InferenceSession(self.folder / FILE, providers=["CPUExecutionProvider"])
        return dict(zip(self.outputs, session.run(list(self.outputs), {self.input.name: batch}), strict=True))
