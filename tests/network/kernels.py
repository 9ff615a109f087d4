import functools


@functools.cache
def _gpu_kernels(operation_type):
    """TensorFlow's Linux wheel lists its GPU kernels even on a machine with no GPU. Each question searches them all."""
    from tensorflow.python.framework import kernels

    registered = kernels.get_registered_kernels_for_op(operation_type).kernel
    return [kernel for kernel in registered if kernel.device_type in ("GPU", "DEFAULT")]


def has_gpu_kernel(operation):
    def allows(constraint):
        value = operation.node_def.attr[constraint.name]
        return value.WhichOneof("value") != "type" or value.type in constraint.allowed_values.list.type

    return any(all(map(allows, kernel.constraint)) for kernel in _gpu_kernels(operation.type))
