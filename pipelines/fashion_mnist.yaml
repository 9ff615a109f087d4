# Zalando's Fashion-MNIST, from its IDX files. Debian's dataset-fashion-mnist puts them in `root`;
# for another folder: run pipeline=fashion_mnist data.root=FOLDER
data:
  root: /usr/share/datasets/fashion-mnist
  train: ${data.root}/train-images-idx3-ubyte.gz
  val: ${data.root}/t10k-images-idx3-ubyte.gz
  classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]

# These settings were chosen on a sixth of the training images, and not on `val`, which is the test set.
network:
  label_smoothing: 0.2
  blocks:
    rectified:  # Pooling comes before it, which leaves it a quarter of the values to pass over.
      layers:
        norm: {type: BatchNorm}
        scale: {type: Scale, bias_term: true, decay_mult: 0}
        output: {type: ReLU}
  layers:
    conv1:
      type: Convolution
      num_output: 16
      kernel_size: 3
      pad: 1
      bias_term: false
      weight_filler: {type: gaussian, std: 0.05}  # Adam's steps have a fixed size, so small weights change sooner.
    relu1: {type: rectified}
    conv2: {type: Convolution, num_output: 32, kernel_size: 3, pad: 1, bias_term: false}
    pool2: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    relu2: {type: rectified}
    conv3: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1, bias_term: false}
    pool3: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    relu3: {type: rectified}
    drop3: {type: Dropout, dropout_ratio: 0.2}
    fc4: {type: InnerProduct, num_output: 256, bias_term: false}
    relu4: {type: rectified}
    fc5: {type: InnerProduct, num_output: classes, weight_filler: {type: gaussian, std: 0.005}}

solver:
  type: AdamW
  batch_size: 128
  base_lr: 0.005
  momentum: 0.8
  momentum2: 0.99
  weight_decay: 0.15
  lr_policy: poly
  power: 1
  warmup: 15
  ema: 0.99  # The average of the weights is good long before the rate has fallen.
  precision: auto
  epochs: 4
  test_interval: 0.6 epochs
  test_batch_size: 250
