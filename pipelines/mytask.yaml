# Handwritten digits, 8×8 pixels. To make this yours, point `data` at your own lists in a copy:
# orchestrator copy mytask --out FILE
data:
  # Each line of a list is `path label`. Paths are relative to this file; example:// is WORKSPACE/examples,
  # where these images and lists are written on first use.
  train: example://digits/train.txt
  val: example://digits/val.txt

convert:
  backend: lmdb

mean:
  kind: image

transform:
  scale: 1/255

network:
  layers:
    conv1: {type: Convolution, num_output: 32, kernel_size: 3, pad: 1}
    relu1: {type: ReLU}
    conv2: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1}
    relu2: {type: ReLU}
    pool2: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    drop2: {type: Dropout, dropout_ratio: 0.25}
    fc3: {type: InnerProduct, num_output: classes}

solver:
  type: SGD
  batch_size: 64
  base_lr: 0.05
  lr_policy: step
  gamma: 0.2
  stepsize: 400
  max_iter: 600
  test_interval: 100
  display: 20
  snapshot: 200
