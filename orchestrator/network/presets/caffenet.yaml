# Caffe's AlexNet, for 227×227 crops of 256×256 photos. Caffe's own fillers need thousands of iterations to leave
# chance. These keep the signal's size from layer to layer, so a small set is learned in tens.
x-with-caffemodel: "write `transform.scale: 1` for Caffe's own CaffeNet and AlexNet weights, or `1/64` for this preset's"
x-rates: &rates {lr_mult: [1, 2], decay_mult: [1, 0]}

convert: {resize: [256, 256], channels: 3}
mean: {kind: channel}
transform: {crop_size: 227, mirror: true, scale: 1/64}

network:
  layers:
    conv1: {type: Convolution, num_output: 96, kernel_size: 11, stride: 4, <<: *rates}
    relu1: {type: ReLU}
    pool1: {type: Pooling, pool: MAX, kernel_size: 3, stride: 2}
    norm1: {type: LRN, local_size: 5, alpha: 0.0001, beta: 0.75}
    conv2: {type: Convolution, num_output: 256, kernel_size: 5, pad: 2, group: 2, <<: *rates}
    relu2: {type: ReLU}
    pool2: {type: Pooling, pool: MAX, kernel_size: 3, stride: 2}
    norm2: {type: LRN, local_size: 5, alpha: 0.0001, beta: 0.75}
    conv3: {type: Convolution, num_output: 384, kernel_size: 3, pad: 1, <<: *rates}
    relu3: {type: ReLU}
    conv4: {type: Convolution, num_output: 384, kernel_size: 3, pad: 1, group: 2, <<: *rates}
    relu4: {type: ReLU}
    conv5: {type: Convolution, num_output: 256, kernel_size: 3, pad: 1, group: 2, <<: *rates}
    relu5: {type: ReLU}
    pool5: {type: Pooling, pool: MAX, kernel_size: 3, stride: 2}
    fc6:   {type: InnerProduct, num_output: 4096, <<: *rates}
    relu6: {type: ReLU}
    drop6: {type: Dropout, dropout_ratio: 0.5}
    fc7:   {type: InnerProduct, num_output: 4096, <<: *rates}
    relu7: {type: ReLU}
    drop7: {type: Dropout, dropout_ratio: 0.5}
    fc8:   {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.001}, <<: *rates}

solver: {base_lr: 0.001, momentum: 0.9, weight_decay: 0.0005, batch_size: 32, clip_gradients: 10}
