import functools


@functools.cache
def _gpu_kernels(operation_type):
    """TensorFlow's Linux wheel lists its GPU kernels even on a machine with no GPU. Each question searches them all."""
    from tensorflow.python.framework import kernels

    registered = kernels.get_registered_kernels_for_op(operation_type).kernel
    return [kernel for kernel in registered if kernel.device_type in ("GPU", "DEFAULT")]


def gpu_kernel(operation):
    def allows(constraint):
        value = operation.node_def.attr[constraint.name]
        return value.WhichOneof("value") != "type" or value.type in constraint.allowed_values.list.type

    return next((kernel for kernel in _gpu_kernels(operation.type) if all(map(allows, kernel.constraint))), None)


def has_gpu_kernel(operation):
    return gpu_kernel(operation) is not None


def _on_host(operation, tensors, arguments):
    """Those of its inputs or outputs that its GPU kernel keeps in the host's memory."""
    names, attributes = [], operation.node_def.attr
    for each in arguments:
        listed = len(attributes[each.type_list_attr].list.type) if each.type_list_attr else 1
        names += [each.name] * (attributes[each.number_attr].i if each.number_attr else listed)
    on_host = gpu_kernel(operation).host_memory_arg
    return [tensor for tensor, name in zip(tensors, names, strict=True) if name in on_host]


def awaited(operation):
    """The inputs that its kernel reads on the host, and that another's leaves on the GPU, which the host waits for."""

    def is_on_gpu(tensor):
        maker = tensor.op
        if tensor.dtype.name in ("int32", "resource") or maker.type == "Const":
            return False
        return not any(tensor is each for each in _on_host(maker, maker.outputs, maker.op_def.output_arg))

    return list(filter(is_on_gpu, _on_host(operation, operation.inputs, operation.op_def.input_arg)))
