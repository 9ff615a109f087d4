type: AdamW
base_lr: 0.001
momentum: 0.9
momentum2: 0.999
delta: 1e-8
weight_decay: 0.01
