"""Shapes and axes are always in Caffe's order (NCHW), but four-axis tensors run as NHWC, which CPUs need."""

from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf

_CAFFE_AXES = (0, 2, 3, 1)
_RUNTIME_AXES = (0, 3, 1, 2)


def to_runtime(tensor: Tensor) -> Tensor:
    return tf.transpose(tensor, _CAFFE_AXES) if len(tensor.shape) == 4 else tensor


def to_caffe(tensor: Tensor) -> Tensor:
    return tf.transpose(tensor, _RUNTIME_AXES) if len(tensor.shape) == 4 else tensor


def runtime_axis(axis: int, rank: int) -> int:
    """Where one of Caffe's axes, which may count from the end, lies in a running tensor."""
    return _RUNTIME_AXES[axis] if rank == 4 else axis % rank


def any_batch(shape: Shape) -> list[int]:
    """The argument of `tf.reshape` for this shape at any batch size."""
    return [-1, *shape[1:]] if shape else []


def reshape(tensor: Tensor, shape: Shape) -> Tensor:
    """Caffe's reshape, from a running tensor to a running tensor."""
    return to_runtime(tf.reshape(to_caffe(tensor), any_batch(shape)))
