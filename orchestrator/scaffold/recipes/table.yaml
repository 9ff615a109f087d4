# Small networks that are averaged, with embedded categories and scaled numbers. The best weights are kept.
network:
  preset: tabular

solver:
  base_lr: $rate
  weight_decay: $decay
  batch_size: $batch
  max_iter: $iterations
  test_interval: $interval
  monitor: $monitor
