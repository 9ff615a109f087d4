# DINOv2-small, a vision transformer whose frozen features suit most photos. Its layers are named as timm's modules.
convert: {resize: [224, 224], interpolation: bicubic, channels: 3}
mean: {values: [123.675, 116.28, 103.53]}  # ImageNet's
transform: {scale: 1/57.63}  # ImageNet's deviation, over all channels

network:
  weights: hf://facebook/dinov2-small
  args: {width: 384, depth: 12}
  blocks:
    encoder:
      args: {width: null}
      layers:
        norm1:   {type: LayerNorm, eps: 1.0e-6, decay_mult: 0}
        attn:    {type: Attention, num_heads: $width // 64, decay_mult: [1, 0]}
        ls1:     {type: Scale, axis: 2, decay_mult: 0}
        sum:     {type: Eltwise, input: [input, ls1]}
        norm2:   {type: LayerNorm, eps: 1.0e-6, decay_mult: 0}
        mlp_fc1: {type: InnerProduct, num_output: 4 * $width, axis: 2, decay_mult: [1, 0]}
        gelu:    {type: GELU}
        mlp_fc2: {type: InnerProduct, num_output: $width, axis: 2, decay_mult: [1, 0]}
        ls2:     {type: Scale, axis: 2, decay_mult: 0}
        output:  {type: Eltwise, input: [sum, ls2]}
  layers:
    patch_embed: {type: Convolution, num_output: $width, kernel_size: 14, stride: 14, decay_mult: [1, 0]}
    tokens:      {type: Tokens, grid: 37, decay_mult: 0}  # It was trained at 518 pixels.
    blocks:      {type: encoder, width: $width, repeat: $depth}
    # The head reads the last four of the twelve blocks, each through the one final norm.
    norm_a:      {<<: &norm {type: LayerNorm, eps: 1.0e-6, decay_mult: 0, param: [norm_scale, norm_bias]},
                  input: blocks_(8 * $depth // 12)}
    norm_b:      {<<: *norm, input: blocks_(9 * $depth // 12)}
    norm_c:      {<<: *norm, input: blocks_(10 * $depth // 12)}
    norm:        {<<: *norm, input: blocks}
    pool:        {type: TokenPooling, input: [norm_a, norm_b, norm_c, norm]}
    fc:          {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.01}}

# At 0.0001 for all layers, it forgets what it knew within 50 iterations.
solver: {type: AdamW, base_lr: 0.00002, weight_decay: 0.05, batch_size: 16}

x-decoder:
  instead_of: norm_a
  reads: [grid, grid_b, grid_a]
  layers:
    norm_a: {<<: *norm, input: blocks_(3 * $depth // 12)}
    norm_b: {<<: *norm, input: blocks_(7 * $depth // 12)}
    norm:   {<<: *norm, input: blocks}
    grid_a: {type: TokenGrid, input: [norm_a, patch_embed]}
    grid_b: {type: TokenGrid, input: [norm_b, patch_embed]}
    grid:   {type: TokenGrid, input: [norm, patch_embed]}

x-weights:
  address: hf://facebook/dinov2-small
  licence: Apache-2.0
  megabytes: 88
  deviation: [58.395, 57.12, 57.375]
  first: patch_embed
  known_by: [tokens.class_token, blocks.0.ls1.gamma, patch_embed.weight]
  names:  # transformers' and timm's
    (?:embeddings.patch_embeddings.projection|patch_embed.proj)\.(\w+): patch_embed.\1
    embeddings.position_embeddings|pos_embed: tokens.positions
    embeddings.cls_token|cls_token: tokens.class_token
    (?:embeddings.)?mask_token: null
    encoder.layer.(\d+).attention.attention.query.(\w+): blocks.\1.attn.\2
    encoder.layer.(\d+).attention.attention.key.(\w+): blocks.\1.attn.\2
    encoder.layer.(\d+).attention.attention.value.(\w+): blocks.\1.attn.\2
    encoder.layer.(\d+).attention.output.dense.(\w+): blocks.\1.attn.\2
    blocks.(\d+).attn.qkv.(\w+): blocks.\1.attn.\2
    blocks.(\d+).attn.proj.(\w+): blocks.\1.attn.\2
    encoder.layer.(\d+).layer_scale(\d).lambda1: blocks.\1.ls\2.gamma
    encoder.layer.(.+): blocks.\1
    layernorm.(\w+): norm.\1
