# Zalando's Fashion-MNIST, from its IDX files. Debian's dataset-fashion-mnist puts them in `root`;
# for another folder: run pipeline=fashion_mnist data.root=FOLDER
data:
  root: /usr/share/datasets/fashion-mnist
  train: ${data.root}/train-images-idx3-ubyte.gz
  val: ${data.root}/t10k-images-idx3-ubyte.gz
  classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]

network:
  layers:
    conv1: {type: Convolution, num_output: 32, kernel_size: 3, pad: 1}
    pool1: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    relu1: {type: ReLU}
    conv2: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1}
    pool2: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    relu2: {type: ReLU}
    fc3: {type: InnerProduct, num_output: 128}
    relu3: {type: ReLU}
    drop3: {type: Dropout, dropout_ratio: 0.25}
    fc4: {type: InnerProduct, num_output: classes}

solver:
  type: AdamW
  batch_size: 128
  base_lr: 0.003
  lr_policy: cosine
  warmup: 100
  epochs: 5
  test_interval: 1 epoch
