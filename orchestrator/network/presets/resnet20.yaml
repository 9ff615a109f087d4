# ResNet-20, for 32×32 images, to train from scratch.
convert: {resize: [32, 32]}
mean: {kind: channel, std: true}

network:
  args: {width: 16, depth: 3}  # Of the first stage, and the blocks in each.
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
    conv1:     {type: Convolution, num_output: $width, kernel_size: 3, pad: 1, bias_term: false}
    bn1:       {type: BatchNorm}
    bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
    relu1:     {type: ReLU}
    layer1:    {type: basic, width: $width, repeat: $depth}
    layer2:    {type: basic, width: 2 * $width, repeat: $depth, stride: {first: 2}, identity: {first: false}}
    layer3:    {type: basic, width: 4 * $width, repeat: $depth, stride: {first: 2}, identity: {first: false}}
    pool:      {type: Pooling, pool: AVE, global_pooling: true}
    fc:        {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

solver: {base_lr: 0.05, momentum: 0.9, weight_decay: 0.0001, batch_size: 64}
