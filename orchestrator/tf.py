"""The one import of TensorFlow, made on first use: it takes seconds, and planning never needs it."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

Tensor: TypeAlias = Any


@contextmanager
def native_logs_hidden() -> Iterator[None]:
    """Hides what native code, such as TensorFlow's, writes straight to standard error, which no log level controls."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@functools.cache
def _tensorflow() -> Any:
    # oneDNN is off by default on AMD processors, where it trains up to twice as fast.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise a prediction would take all the memory of a GPU that a training is using.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with native_logs_hidden():
        import tensorflow

        tensorflow.config.list_physical_devices()  # Looking for CUDA logs too.
    # Recent GPUs would multiply float32 with 10 bits, and agree with Caffe and the exports only to 1e-3.
    tensorflow.config.experimental.enable_tensor_float_32_execution(False)
    tensorflow.get_logger().setLevel("ERROR")
    return tensorflow


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":  # Introspection must not trigger the import.
            raise AttributeError(name)
        return getattr(_tensorflow(), name)


tf: Any = _LazyTensorFlow()


def set_determinism(wanted: bool) -> None:
    """It holds for the whole process, which the trials of a sweep share. Only turning it on has a public name."""
    tf.config.experimental.enable_op_determinism()
    if not wanted:
        from tensorflow.python.framework.config import disable_op_determinism

        disable_op_determinism()
