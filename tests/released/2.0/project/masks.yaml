data: {train: masks.npz, task: segment}
network: {layers: {score: {type: Convolution, num_output: classes, kernel_size: 1}}}
solver: {max_iter: 10}
