type: AdaGrad
base_lr: 0.01
momentum: 0
delta: 1e-8
