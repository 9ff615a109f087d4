preset: lenet
