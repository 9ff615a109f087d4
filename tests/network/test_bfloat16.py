"""bfloat16 has 8 bits, so a kernel that sums in it is far off after a few hundred terms. These sums have thousands."""

import numpy as np
import pytest
from scipy.stats import norm

from orchestrator.inference.devices import processor_has_bfloat16
from orchestrator.network.executor import run_graph
from orchestrator.network.layer import LAYERS
from orchestrator.network.weights import initial_weights
from orchestrator.tf import tf
from tests.network.making import build

STEM = "stem: {type: Convolution, num_output: 16, kernel_size: 1, bias_term: false}"
DOT = "dot: {type: Pooling, pool: AVE, global_pooling: true}"
SMALL = "small: {type: Convolution, num_output: 256, kernel_size: 4, stride: 4}"
HEAD = "flat: {type: Reduction, axis: 1}\nrow: {type: Reshape, shape: [0, 1]}\nfc: {type: InnerProduct, num_output: 3}"
NEEDS_BFLOAT16 = pytest.mark.skipif(not processor_has_bfloat16(), reason="this processor trains in float32 alone")
CASES = [
    ("Convolution", "num_output: 8, kernel_size: 3", ""),
    ("Convolution", "num_output: 8, kernel_size: 3, group: 2", ""),
    ("Convolution", "num_output: 16, kernel_size: 3, group: 16, stride: 2", ""),
    ("Convolution", "num_output: 8, kernel_size: 3, dilation: 2", ""),
    ("Convolution", "num_output: 256, kernel_size: 3, pad: 1", SMALL),
    ("Deconvolution", "num_output: 4, kernel_size: 4, stride: 2", ""),
    ("InnerProduct", "num_output: 4, axis: 3", ""),
    ("InnerProduct", "num_output: 4, axis: 3, transpose: true", ""),
    ("Attention", "", "small: {type: Pooling, pool: AVE, kernel_size: 2, stride: 2}"),
    ("Scale", "bias_term: true", ""),
    ("Scale", "num_axes: 0", ""),
    ("Bias", "", ""),
    ("PReLU", "", ""),
    ("BatchNorm", "use_global_stats: true", ""),
    ("Pooling", "pool: AVE, kernel_size: 24", ""),
    ("Pooling", "pool: AVE, global_pooling: true", ""),
    ("Tile", "tiles: 1000, axis: 2", DOT),
    ("Upsample", "scale: [1000, 1]", DOT),
    ("Upsample", "scale: 40, mode: bilinear", DOT),
    ("TokenPooling", "", "rows: {type: Reshape, shape: [0, 1024, 16]}"),
    ("GELU", "", ""),
]


def output_and_gradients(network, dtype, kernels):
    images = np.random.default_rng(0).normal(1, 1, (16, 32, 32, 3)).astype(np.float32)
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0).items()}
    names = [name for name, each in network.parameters.items() if each.trained and not name.startswith("fc/")]

    @tf.function(autograph=False, jit_compile=kernels == "gpu")
    def both(images, weights):
        result = run_graph(network.train, weights, {"data": images, "label": tf.zeros(16)}, None, dtype, kernels)
        # Squared, since a constant gradient would be folded before XLA saw it.
        return [result.blob("it"), *tf.gradients(result.blob("it") ** 2, [weights[name] for name in names])]

    return dict(zip(["it", *names], both(images, weights), strict=True))


def errors_of(layers, kernels):
    network = build(f"{layers}\n{HEAD}", shape=(3, 32, 32), batch_size=16)
    exact, short = (output_and_gradients(network, dtype, kernels) for dtype in ("float32", "bfloat16"))
    return {name: np.linalg.norm(short[name] - values) / np.linalg.norm(values) for name, values in exact.items()}


@pytest.mark.parametrize("kernels", [pytest.param("cpu", marks=NEEDS_BFLOAT16), "gpu"])
@pytest.mark.parametrize(("kind", "settings", "before"), CASES)
def test_long_sums_stay_near_float32s(kind, settings, before, kernels):
    errors = errors_of(f"{STEM}\n{before}\nit: {{type: {kind}, {settings}}}", kernels)
    assert 0 < max(errors.values()) < 0.02, errors


def test_every_layer_that_learns_in_16_bits_is_among_them():
    learning = {
        name for name, layer in LAYERS.items() if layer.precision != "float32" and "param" in layer.model_fields
    }
    assert learning and learning <= {kind for kind, *_ in CASES}


@pytest.mark.parametrize("kernels", ["cpu", "gpu"])
def test_a_training_batch_norm_sums_its_scales_gradients_in_float32(kernels):
    layers = "norm: {type: BatchNorm}\nscale: {type: Scale, bias_term: true}\nit: {type: ReLU}"
    errors = errors_of(f"{STEM}\n{layers}", kernels)
    of_scale = [error for name, error in errors.items() if name.startswith("scale/")]
    assert len(of_scale) == 2 and 0 < max(of_scale) < 0.002, errors


@pytest.mark.parametrize("kernels", ["cpu", "gpu"])
def test_gelu_is_rounded_only_once(kernels):
    """In bfloat16, 1 + erf(x) would be 0 from about -3 down."""
    network = build(f"{STEM}\nit: {{type: GELU}}\n{HEAD}", shape=(1, 1, 4), batch_size=1)
    weights = {name: np.ones_like(values) for name, values in initial_weights(network, 0).items()}
    x = np.float32([-4, -3, -2, 1])
    result = run_graph(
        network.train, weights, {"data": x.reshape(1, 1, 4, 1), "label": [0.0]}, None, "bfloat16", kernels
    )
    assert result.value(network.train.blobs["it"]).dtype == tf.bfloat16
    np.testing.assert_allclose(result.blob("it")[0, 0, 0], x * norm.cdf(x), rtol=0.01)
