"""The layers that Caffe lacks, written the slow and plain way: in NumPy, in float64 and in Caffe's order.

Each takes the layer's inputs, then its parameters, then its keys.
"""

import math

import numpy as np


def rescale(x, factor, offset):
    return x * np.reshape(factor, (-1, 1, 1)) + np.reshape(offset, (-1, 1, 1))


def gelu(x, approximate=False):
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def hard_swish(x):
    return np.select([x <= -3, x >= 3], [0, x], x * (x + 3) / 6)


def _features(x, axis):
    return axis if axis is not None else 1 if x.ndim == 4 else -1


def layer_norm(x, factor, bias=0, *, axis=None, eps=1e-5, bias_term=True):
    rows = np.moveaxis(x, _features(x, axis), -1)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + eps)
    return np.moveaxis(rows * factor + bias, -1, _features(x, axis))


def attention(x, weight, bias=None, *, axis=None, num_heads=1, bias_term=True):
    samples = np.moveaxis(x, _features(x, axis), -1)
    matrices, biases = np.split(weight, 4), np.split(bias, 4) if bias_term else [0] * 4
    results = []
    for sample in samples:
        tokens = sample.reshape(-1, sample.shape[-1])
        parts = (np.split(tokens @ matrices[index].T + biases[index], num_heads, 1) for index in range(3))
        heads = []
        for queries, keys, values in zip(*parts, strict=True):
            shares = np.exp(queries @ keys.T / math.sqrt(keys.shape[1]))
            heads.append(shares / shares.sum(1, keepdims=True) @ values)
        results.append(np.hstack(heads) @ matrices[3].T + biases[3])
    return np.moveaxis(np.reshape(results, samples.shape), -1, _features(x, axis))


def upsample(x, like=None, *, mode="nearest", scale=2):
    axes = (2, 3) if x.ndim == 4 else (1,)
    for axis, factor in zip(axes, np.broadcast_to(scale, len(axes)), strict=True):
        old = x.shape[axis]
        new = old * factor if like is None else like.shape[axis]
        if mode == "nearest":
            x = x.take([math.floor(index * old / new) for index in range(new)], axis)
        else:
            centres = (np.arange(new) + 0.5) * old / new - 0.5
            shares = np.array([np.interp(centres, range(old), pixel) for pixel in np.eye(old)])
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ shares, -1, axis)
    return x


def _cubic(x, axis, new):
    """Keys' kernel with a = -3/4, over four pixels, of which those beyond the edge repeat it."""
    old, lines = x.shape[axis], []
    for centre in (np.arange(new) + 0.5) * old / new - 0.5:
        line = 0
        for tap in range(math.floor(centre) - 1, math.floor(centre) + 3):
            d = abs(centre - tap)
            share = np.polyval([1.25, -2.25, 0, 1] if d <= 1 else [-0.75, 3.75, -6, 3], d)
            line = line + share * x.take(min(max(tap, 0), old - 1), axis)
        lines.append(line)
    return np.stack(lines, axis)


def tokens(x, positions, class_token, *, grid):
    samples, channels, height, width = x.shape
    kept = positions[1:].reshape(*np.broadcast_to(grid, 2), channels)
    pixels = x.transpose(0, 2, 3, 1) + _cubic(_cubic(kept, 0, height), 1, width)
    first = np.broadcast_to(class_token + positions[0], (samples, 1, channels))
    return np.concatenate([first, pixels.reshape(samples, -1, channels)], 1)


def token_pooling(*inputs, pool="BOTH"):
    wanted = {"CLASS": [0], "AVE": [1], "BOTH": [0, 1]}[pool]
    return np.hstack([(x[:, 0], x[:, 1:].mean(1))[part] for x in inputs for part in wanted])


def token_grid(tokens, image):
    return tokens[:, 1:].transpose(0, 2, 1).reshape(len(tokens), -1, *image.shape[2:])


def softmax_dice_loss(scores, labels, ignore_label=None, dice_weight=1):
    losses = []
    for own, true in zip(scores.reshape(*scores.shape[:2], -1), labels.reshape(len(labels), -1).round(), strict=True):
        own, true = own[:, true != ignore_label], true[true != ignore_label].astype(int)
        shares = np.exp(own) / np.exp(own).sum(0)
        dice = [2 * shares[c, true == c].sum() / (shares[c].sum() + (true == c).sum()) for c in set(true)]
        losses.append(-np.log(shares[true, range(len(true))]).mean() + dice_weight * (1 - np.mean(dice)))
    return np.mean(losses)


def _steps(x, axis):
    steps = np.moveaxis(x, (2 if x.ndim == 4 else 1) if axis is None else axis, 0)
    return steps.reshape(*steps.shape[:2], -1)


def lstm(x, weight, bias, hidden_weight, num_output, axis=None):
    hidden = cell = np.zeros((len(x), num_output))
    outputs = []
    for step in _steps(x, axis):
        *gates, candidate = np.split(step @ weight.T + bias + hidden @ hidden_weight.T, 4, 1)
        let_in, keep, let_out = (1 / (1 + np.exp(-gate)) for gate in gates)
        cell = keep * cell + let_in * np.tanh(candidate)
        outputs.append(hidden := let_out * np.tanh(cell))
    return np.stack(outputs, 1)


def rnn(x, weight, bias, hidden_weight, output_weight, output_bias, num_output, axis=None, last_step=False):
    hidden, outputs = np.zeros((len(x), num_output)), []
    for step in _steps(x, axis):
        hidden = np.tanh(step @ weight.T + bias + hidden @ hidden_weight.T)
        outputs.append(np.tanh(hidden @ output_weight.T + output_bias))
    return outputs[-1] if last_step else np.stack(outputs, 1)


FORMULAS = {
    "LSTM": lstm,
    "RNN": rnn,
    "TokenGrid": token_grid,
    "SoftmaxDiceLoss": softmax_dice_loss,
    "Tokens": tokens,
    "TokenPooling": token_pooling,
    "Rescale": rescale,
    "GELU": gelu,
    "HardSwish": hard_swish,
    "LayerNorm": layer_norm,
    "Attention": attention,
    "Upsample": upsample,
}
