defaults: [colours]
network: {weights: exported, freeze: pool1}
transform: {views: 2}
solver: {max_iter: 10, base_lr: auto}
