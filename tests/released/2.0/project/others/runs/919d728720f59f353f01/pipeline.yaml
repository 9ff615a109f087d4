seed: 0
data:
  train: /project/table.csv
  val: 0.2
  task: regress
  on_error: fail
  ignore_label: []
  renumber: true
  split_seed: 0
  columns:
    label:
    - price
    features: []
    ignore: []
    types: {}
  missing: []
  keys: {}
  colour: rgb
convert:
  backend: lmdb
  fit: squash
  interpolation: bilinear
  pixels: all
  encoded: false
  reduced_decoding: false
  categories: one_hot
mean:
  kind: channel
  std: true
transform:
  mirror: false
  scale: 1.0
  pad: 0
  vertical_flip: false
  rotate: 0.0
  colour_jitter: 0.0
  cutout: 0
  mixup: 0.0
network:
  layers:
    fc:
      type: InnerProduct
      num_output: classes
  label_smoothing: 0.0
solver:
  type: SGD
  batch_size: 64
  iter_size: 1
  max_iter: 10
  base_lr: 0.01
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
  ema: 0.9
  shuffle: true
  rand_skip: 0
  balance: false
  test_initialization: false
  monitor: val/mae
  final_weights: last
  precision: float32
  test_interval: 1
  display: 1
  snapshot: 2
tracking:
  tags: {}
  experiment: table
