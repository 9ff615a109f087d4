"""Keras `fit` at its best: oneDNN on, data ready in memory, many steps to a call, and XLA on a GPU.

python -m benchmarks.peers.keras_fit NAME cpu|gpu float32|bfloat16|float16
"""

import os
import sys
import time
from typing import Any

import numpy as np

from benchmarks.workloads import CLASSES, FINE_TUNING, SOLVER, Layer, workload

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
import keras
import tensorflow as tf

from benchmarks.peers.keras_models import MODELS


def apply(layer: Layer, x: Any, device: str) -> Any:
    match layer["type"]:
        case "Convolution":
            padding = "same" if layer.get("pad") else "valid"
            geometry = layer["kernel_size"], layer.get("stride", 1), padding
            if device == "gpu":
                return keras.layers.Conv2D(layer["num_output"], *geometry, groups=layer.get("group", 1))(x)
            # Keras compiles grouped convolutions with XLA, which is several times slower on a CPU than splitting them.
            parts = keras.ops.split(x, layer["group"], axis=-1) if "group" in layer else [x]
            size = layer["num_output"] // len(parts)
            made = [keras.layers.Conv2D(size, *geometry)(part) for part in parts]
            return made[0] if len(made) == 1 else keras.layers.Concatenate()(made)
        case "Pooling":
            kind = keras.layers.MaxPooling2D if layer["pool"] == "MAX" else keras.layers.AveragePooling2D
            return kind(layer["kernel_size"], 2, "same" if (x.shape[1] - layer["kernel_size"]) % 2 else "valid")(x)
        case "InnerProduct":
            return keras.layers.Dense(layer["num_output"])(keras.layers.Flatten()(x))
        case "LRN":
            return keras.layers.Lambda(lambda x: tf.nn.lrn(x, 2, 1, layer["alpha"] / 5, layer["beta"]))(x)
        case "Dropout":
            return keras.layers.Dropout(layer["dropout_ratio"])(x)
    return keras.layers.ReLU()(x)


def main(name: str, device: str, dtype: str) -> None:
    work = workload(name, device)
    tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[: device == "gpu"], "GPU")
    tf.config.experimental.enable_tensor_float_32_execution(dtype != "float32")
    keras.config.set_dtype_policy(dtype if dtype == "float32" else f"mixed_{dtype}")
    shape = (work.crop or work.shape[1], work.crop or work.shape[2], work.shape[0])
    x = inputs = keras.Input(shape)
    for layer in work.layers:
        x = apply(layer, x, device)
    model = keras.Model(inputs, x if work.layers else MODELS[name](inputs))
    model.compile(
        keras.optimizers.SGD(SOLVER["base_lr"], SOLVER["momentum"], weight_decay=SOLVER["weight_decay"])
        if work.layers
        else keras.optimizers.AdamW(FINE_TUNING["base_lr"], FINE_TUNING["weight_decay"]),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=min(10, work.untimed),
    )
    random = np.random.default_rng(0)
    data = random.random((8, work.batch, *shape), np.float32) - 0.5, random.integers(0, CLASSES, (8, work.batch))
    options = tf.data.Options()
    options.autotune.enabled = False  # `fit` would wait at its end for the tuner to wake, for up to as long again.
    batches = tf.data.Dataset.from_tensor_slices(data).cache().repeat().with_options(options)
    # Keras takes no data that stays on a card, so its batches are sent there ahead of the step.
    batches = (
        batches.apply(tf.data.experimental.prefetch_to_device("/GPU:0", 4)) if device == "gpu" else batches.prefetch(2)
    )
    model.fit(batches, steps_per_epoch=work.untimed, verbose=0, shuffle=False)
    began = time.perf_counter()
    model.fit(batches, steps_per_epoch=work.timed, verbose=0, shuffle=False)
    print("rate", work.timed * work.batch / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*sys.argv[1:])
