seed: 0
data:
  train: /project/train.txt
  val: /project/val.txt
  classes:
  - blue
  - green
  - red
  task: classify
  on_error: fail
  ignore_label: []
  renumber: true
  split_seed: 0
  columns:
    label: []
    features: []
    ignore: []
    types: {}
  missing: []
  keys: {}
  colour: rgb
convert:
  backend: lmdb
  resize:
  - 8
  - 8
  fit: squash
  interpolation: bilinear
  pixels: all
  encoded: false
  reduced_decoding: false
  categories: one_hot
mean:
  kind: image
  std: false
transform:
  crop_size: 6
  mirror: true
  scale: 0.015625
  pad: 0
  vertical_flip: false
  rotate: 0.0
  colour_jitter: 0.0
  cutout: 0
  mixup: 0.0
network:
  layers:
    conv1:
      type: Convolution
      num_output: 4
      kernel_size: 3
      bias_term: false
    norm1:
      type: BatchNorm
    scale1:
      type: Scale
      bias_term: true
    tanh1:
      type: TanH
    pool1:
      type: Pooling
      pool: AVE
      kernel_size: 2
      stride: 2
    drop1:
      type: Dropout
      dropout_ratio: 0.25
    fc2:
      type: InnerProduct
      num_output: classes
  label_smoothing: 0.0
solver:
  type: SGD
  batch_size: 4
  iter_size: 1
  max_iter: 20
  base_lr: 0.1
  momentum: 0.9
  momentum2: 0.999
  rms_decay: 0.99
  delta: 1.0e-08
  weight_decay: 0.0005
  regularization_type: L2
  lr_policy: fixed
  warmup: 0
  head_first: 0
  layer_decay: 1.0
  ema: 0.0
  shuffle: true
  rand_skip: 0
  balance: false
  test_interval: 10
  test_initialization: false
  display: 5
  snapshot: 10
  monitor: val/accuracy
  final_weights: last
  precision: float32
tracking:
  experiment: colours
  tags: {}
