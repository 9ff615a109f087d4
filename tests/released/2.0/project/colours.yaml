data:
  train: train.txt
  val: val.txt
  classes: [blue, green, red]
convert:
  resize: 8
mean:
  kind: image
transform:
  crop_size: 6
  mirror: true
  scale: 1/64
network:
  layers:
    conv1: {type: Convolution, num_output: 4, kernel_size: 3, bias_term: false}
    norm1: {type: BatchNorm}
    scale1: {type: Scale, bias_term: true}
    tanh1: {type: TanH}
    pool1: {type: Pooling, pool: AVE, kernel_size: 2, stride: 2}
    drop1: {type: Dropout, dropout_ratio: 0.25}
    fc2: {type: InnerProduct, num_output: classes}
solver:
  batch_size: 4
  base_lr: 0.02
  max_iter: 20
  test_interval: 10
  display: 5
  snapshot: 10
