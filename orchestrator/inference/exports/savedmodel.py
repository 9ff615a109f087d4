"""TensorFlow's SavedModel, which TensorFlow Serving loads too."""

from collections.abc import Mapping

import numpy as np

from orchestrator.inference.exports.format import FORMATS, TracedFormat
from orchestrator.tf import tf


@FORMATS.register("savedmodel")
class SavedModel(TracedFormat):
    title = "a TensorFlow SavedModel"
    usage = """import tensorflow as tf

model = tf.saved_model.load(".")
scores = model(batch)["scores"].numpy()"""

    def write(self) -> None:
        module = self.module()
        tf.saved_model.save(module, str(self.folder), signatures=module.__call__.get_concrete_function())

    def run_plain(self, batch: np.ndarray) -> Mapping[str, np.ndarray]:
        module = tf.saved_model.load(str(self.folder))
        return dict(module.signatures["serving_default"](tf.constant(batch)))
