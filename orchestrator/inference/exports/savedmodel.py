"""TensorFlow's SavedModel, which TensorFlow Serving loads too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.inference.exports.format import FORMATS, TracedFormat
from orchestrator.tf import Tensor, tf


@FORMATS.register("savedmodel")
class SavedModel(TracedFormat):
    title = "a TensorFlow SavedModel"
    usage = """import tensorflow as tf

model = tf.saved_model.load(".")
scores = model({batch})["scores"].numpy()"""
    takes_text = True

    def write(self) -> None:
        module = self.module()
        tf.saved_model.save(module, str(self.folder), signatures=module.__call__.get_concrete_function())

    def function(self, module: Any, weights: Mapping[str, Tensor]) -> Any:
        if (columns := self.named_columns) is None:
            return super().function(module, weights)
        specs = {spec.name: spec for spec in self.input_specs if spec.name != "values"}
        tables = {}
        for position, name in enumerate(columns.names):
            specs[name] = tf.TensorSpec((None,), tf.string if columns.is_text(position) else tf.float64, name)
            if columns.is_text(position):
                indices = columns.indices(position)
                keys, numbers = tf.constant(list(indices), tf.string), tf.constant(list(indices.values()), tf.int64)
                tables[str(position)] = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, numbers), 0)
        module.tables = tables

        def value(position: int, cells: Tensor) -> Tensor:
            if columns.is_text(position):
                return tf.cast(tables[str(position)].lookup(tf.strings.strip(cells)), tf.float32)
            return tf.cast(cells - columns.origin(position), tf.float32)

        def by_name(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
            values = tf.stack([value(position, inputs[name]) for position, name in enumerate(columns.names)], axis=1)
            return self.compute([*(inputs[name] for name in specs if name == "pixels"), values], weights)

        return tf.function(by_name, [specs], autograph=False)

    def run_plain(self, inputs: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        module = tf.saved_model.load(str(self.folder))
        return dict(module.signatures["serving_default"](**{name: tf.constant(each) for name, each in inputs.items()}))
