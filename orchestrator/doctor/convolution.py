"""Run as a program: a convolution and its gradients on one device, with and without XLA, against the CPU's."""

import sys

import numpy as np

from orchestrator.tf import Tensor, compiled, tf

_WITHIN = 1e-3


def _both_passes(images: Tensor, filters: Tensor) -> list[Tensor]:
    with tf.GradientTape() as tape:
        tape.watch([images, filters])
        result = tf.nn.conv2d(images, filters, 1, "SAME")
        loss = tf.reduce_sum(tf.square(result))
    return [result, *tape.gradient(loss, [images, filters])]


def main(device: str) -> None:
    tf.config.set_soft_device_placement(False)  # Or the CPU would stand in.
    random = np.random.default_rng(0)
    given = [tf.constant(random.standard_normal(shape, np.float32)) for shape in ((4, 16, 16, 8), (3, 3, 8, 8))]
    with tf.device("/CPU:0"):
        expected = _both_passes(*given)
    for how, run in (("without XLA", _both_passes), ("with XLA", compiled(_both_passes))):
        with tf.device(device):
            found = run(*given)
        error = np.max(
            [np.abs(np.subtract(a, b)).max() / np.abs(b).max() for a, b in zip(found, expected, strict=True)]
        )
        if not error <= _WITHIN:
            sys.exit(f"{how}, its numbers differ from the CPU's by {error:.1e}")


if __name__ == "__main__":
    import tensorflow  # Before our own import, which would hide what it logs while it looks for cards.

    tensorflow.config.list_physical_devices()
    main(sys.argv[1])
