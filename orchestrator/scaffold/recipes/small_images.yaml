{% include "_convert.yaml" %}
{% set length = epochs(samples=300000, least=3, most=60) %}
{% if length == 60 and task.has_one_class %}
transform:
  mixup: 0.2  # Trains on blends of two images, so that a small set is not learned by heart.

{% endif %}
# A small network, trained from scratch. `num_output: classes` fits the last layer to the labels.
network:
  layers:
    conv1: {type: Convolution, num_output: 32, kernel_size: 3, pad: 1}
    relu1: {type: ReLU}
    pool1: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    conv2: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1}
    relu2: {type: ReLU}
    pool2: {type: Pooling, pool: MAX, kernel_size: 2, stride: 2}
    fc3: {type: InnerProduct, num_output: 128}
    relu3: {type: ReLU}
    drop3: {type: Dropout, dropout_ratio: 0.25}
    fc4: {type: InnerProduct, num_output: classes}

solver:
  type: AdamW
  base_lr: 0.002
  lr_policy: cosine
  batch_size: 64
  epochs: {{ length }}
{% include "_precision.yaml" %}
