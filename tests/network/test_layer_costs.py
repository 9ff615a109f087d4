"""What each layer says of its cost and its window, held to what its computation does."""

import numpy as np
import pytest
import yaml

from orchestrator.network.layer import Call
from orchestrator.network.layout import to_caffe, to_runtime
from orchestrator.network.parsing import parse_layers
from orchestrator.tf import tf

IMAGE = (1, 4, 20, 18)


def layer_of(written):
    return parse_layers({"it": yaml.safe_load(f"{{type: {written}}}")})["it"]


def computed(layer, values, draw):
    shapes = [tuple(values.shape)]
    weights = [tf.constant(draw(slot.shape), tf.float32) for slot in layer.slots(shapes)]
    call = Call("it", [to_runtime(values)], weights, shapes, layer.output_shapes(shapes), True, None, 1, 1)
    return to_caffe(layer.forward(call))


def pixels_behind(layer, *places):
    """For each place in the output, the rows and columns of the input that have a gradient."""
    random = np.random.default_rng(0)
    image = tf.constant(random.normal(size=IMAGE), tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(image)
        output = computed(layer, image, lambda shape: random.uniform(0.1, 0.5, shape))
        values = [output[(0, 0, *place)[: len(output.shape)]] for place in places]
    return [np.argwhere(tf.convert_to_tensor(tape.gradient(value, image)).numpy().any((0, 1))) for value in values]


@pytest.mark.parametrize(
    "written",
    [
        "Convolution, num_output: 2, kernel_size: [3, 2], stride: [1, 2]",
        "Convolution, num_output: 2, kernel_size: 3, dilation: [2, 3], group: 2, pad: 1",
        "Deconvolution, num_output: 2, kernel_size: [4, 5], stride: 2, pad: 1",
        "Deconvolution, num_output: 2, kernel_size: [2, 3], stride: [3, 1]",
        "Deconvolution, num_output: 2, kernel_size: [3, 4], stride: 2, dilation: [2, 3]",
        "Pooling, pool: AVE, kernel_h: 3, kernel_w: 2, stride: [2, 1]",
        "LRN, local_size: 3, norm_region: WITHIN_CHANNEL",
        "LRN",
        "LayerNorm",
        "Upsample, scale: [2, 3]",
        "Upsample, scale: [1, 2], mode: bilinear",
        "Softmax",
        "Reshape, shape: [0, 4, -1, 18]",
    ],
)
def test_a_window_spans_the_pixels_that_have_a_gradient(written):
    layer = layer_of(written)
    window = layer.window([IMAGE])
    first = np.array([round(5 / step) if step < 1 else 2 for step in window.stride])
    found = pixels_behind(layer, *(first + step for step in range(7)))
    assert tuple(np.max([np.ptp(each, axis=0) + 1 for each in found if len(each)], axis=0)) == window.size
    assert tuple((found[6].min(0) - found[0].min(0)) / 6) == pytest.approx(window.stride)


@pytest.mark.parametrize(
    "written",
    [
        "InnerProduct, num_output: 2",
        "Pooling, pool: AVE, global_pooling: true",
        "MVN",
        "Attention",
        "LayerNorm, axis: 3",
        "Reduction, axis: 2",
        "Softmax, axis: -1",
    ],
)
def test_a_layer_that_reads_from_edge_to_edge_has_no_window(written):
    (pixels,) = pixels_behind(layer := layer_of(written), (0, 0))
    assert np.ptp(pixels[:, 1]) + 1 == IMAGE[3]
    assert layer.window([IMAGE]) is None


@pytest.mark.parametrize("written", ["Flatten", "Reshape, shape: [0, 0, 18, 20]", "ArgMax", "ArgMax, axis: 2"])
def test_nor_has_one_that_rearranges_the_pixels(written):
    assert layer_of(written).window([IMAGE]) is None


@pytest.mark.parametrize(
    "written",
    [
        "Convolution, num_output: 6, kernel_size: [3, 2], stride: 2, group: 2",
        "Convolution, num_output: 4, kernel_size: 3, dilation: 2, group: 4",
        "Deconvolution, num_output: 6, kernel_size: 3, stride: 2, group: 2",
        "InnerProduct, num_output: 5",
        "InnerProduct, num_output: 5, axis: 2, transpose: true",
    ],
)
def test_with_inputs_and_weights_of_one_the_outputs_add_up_to_the_multiply_adds(written):
    layer = layer_of(f"{written}, bias_term: false")
    assert layer.multiply_adds([(8, *IMAGE[1:])]) == computed(layer, tf.ones(IMAGE), np.ones).numpy().sum()


def test_attention_costs_the_matrix_products_that_it_runs():
    layer = layer_of("Attention, num_heads: 2")
    graph = tf.function(lambda: computed(layer, tf.ones(IMAGE), np.ones), autograph=False).get_concrete_function().graph
    products = [operation for operation in graph.get_operations() if "MatMul" in operation.type]
    costs = (each.outputs[0].shape.num_elements() * each.inputs[0].shape[-1] for each in products)
    assert layer.multiply_adds([IMAGE]) == sum(costs)
