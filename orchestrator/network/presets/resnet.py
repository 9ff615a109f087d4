"""Residual networks. The layers are named as timm names its modules, with `_` for `.`, so its weights fit."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
COMMON_STD = 0.226
"""`transform.scale` is one number. What each channel's deviation differs by goes into the first convolution."""
