# MobileNetV3-large, the fastest of the backbones. Its layers are named as timm's modules.
convert: {resize: [224, 224], interpolation: bicubic, channels: 3}
mean: {values: [123.675, 116.28, 103.53]}  # ImageNet's
transform: {scale: 1/57.63}  # ImageNet's deviation, over all channels

network:
  weights: hf://timm/mobilenetv3_large_100.ra_in1k
  blocks:
    excite:  # Weighs each channel by a look at the whole image.
      args: {width: null, narrow: null}
      layers:
        average:     {type: Pooling, pool: AVE, global_pooling: true}
        conv_reduce: {type: Convolution, num_output: $narrow, kernel_size: 1, decay_mult: [1, 0]}
        act:         {type: ReLU}
        conv_expand: {type: Convolution, num_output: $width, kernel_size: 1, decay_mult: [1, 0]}
        line:        {type: Power, scale: 1/6, shift: 0.5}
        gate:        {type: Clip, min: 0, max: 1}
        flat:        {type: Flatten}
        output:      {type: Scale, input: [input, flat], axis: 0}
    separable:
      layers:
        conv_dw:   {type: Convolution, num_output: 16, group: 16, kernel_size: 3, pad: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act:       {type: ReLU}
        conv_pw:   {type: Convolution, num_output: 16, kernel_size: 1, bias_term: false}
        bn2:       {type: BatchNorm}
        bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
        sum:       {type: Eltwise, input: [bn2_scale, input]}
    inverted:
      # If `plain`, it has no shortcut; if `unweighed`, no `excite`.
      args: {width: null, wide: null, kernel: 3, stride: 1, plain: false, act: HardSwish, unweighed: false}
      layers:
        conv_pw:   {type: Convolution, num_output: $wide, kernel_size: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act1:      {type: $act}
        conv_dw:   {type: Convolution, num_output: $wide, group: $wide, kernel_size: $kernel, pad: $kernel // 2,
                    stride: $stride, bias_term: false}
        bn2:       {type: BatchNorm}
        bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act2:      {type: $act}
        se:        {type: excite, width: $wide, narrow: ($wide + 31) // 32 * 8, remove: $unweighed}
        conv_pwl:  {type: Convolution, num_output: $width, kernel_size: 1, bias_term: false}
        bn3:       {type: BatchNorm}
        bn3_scale: {type: Scale, bias_term: true, decay_mult: 0}
        sum:       {type: Eltwise, input: [bn3_scale, input], remove: $plain}
    widen:
      layers:
        conv:      {type: Convolution, num_output: 960, kernel_size: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act:       {type: HardSwish}
  layers:
    conv_stem: {type: Convolution, num_output: 16, kernel_size: 3, stride: 2, pad: 1, bias_term: false}
    bn1:       {type: BatchNorm}
    bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
    act1:      {type: HardSwish}
    blocks_0:  {type: separable, repeat: 1}
    blocks_1:  {type: inverted, repeat: 2, width: 24, wide: {first: 64, rest: 72}, plain: {first: true},
                stride: {first: 2}, act: ReLU, unweighed: true}
    blocks_2:  {type: inverted, repeat: 3, width: 40, wide: {first: 72, rest: 120}, plain: {first: true},
                stride: {first: 2}, act: ReLU, kernel: 5}
    blocks_3:  {type: inverted, repeat: 4, width: 80, wide: {each: [240, 200, 184, 184]}, plain: {first: true},
                stride: {first: 2}, unweighed: true}
    blocks_4:  {type: inverted, repeat: 2, width: 112, wide: {first: 480, rest: 672}, plain: {first: true}}
    blocks_5:  {type: inverted, repeat: 3, width: 160, wide: {first: 672, rest: 960}, plain: {first: true},
                stride: {first: 2}, kernel: 5}
    blocks_6:  {type: widen, repeat: 1}
    average:   {type: Pooling, pool: AVE, global_pooling: true}
    conv_head: {type: Convolution, num_output: 1280, kernel_size: 1, decay_mult: [1, 0]}
    pool:      {type: HardSwish}
    fc:        {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

solver: {type: AdamW, base_lr: 0.0005, weight_decay: 0.01, batch_size: 32}

x-decoder: {instead_of: average, reads: [blocks_6, blocks_4, blocks_2]}

x-weights:
  address: hf://timm/mobilenetv3_large_100.ra_in1k
  licence: Apache-2.0
  megabytes: 22
  deviation: [58.395, 57.12, 57.375]
  first: conv_stem
  known_by: [conv_stem.weight, blocks.0.0.conv_dw.weight, conv_head.bias]
  names:
    classifier.(\w+): fc.\1
