"""The U-Net and the decoder on DINOv2-small in eager PyTorch, with our loss and no augmentation."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

CLASSES, IGNORED = 3, 255
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def normed(reads, width, kernel=3, stride=1):
    convolution = nn.Conv2d(reads, width, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU())


def enlarged(small, like):
    return functional.interpolate(small, like.shape[2:], mode="bilinear")


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        down, up = [width * times for times in (1, 2, 4, 8, 8)], [width * times for times in (8, 4, 2, 1, 1)]
        levels = (nn.Sequential(nn.MaxPool2d(2), normed(a, b), normed(b, b)) for a, b in pairwise(down))
        self.down = nn.ModuleList([normed(3, width), *levels])
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(up))
        self.up = nn.ModuleList(normed(own + skip, own) for own, skip in zip(up[1:], down[-2::-1], strict=True))
        self.score = nn.Conv2d(width, CLASSES, 1)

    def forward(self, x):
        skips = [x := level(x) for level in self.down]
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = up(torch.cat([enlarged(narrow(x), skip), skip], 1))
        return self.score(x)


class Decoded(nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, use_mask_token=False)
        self.backbone = transformers.Dinov2Model(config)
        self.lateral = nn.ModuleList(normed(384, 96, 1) for _ in range(3))
        self.context, self.edges = normed(96, 32), nn.Sequential(normed(3, 16, 4, 2), normed(16, 32, 4, 2))
        self.score = nn.Sequential(normed(64, 32), nn.Conv2d(32, CLASSES, 1))

    def forward(self, x):
        read, edges = self.backbone(x, output_hidden_states=True).hidden_states[4::4], self.edges(x)
        grids = (self.backbone.layernorm(each)[:, 1:].mT.unflatten(2, (x.shape[2] // 14, -1)) for each in read)
        context = self.context(sum(lateral(grid) for lateral, grid in zip(self.lateral, grids, strict=True)))
        return enlarged(self.score(torch.cat([enlarged(context, edges), edges], 1)), x)


def loss_of(scores, labels):
    members = (labels == torch.arange(CLASSES, device=labels.device)[:, None, None]).float()
    logs, actual = scores.log_softmax(1), members.sum((2, 3))
    shares, known, present = logs.exp() * (labels != IGNORED), actual.sum(1), actual.clamp(max=1)
    entropy = -(members * logs).sum((1, 2, 3)) / known.clamp(min=1)
    dice = 2 * (shares * members).sum((2, 3)) / (shares.sum((2, 3)) + actual).clamp(min=1)
    return (entropy + (present * (1 - dice)).sum(1) / present.sum(1).clamp(min=1)).sum() / known.clamp(max=1).sum()


def training_step(name, images, masks, trained, tf32):
    """`trained` is the count of our network's parameters, which this one must have too."""
    net = (Decoded() if name == "dinov2_small" else UNet(32 if name == "unet_large" else 16)).to(DEVICE)
    assert sum(each.numel() for each in net.parameters()) == trained
    solver = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9, weight_decay=0.0001, fused=True)
    images, masks = torch.tensor(images).to(DEVICE), torch.tensor(masks).to(DEVICE)
    torch.backends.cudnn.benchmark = True

    def step():
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        solver.zero_grad()
        (loss := loss_of(net((images.float() - 120) / 58), masks)).backward()
        solver.step()
        return loss.detach()[None]

    return step
