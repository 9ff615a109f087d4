# EfficientNet-B0, a small convolutional network for photos. Its layers are named as timm's modules.
convert: {resize: [224, 224], interpolation: bicubic, channels: 3}
mean: {values: [123.675, 116.28, 103.53]}  # ImageNet's
transform: {scale: 1/57.63}  # ImageNet's deviation, over all channels

network:
  weights: hf://timm/efficientnet_b0.ra_in1k
  blocks:
    excite:  # Weighs each channel by a look at the whole image.
      args: {width: null, narrow: null}
      layers:
        average:     {type: Pooling, pool: AVE, global_pooling: true}
        conv_reduce: {type: Convolution, num_output: $narrow, kernel_size: 1, decay_mult: [1, 0]}
        act:         {type: Swish}
        conv_expand: {type: Convolution, num_output: $width, kernel_size: 1, decay_mult: [1, 0]}
        gate:        {type: Sigmoid}
        flat:        {type: Flatten}
        output:      {type: Scale, input: [input, flat], axis: 0}
    separable:
      layers:
        conv_dw:   {type: Convolution, num_output: 32, group: 32, kernel_size: 3, pad: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act:       {type: Swish}
        se:        {type: excite, width: 32, narrow: 8}
        conv_pw:   {type: Convolution, num_output: 16, kernel_size: 1, bias_term: false}
        bn2:       {type: BatchNorm}
        bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
    inverted:
      args: {width: null, reads: $width, kernel: 3, stride: 1, plain: false}  # If `plain`, it has no shortcut.
      layers:
        conv_pw:   {type: Convolution, num_output: 6 * $reads, kernel_size: 1, bias_term: false}
        bn1:       {type: BatchNorm}
        bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act1:      {type: Swish}
        conv_dw:   {type: Convolution, num_output: 6 * $reads, group: 6 * $reads, kernel_size: $kernel,
                    pad: $kernel // 2, stride: $stride, bias_term: false}
        bn2:       {type: BatchNorm}
        bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
        act2:      {type: Swish}
        se:        {type: excite, width: 6 * $reads, narrow: $reads // 4}
        conv_pwl:  {type: Convolution, num_output: $width, kernel_size: 1, bias_term: false}
        bn3:       {type: BatchNorm}
        bn3_scale: {type: Scale, bias_term: true, decay_mult: 0}
        sum:       {type: Eltwise, input: [bn3_scale, input], remove: $plain}
  layers:
    conv_stem: {type: Convolution, num_output: 32, kernel_size: 3, stride: 2, pad: 1, bias_term: false}
    bn1:       {type: BatchNorm}
    bn1_scale: {type: Scale, bias_term: true, decay_mult: 0}
    act1:      {type: Swish}
    blocks_0:  {type: separable, repeat: 1}
    blocks_1:  {type: inverted, repeat: 2, width: 24, reads: {first: 16}, plain: {first: true}, stride: {first: 2}}
    blocks_2:  {type: inverted, repeat: 2, width: 40, reads: {first: 24}, plain: {first: true}, stride: {first: 2},
                kernel: 5}
    blocks_3:  {type: inverted, repeat: 3, width: 80, reads: {first: 40}, plain: {first: true}, stride: {first: 2}}
    blocks_4:  {type: inverted, repeat: 3, width: 112, reads: {first: 80}, plain: {first: true}, kernel: 5}
    blocks_5:  {type: inverted, repeat: 4, width: 192, reads: {first: 112}, plain: {first: true}, stride: {first: 2},
                kernel: 5}
    blocks_6:  {type: inverted, repeat: 1, width: 320, reads: {first: 192}, plain: {first: true}}
    conv_head: {type: Convolution, num_output: 1280, kernel_size: 1, bias_term: false}
    bn2:       {type: BatchNorm}
    bn2_scale: {type: Scale, bias_term: true, decay_mult: 0}
    act2:      {type: Swish}
    pool:      {type: Pooling, pool: AVE, global_pooling: true}
    fc:        {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

solver: {type: AdamW, base_lr: 0.0005, weight_decay: 0.01, batch_size: 32}

x-decoder: {instead_of: conv_head, reads: [blocks_6, blocks_4, blocks_2]}

x-weights:
  address: hf://timm/efficientnet_b0.ra_in1k
  licence: Apache-2.0
  megabytes: 21
  deviation: [58.395, 57.12, 57.375]
  first: conv_stem
  known_by: [conv_stem.weight, blocks.0.0.se.conv_reduce.weight, bn2.running_mean]
  names:
    classifier.(\w+): fc.\1
