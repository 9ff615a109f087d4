# A network that has learned from ImageNet's photos (47 MB, downloaded once), tuned to yours.
network:
  preset: resnet18
  weights: hf://timm/resnet18.a1_in1k
  freeze: layer2  # Up to here the weights stay as they are. Remove it if you have thousands of photos a class.
  label_smoothing: $smoothing

solver:
  type: AdamW
  base_lr: 0.001
  lr_policy: cosine
  warmup: 1 epoch
  batch_size: 16
  epochs: $epochs
