# Two hidden layers. Each feature is first given a mean of 0 and a deviation of 1.
network:
  preset: mlp

solver:
  type: AdamW
  base_lr: 0.001
  lr_policy: cosine
  batch_size: 64
  epochs: $epochs
