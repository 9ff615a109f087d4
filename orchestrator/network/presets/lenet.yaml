# Caffe's LeNet, for 28×28 images.
convert: {resize: [28, 28]}
mean: {kind: none}
transform: {scale: 1/256}

network:
  layers:
    conv1: {type: Convolution, num_output: 20, kernel_size: 5, weight_filler: xavier, lr_mult: [1, 2]}
    pool1: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    conv2: {type: Convolution, num_output: 50, kernel_size: 5, weight_filler: xavier, lr_mult: [1, 2]}
    pool2: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    ip1:   {type: InnerProduct, num_output: 500, weight_filler: xavier, lr_mult: [1, 2]}
    relu1: {type: ReLU}
    ip2:   {type: InnerProduct, num_output: classes, weight_filler: xavier, lr_mult: [1, 2]}

solver: {base_lr: 0.01, momentum: 0.9, weight_decay: 0.0005, batch_size: 64}
