def has_gpu_kernel(operation):
    """TensorFlow's Linux wheel lists its GPU kernels even on a machine with no GPU."""
    from tensorflow.python.framework import kernels

    def allows(constraint):
        value = operation.node_def.attr[constraint.name]
        return value.WhichOneof("value") != "type" or value.type in constraint.allowed_values.list.type

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(operation.type).kernel
    )
