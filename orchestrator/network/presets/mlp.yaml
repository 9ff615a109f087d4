# Two hidden layers of 500, for vectors or small images of any size.
mean: {kind: channel, std: true}

network:
  args: {width: 500}
  layers:
    fc1:   {type: InnerProduct, num_output: $width}
    relu1: {type: ReLU}
    fc2:   {type: InnerProduct, num_output: $width}
    relu2: {type: ReLU}
    fc3:   {type: InnerProduct, num_output: classes}

solver: {base_lr: 0.01, momentum: 0.9, weight_decay: 0.0005, batch_size: 64}
