"""Whatever is written, the result is a network or our own error."""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.network.layer import LAYERS
from orchestrator.network.prototxt import read_prototxt
from orchestrator.network.weights import initial_weights
from orchestrator.tasks.custom import build_caffe_net
from tests.network.making import build
from tests.network.real_caffe import forward
from tests.network.test_caffe_nets import OLD_NET

NAMES = st.sampled_from(["data", "label", "l0", "l1", "x"])
NUMBERS = st.integers(-2, 4)
VALUES = NUMBERS | st.booleans() | st.lists(NUMBERS, max_size=3) | st.sampled_from(["classes", "AVE", "train", None])
REQUIRED = {"num_output": 3, "kernel_size": 2, "tiles": 2, "input_dim": 3, "shape": [0, -1]}


@st.composite
def layers(draw):
    kind = draw(st.sampled_from(list(LAYERS)))
    keys = [key for key in LAYERS[kind].model_fields if key not in ("type", "input", "output")]
    wiring = {"input": st.lists(NAMES, max_size=3), "output": st.lists(NAMES, max_size=2)}
    usable = {"type": kind, **{key: value for key, value in REQUIRED.items() if key in keys}}
    changes = draw(st.dictionaries(st.sampled_from(keys), VALUES, max_size=1))
    return usable | changes | draw(st.just({}) | st.fixed_dictionaries({}, optional=wiring))


@settings(max_examples=200)
@given(
    st.lists(layers(), min_size=1, max_size=2),
    st.sampled_from([(4,), (2, 4), (2, 4, 4)]),
    st.sampled_from([("classify", ()), ("classify", (2,)), ("regress", (3,)), ("multilabel", (3,))]),
)
@pytest.mark.slow
def test_layers_that_bind_give_the_shapes_that_they_promise(drawn, shape, labelling):
    written = {f"l{index}": layer for index, layer in enumerate(drawn)}
    written["fc"] = {"type": "InnerProduct", "num_output": "classes"}
    task, label = labelling
    try:
        network = build(written, shape=shape, task=task, label=label, batch_size=4)
    except (InputError, ValidationError):
        return
    done = forward(
        network.train, initial_weights(network, 0), {"data": np.ones((4, *shape)), "label": np.zeros((4, *label))}
    )
    for name, blob in network.train.blobs.items():
        assert done.blob(name).shape == blob.shape


TOKENS = re.findall(r"\S+", OLD_NET.read_text())


@settings(max_examples=150)
@given(st.integers(0, len(TOKENS) - 1), st.sampled_from(["", "0", "-1", "[", "}", "{ }", '"', "[]", "#", *TOKENS]))
def test_a_damaged_prototxt_never_gives_a_traceback(tmp_path_factory, position, token):
    path = tmp_path_factory.getbasetemp() / "damaged.prototxt"
    path.write_text("\n".join([*TOKENS[:position], token, *TOKENS[position + 1 :]]))
    with contextlib.suppress(InputError):
        net = read_prototxt(path)
        build_caffe_net(net, net.input_shapes, 2)
