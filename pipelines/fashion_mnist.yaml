# Zalando's Fashion-MNIST, from its IDX files. Debian's dataset-fashion-mnist puts them in `root`;
# for another folder: run pipeline=fashion_mnist data.root=FOLDER
data:
  root: /usr/share/datasets/fashion-mnist
  train: ${data.root}/train-images-idx3-ubyte.gz
  val: ${data.root}/t10k-images-idx3-ubyte.gz
  classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]

network:
  label_smoothing: 0.1
  layers:  # Pooling comes before BatchNorm and ReLU, which then have a quarter of the values to pass over.
    conv1: {type: Convolution, num_output: 32, kernel_size: 3, pad: 1, bias_term: false}
    pool1: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    norm1: {type: BatchNorm}
    scale1: {type: Scale, bias_term: true}
    relu1: {type: ReLU}
    conv2: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1, bias_term: false}
    norm2: {type: BatchNorm}
    scale2: {type: Scale, bias_term: true}
    relu2: {type: ReLU}
    conv3: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1, bias_term: false}
    pool3: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    norm3: {type: BatchNorm}
    scale3: {type: Scale, bias_term: true}
    relu3: {type: ReLU}
    drop3: {type: Dropout, dropout_ratio: 0.2}
    fc4: {type: InnerProduct, num_output: 128, bias_term: false}
    norm4: {type: BatchNorm}
    scale4: {type: Scale, bias_term: true}
    relu4: {type: ReLU}
    fc5: {type: InnerProduct, num_output: classes}

solver:
  type: AdamW
  batch_size: 128
  base_lr: 0.003
  weight_decay: 0.05
  lr_policy: cosine
  warmup: 50
  epochs: 7
  test_interval: 0.5 epochs
  test_batch_size: 250
