type: RMSProp
base_lr: 0.0005
momentum: 0
rms_decay: 0.99
delta: 1e-8
