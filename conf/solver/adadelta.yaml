type: AdaDelta
base_lr: 1.0
momentum: 0.95
delta: 1e-6
