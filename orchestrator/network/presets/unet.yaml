# A U-Net, for masks, to train from scratch. It takes images of any size.
convert: {resize: [128, 128]}
mean: {kind: channel, std: true}

network:
  args: {width: 16}  # At the image's own size. It doubles with each halving.
  blocks:
    normed:
      args: {width: null, kernel: 3, stride: 1, rate: 1}
      layers:
        conv:   {type: Convolution, num_output: $width, kernel_size: $kernel, stride: $stride,
                 pad: ($kernel - 1) // 2, bias_term: false, lr_mult: $rate}
        bn:     {type: BatchNorm}
        scale:  {type: Scale, bias_term: true, decay_mult: 0, lr_mult: $rate}
        output: {type: ReLU}
    down:
      args: {width: null}
      layers:
        pool:   {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
        first:  {type: normed, width: $width}
        last:   {type: normed, width: $width}
    up:  # It reads the level below, and joins it with what `skip` gave on the way down.
      args: {width: null, skip: null}
      layers:
        narrow: {type: Convolution, num_output: $width, kernel_size: 1}
        larger: {type: Upsample, input: [narrow, $skip], mode: bilinear}
        joined: {type: Concat, input: [larger, $skip]}
        last:   {type: normed, width: $width}
  layers:
    down_0: {type: normed, width: $width}
    down_1: {type: down, width: 2 * $width}
    down_2: {type: down, width: 4 * $width}
    down_3: {type: down, width: 8 * $width}
    down_4: {type: down, width: 8 * $width}
    up_3:   {type: up, width: 4 * $width, skip: down_3}
    up_2:   {type: up, width: 2 * $width, skip: down_2}
    up_1:   {type: up, width: $width, skip: down_1}
    up_0:   {type: up, width: $width, skip: down_0}
    score:  {type: Convolution, num_output: classes, kernel_size: 1}

solver: {type: AdamW, base_lr: 0.003, weight_decay: 0.01, batch_size: 8}
