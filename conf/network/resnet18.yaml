preset: resnet18
