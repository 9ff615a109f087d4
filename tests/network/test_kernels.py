"""The forms that are faster on one device give the values and gradients of the portable one, or of a formula."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.network.executor import run_graph
from orchestrator.network.fast_convolution import Fourier, Winograd, best_methods, convolved
from orchestrator.network.weights import initial_weights
from orchestrator.network.windows import Sweep
from orchestrator.tf import tf
from tests.network.making import build
from tests.network.real_caffe import assert_close

FC = "\nfc: {type: InnerProduct, num_output: classes}"
WIDE = "conv: {type: Convolution, num_output: 64, kernel_size: 3, pad: 1}"


@st.composite
def methods(draw):
    kernel, pad = draw(st.integers(1, 7)), draw(st.integers(0, 4))
    size = draw(st.integers(max(1, kernel - 2 * pad), 14))
    sweep = Sweep(size, kernel, 1, pad, size + 2 * pad - kernel + 1)
    return Fourier(sweep) if draw(st.booleans()) else Winograd(sweep, draw(st.integers(2, 9 - kernel)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(methods(), methods())
def test_each_method_is_a_convolution_for_any_window_and_tile(down, across):
    random, (rows, columns) = np.random.default_rng(0), (down.sweep, across.sweep)
    images = random.standard_normal((2, rows.size, columns.size, 3))
    weights = random.standard_normal((4, 3, rows.kernel, columns.kernel))
    seed = random.standard_normal((2, rows.steps, columns.steps, 4))
    margins = [(0, 0), (rows.pad,) * 2, (columns.pad,) * 2, (0, 0)]
    windows = sliding_window_view(np.pad(images, margins), weights.shape[2:], (1, 2))
    to_padded = np.zeros_like(np.pad(images, margins))
    for y, x in np.ndindex(*weights.shape[2:]):
        to_padded[:, y : y + rows.steps, x : x + columns.steps] += seed @ weights[:, :, y, x]

    tensors = [tf.constant(values, tf.float32) for values in (images, weights)]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        result = convolved(*tensors, down, across)
    to_images, to_weights = tape.gradient(result, tensors, tf.constant(seed, tf.float32))
    assert_close(result, np.einsum("nyxchw,ochw->nyxo", windows, weights))
    assert_close(to_weights, np.einsum("nyxchw,nyxo->ochw", windows, seed))
    assert_close(to_images, to_padded[:, rows.pad :, columns.pad :][:, : rows.size, : columns.size])


def test_it_is_taken_only_where_it_saves_time():
    def tiling(size, channels, stride=1, kernel=3, samples=16):
        return best_methods([Sweep(size, kernel, stride, kernel // 2, size // stride)] * 2, samples, channels, channels)

    assert [axis.tile for axis in tiling(14, 256)] == [5, 5]
    assert {type(axis) for axis in tiling(16, 32, kernel=5, samples=100)} == {Fourier}
    assert not any([tiling(32, 16), tiling(14, 256, stride=2), tiling(14, 256, kernel=1)])


def test_bfloat16_takes_the_smallest_tile_and_only_for_many_channels():
    sweeps = [Sweep(14, 3, 1, 1, 14)] * 2
    assert [axis.points for axis in best_methods(sweeps, 16, 256, 256, is_short=True)] == [4, 4]
    assert best_methods(sweeps, 16, 128, 256, is_short=True) is None


@pytest.mark.parametrize(("size", "samples"), [(1, 512), (2, 512), (7, 4)])
def test_bfloat16_convolves_few_tiles_directly(size, samples):
    assert best_methods([Sweep(size, 3, 1, 1, size)] * 2, samples, 512, 512, is_short=True) is None


def passes(network, images, kernels):
    """The first layer's output and every gradient, with the kinds of operation that made them."""
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0).items()}

    def both(images):
        done = run_graph(network.train, weights, {"data": images, "label": tf.zeros(images.shape[0])}, kernels=kernels)
        trained = [weights[name] for name, parameter in network.parameters.items() if parameter.trained]
        first = done.blob(network.train.nodes[0].outputs[0].name)
        return [first, *tf.gradients(done.blob("loss"), [images, *trained])]

    xla = kernels == "gpu"  # Without it, a CPU lacks some of those gradients.
    traced = tf.function(both, autograph=False, jit_compile=xla).get_concrete_function(tf.constant(images))
    return traced(images), {operation.type for operation in traced.graph.get_operations()}


def noise(network):
    channels, *size = network.train.inputs["data"]
    return np.random.default_rng(0).standard_normal((network.train.batch_size, *size, channels), np.float32)


@pytest.mark.parametrize(
    ("layer", "shape", "kernels", "absent"),
    [
        ("kernel_size: 3, pad: 1", (64, 8, 7), "cpu", "Conv2DBackpropFilter"),
        ("kernel_size: [5, 3], pad: [0, 1], group: 2", (128, 12, 8), "cpu", "Conv2DBackpropFilter"),
        ("kernel_size: [4, 3], stride: [4, 3]", (3, 14, 10), "cpu", "Conv2D"),
        ("kernel_size: 3, pad: [2, 1], stride: 2, dilation: 2", (3, 11, 9), "gpu", "SpaceToBatchND"),
        ("kernel_size: 3, pad: 1, stride: 2, group: 2", (4, 8, 8), "gpu", "Split"),
        ("kernel_size: 3, pad: 2, dilation: 2, group: 128", (128, 6, 6), "gpu", "DepthwiseConv2dNative"),
        ("kernel_size: 7, pad: 3, stride: 2", (3, 12, 12), "gpu", "PadV2"),
    ],
)
def test_each_form_of_a_convolution_agrees_with_the_portable_one(layer, shape, kernels, absent):
    network = build(f"conv: {{type: Convolution, num_output: 128, {layer}}}{FC}", shape=shape, batch_size=32)
    (plain, its_kinds), (fast, kinds) = (passes(network, noise(network), each) for each in ("portable", kernels))
    assert absent in its_kinds - kinds
    for found, expected in zip(fast, plain, strict=True):
        assert_close(found, expected)


def test_a_blank_region_gives_relu_exact_zeros_as_in_caffe():
    network = build(f"{WIDE}\nrelu: {{type: ReLU}}{FC}", shape=(64, 8, 8), batch_size=32)
    images = noise(network) * (np.arange(8) < 2)[:, None].astype(np.float32)
    (plain, _), (fast, kinds) = (passes(network, images, each) for each in ("portable", "cpu"))
    assert "Conv2DBackpropFilter" not in kinds and not np.any(fast[0][..., 3:])
    for found, expected in zip(fast, plain, strict=True):
        assert_close(found, expected)


def test_a_map_that_is_smaller_than_its_kernel_is_padded_first():
    network = build(WIDE + FC, shape=(8, 2, 2))
    assert "PadV2" in passes(network, noise(network), "cpu")[1]


def test_compiled_layers_have_the_gradients_of_plain_ones():
    layers = "norm: {type: LayerNorm}\ngelu: {type: GELU}\nattention: {type: Attention, num_heads: 2, bias_term: false}"
    network = build(layers + FC, shape=(256, 16, 16), batch_size=2)
    (plain, its_kinds), (fast, kinds) = (passes(network, noise(network), each) for each in ("portable", "cpu"))
    assert "Erf" in its_kinds - kinds
    for found, expected in zip(fast, plain, strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize(
    ("layer", "on_a_cpu"),
    [
        ("BatchNorm", {16: "bfloat16", 24: "float32"}),
        ("BatchNorm, use_global_stats: true", {24: "bfloat16"}),
        ("Convolution, num_output: 16, kernel_size: 3, group: 16", {16: "float32"}),
    ],
)
def test_only_a_cpu_keeps_its_slow_layers_in_float32(layer, on_a_cpu):
    def dtype_of(channels, kernels):
        network = build(f"a: {{type: Convolution, num_output: {channels}, kernel_size: 1}}\nb: {{type: {layer}}}{FC}")
        inputs = {"data": noise(network), "label": np.zeros(4, np.float32)}
        result = run_graph(network.train, initial_weights(network, 0), inputs, None, "bfloat16", kernels)
        return result.value(network.train.blobs["b"]).dtype.name

    assert {channels: dtype_of(channels, "cpu") for channels in on_a_cpu} == on_a_cpu
    assert {dtype_of(channels, "gpu") for channels in on_a_cpu} == {"bfloat16"}
