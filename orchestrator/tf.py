"""The one import of TensorFlow, made on first use: it takes seconds, and planning never needs it."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, cast

from orchestrator.process import importing, on_leaving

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


@contextmanager
def _keras_left_for_later() -> Iterator[None]:
    """TensorFlow tries to import this one module ahead of any use, and goes on without it.

    It brings all of Keras, with SciPy, scikit-learn and pyplot: a third of the time. `tf.keras` still loads when used.
    """
    name = "keras.src.optimizers"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(name, None)  # Python's mark for a module that must not be found.
    try:
        yield
    finally:
        if modules[name] is None:
            del modules[name]


@functools.cache
def _imported() -> Any:
    with native_logs_hidden(), importing(), _keras_left_for_later():
        import tensorflow

        tensorflow.config.list_physical_devices()  # Looking for CUDA logs too.
    return tensorflow


@functools.cache
def _tensorflow() -> Any:
    """With our settings."""
    # oneDNN is off by default on AMD processors, where it trains up to twice as fast.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise a prediction would take all the memory of a GPU that a training is using.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    tensorflow = _imported()
    experimental, logger = tensorflow.config.experimental, tensorflow.get_logger()
    on_leaving(_tensorflow.cache_clear)
    on_leaving(experimental.enable_tensor_float_32_execution, experimental.tensor_float_32_execution_enabled())
    on_leaving(logger.setLevel, logger.level)
    # Recent GPUs would multiply float32 with 10 bits, and agree with Caffe and the exports only to 1e-3.
    experimental.enable_tensor_float_32_execution(False)
    logger.setLevel("ERROR")
    return tensorflow


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":  # Introspection must not trigger the import.
            raise AttributeError(name)
        return getattr(_tensorflow(), name)


tf: Any = _LazyTensorFlow()


def set_determinism(wanted: bool) -> None:
    """It holds for the whole process, which the trials of a sweep share."""
    optimizer, arithmetic = tf.config.optimizer, "arithmetic_optimization"
    from tensorflow.python.framework import config  # Only turning it on has a public name.

    switch = {True: config.enable_op_determinism, False: config.disable_op_determinism}
    on_leaving(switch[config.is_op_determinism_enabled()])
    on_leaving(optimizer.set_experimental_options, {arithmetic: optimizer.get_experimental_options().get(arithmetic)})
    switch[wanted]()
    # That pass joins additions into one AddN, which begins with whichever input no other thread still holds.
    optimizer.set_experimental_options({arithmetic: False if wanted else None})


@contextmanager
def tensor_float_32(wanted: bool) -> Iterator[None]:
    """Lets recent GPUs multiply float32 with 10 bits. Kernels ask as they run, and XLA as it compiles."""
    experimental = tf.config.experimental
    before = experimental.tensor_float_32_execution_enabled()
    experimental.enable_tensor_float_32_execution(wanted)
    try:
        yield
    finally:
        experimental.enable_tensor_float_32_execution(before)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """By XLA, as one program."""
    return cast(Callable[..., Any], tf.function(lambda *given: function(*given), jit_compile=True, autograph=False))


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def tracing_for_xla() -> bool:
    """Whether this runs inside a function with `jit_compile`."""
    return _tensorflow().__internal__.get_enclosing_xla_context() is not None
