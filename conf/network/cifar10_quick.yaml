preset: cifar10_quick
