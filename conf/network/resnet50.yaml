preset: resnet50
