preset: resnet20
