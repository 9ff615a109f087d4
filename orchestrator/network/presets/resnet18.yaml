# ResNet-18, for photos. Its layers are named as timm's modules, so hf://timm/resnet18.a1_in1k fits.
convert: {resize: [256, 256], channels: 3}
mean: {values: [123.675, 116.28, 103.53]}  # ImageNet's
transform: {crop_size: 224, mirror: true, scale: 1/57.63}  # ImageNet's deviation, over all channels

network:
  args: {width: 64, depth: 2}  # Of the first stage, and the blocks in each.
  blocks:
    basic:
      args: {width: null, stride: 1, identity: true}  # Unless `identity`, the shortcut is a 1×1 convolution.
      layers:
        conv1:     {type: Convolution, num_output: $width, kernel_size: 3, stride: $stride, pad: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        relu1:     {type: ReLU}
        conv2:     {type: Convolution, num_output: $width, kernel_size: 3, pad: 1, bias_term: false}
        bn2:       {type: BatchNorm}
        bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
        downsample_0: {type: Convolution, input: input, num_output: $width, kernel_size: 1, stride: $stride,
                       bias_term: false, remove: $identity}
        downsample_1: {type: BatchNorm, remove: $identity}
        downsample_1_scale: {type: Scale, bias_term: true, decay_mult: 0, remove: $identity}
        sum:       {type: Eltwise, input: [bn2_scale, downsample_1_scale]}
        output:    {type: ReLU}
  layers:
    conv1:     {type: Convolution, num_output: $width, kernel_size: 7, stride: 2, pad: 3, bias_term: false}
    bn1:       {type: BatchNorm}
    bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
    relu1:     {type: ReLU}
    pool1:     {type: Pooling, pool: MAX, kernel_size: 3, stride: 2, pad: 1, round_mode: FLOOR}
    layer1:    {type: basic, width: $width, repeat: $depth}
    layer2:    {type: basic, width: 2 * $width, repeat: $depth, stride: {first: 2}, identity: {first: false}}
    layer3:    {type: basic, width: 4 * $width, repeat: $depth, stride: {first: 2}, identity: {first: false}}
    layer4:    {type: basic, width: 8 * $width, repeat: $depth, stride: {first: 2}, identity: {first: false}}
    pool:      {type: Pooling, pool: AVE, global_pooling: true}
    fc:        {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

solver: {base_lr: 0.01, momentum: 0.9, weight_decay: 0.0001, batch_size: 32}

x-decoder: {instead_of: pool, reads: [layer4, layer3, layer2]}

x-weights:
  address: hf://timm/resnet18.a1_in1k
  licence: Apache-2.0
  megabytes: 47
  deviation: [58.395, 57.12, 57.375]
  first: conv1
  known_by: [conv1.weight, bn1.running_mean, layer1.0.conv1.weight]
