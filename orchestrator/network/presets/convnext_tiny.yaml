# ConvNeXt-tiny, a convolutional network trained on ImageNet's 21,841 classes. Its layers are named as timm's modules.
convert: {resize: [224, 224], interpolation: bicubic, channels: 3}
mean: {values: [123.675, 116.28, 103.53]}  # ImageNet's
transform: {scale: 1/57.63}  # ImageNet's deviation, over all channels

network:
  weights: hf://timm/convnext_tiny.fb_in22k
  args: {width: 96, depth: 3}  # Of the first stage, and the blocks in each. The third has three times as many.
  blocks:
    convnext:
      args: {width: null}
      layers:
        conv_dw: {type: Convolution, num_output: $width, group: $width, kernel_size: 7, pad: 3, decay_mult: [1, 0]}
        norm:    {type: LayerNorm, eps: 1.0e-6, decay_mult: 0}
        mlp_fc1: {type: Convolution, num_output: 4 * $width, kernel_size: 1, decay_mult: [1, 0]}
        gelu:    {type: GELU}
        mlp_fc2: {type: Convolution, num_output: $width, kernel_size: 1, decay_mult: [1, 0]}
        gamma:   {type: Scale, filler: 1.0e-6, decay_mult: 0}
        output:  {type: Eltwise, input: [input, gamma]}
    stage:
      args: {width: null, depth: null, same_size: false}
      layers:
        downsample_0: {type: LayerNorm, eps: 1.0e-6, decay_mult: 0, remove: $same_size}
        downsample_1: {type: Convolution, num_output: $width, kernel_size: 2, stride: 2, decay_mult: [1, 0],
                       remove: $same_size}
        blocks:       {type: convnext, width: $width, repeat: $depth}
  layers:
    stem_0:   {type: Convolution, num_output: $width, kernel_size: 4, stride: 4, decay_mult: [1, 0]}
    stem_1:   {type: LayerNorm, eps: 1.0e-6, decay_mult: 0}
    stages_0: {type: stage, width: $width, depth: $depth, same_size: true}
    stages_1: {type: stage, width: 2 * $width, depth: $depth}
    stages_2: {type: stage, width: 4 * $width, depth: 3 * $depth}
    stages_3: {type: stage, width: 8 * $width, depth: $depth}
    average:  {type: Pooling, pool: AVE, global_pooling: true}
    pool:     {type: LayerNorm, eps: 1.0e-6, decay_mult: 0}
    # The head also reads the middle stages, which know more of textures. The three differ a hundredfold in scale.
    mean_1:   {type: Pooling, pool: AVE, global_pooling: true, input: stages_1}
    mean_2:   {type: Pooling, pool: AVE, global_pooling: true, input: stages_2}
    joined:   {type: Concat, input: [pool, mean_1, mean_2]}
    standardised: {type: BatchNorm}
    fc:       {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

solver: {type: AdamW, base_lr: 0.0001, weight_decay: 0.05, batch_size: 16}

x-decoder: {instead_of: average, reads: [stages_3, stages_2, stages_1]}

x-weights:
  address: hf://timm/convnext_tiny.fb_in22k
  licence: Apache-2.0
  megabytes: 178
  deviation: [58.395, 57.12, 57.375]
  first: stem_0
  known_by: [stem.0.weight, stages.0.blocks.0.conv_dw.weight, stages.0.blocks.0.gamma.weight]
  names:
    (.+).gamma: \1.gamma.weight
    head.norm.(\w+): pool.\1
    head.fc.(\w+): fc.\1
