# Caffe's quick CIFAR-10 net, for 32×32 images. Its first weights are tiny, so pixels keep their scale.
convert: {resize: [32, 32]}
mean: {kind: image}
transform: {scale: 1}

network:
  layers:
    conv1: {type: Convolution, num_output: 32, kernel_size: 5, pad: 2, lr_mult: [1, 2],
            weight_filler: {type: gaussian, std: 0.0001}}
    pool1: {type: Pooling, pool: MAX, kernel_size: 3, stride: 2}
    relu1: {type: ReLU}
    conv2: {type: Convolution, num_output: 32, kernel_size: 5, pad: 2, lr_mult: [1, 2],
            weight_filler: {type: gaussian, std: 0.01}}
    relu2: {type: ReLU}
    pool2: {type: Pooling, pool: AVE, kernel_size: 3, stride: 2}
    conv3: {type: Convolution, num_output: 64, kernel_size: 5, pad: 2, lr_mult: [1, 2],
            weight_filler: {type: gaussian, std: 0.01}}
    relu3: {type: ReLU}
    pool3: {type: Pooling, pool: AVE, kernel_size: 3, stride: 2}
    ip1:   {type: InnerProduct, num_output: 64, lr_mult: [1, 2], weight_filler: {type: gaussian, std: 0.1}}
    ip2:   {type: InnerProduct, num_output: classes, lr_mult: [1, 2], weight_filler: {type: gaussian, std: 0.1}}

solver: {base_lr: 0.001, momentum: 0.9, weight_decay: 0.004, batch_size: 100}
