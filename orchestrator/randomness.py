"""Random numbers that depend only on the seed and a sample's position in the training stream."""

import hashlib
from dataclasses import dataclass

import numpy as np

from orchestrator.tf import Tensor, tf

_PHILOX = 1
_FLOAT_BITS = 24
_VALUES_PER_COUNTER = 4


def stream_key(seed: int, stream: str) -> int:
    """A 64-bit seed for one use of the run's seed, such as one layer's filler."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{stream}".encode()).digest()[:8], "little")


@dataclass(frozen=True)
class Randomness:
    """Draws for a batch whose first sample is number `position` of all that training will see.

    Philox is counter-based, so each sample owns a range of counters. It gets the same numbers however the stream
    is cut into batches, accumulation steps and replicas, and a resumed run needs no generator state.
    """

    seed: int
    position: Tensor
    """A scalar int64."""

    def uniform(self, stream: str, rows: Tensor | int, per_row: int) -> Tensor:
        """float32 in [0, 1), of shape (rows, per_row). Each `stream` name gives independent numbers."""
        counters = -(-per_row // _VALUES_PER_COUNTER)
        first = tf.cast(self.position, tf.int64) * counters
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[rows, counters * _VALUES_PER_COUNTER],
            key=tf.constant(np.array([stream_key(self.seed, stream)], np.uint64)),
            counter=tf.bitcast(tf.stack([first, tf.zeros_like(first)]), tf.uint64),
            alg=_PHILOX,
            dtype=tf.uint32,
        )
        # TensorFlow's own floats take other bits under XLA than without it.
        fraction = tf.cast(tf.bitwise.bitwise_and(bits, 2**_FLOAT_BITS - 1), tf.float32) * 2.0**-_FLOAT_BITS
        return fraction[:, :per_row]
