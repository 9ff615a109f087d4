"""Recurrent nets, whose axis 0 is time: they give Caffe's results, or say why they cannot."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from orchestrator.caffe.deploy import deploy_model
from orchestrator.inference.predictor import Predictor
from tests.caffe.projects import (
    assert_same_weights,
    curves,
    data_layer,
    edit,
    line_of,
    write_solver,
    write_store,
    write_weights,
)
from tests.network.making import build, problems_of
from tests.network.real_caffe import assert_close, results, run_jobs, write_job
from tests.support import Listener

STEPS, STREAMS, BATCHES = 4, 2, 3
WORDS = f"""
layer {{ name: "words" type: "HDF5Data" top: "cont" top: "word" top: "next"
  hdf5_data_param {{ source: "words.txt" batch_size: {STEPS} }} }}
"""
BODY = """
layer { name: "embed" type: "Embed" bottom: "word" top: "embed"
  embed_param { input_dim: 5 num_output: 3 bias_term: false } }
layer { name: "lstm" type: "LSTM" top: "lstm" param { lr_mult: 2 } param { lr_mult: 2 }
  recurrent_param { num_output: 2 }
  bottom: "embed" bottom: "cont" bottom: "image" }
layer { name: "rnn" type: "RNN" top: "rnn" bottom: "lstm" bottom: "cont" param { decay_mult: 0 }
  recurrent_param { num_output: 3 } }
layer { name: "fc" type: "InnerProduct" bottom: "rnn" top: "fc" inner_product_param { num_output: 5 axis: 2 } }
"""
LOSS = """layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "next" top: "loss" loss_weight: 4
  softmax_param { axis: 2 } loss_param { ignore_label: -1 } }
"""
DEPLOY = """input: "cont" input_shape { dim: [4, 2] } input: "word" input_shape { dim: [4, 2] }
input: "image" input_shape { dim: [2, 3, 2, 2] }"""


def write_words(rows=STEPS * BATCHES, first=0):
    random = np.random.default_rng(0)
    cont = np.float32(random.random((rows, STREAMS)) < 0.8)
    cont[::STEPS] = 0
    cont[STEPS, 1] = first
    with h5py.File("words.h5", "w") as file:
        file["cont"], file["word"] = cont, np.float32(random.integers(0, 5, cont.shape))
        file["next"] = np.float32(random.integers(-1, 5, cont.shape))
    Path("words.txt").write_text("words.h5\n")


@pytest.fixture(autouse=True)
def captions(in_project_folder):
    """An image for each stream, and its words as the steps."""
    write_words()
    write_store("images", [0] * STREAMS * BATCHES, shape=(3, 2, 2))
    Path("net.prototxt").write_text(data_layer("images", tops=("image",), batch=STREAMS) + WORDS + BODY + LOSS)
    write_solver(momentum=0.9, iter_size=2, test_iter=BATCHES)
    write_weights(
        embed=[(5, 3)],
        lstm=[(8, 3), (8,), (8, 12), (8, 2)],
        rnn=[(3, 2), (3,), (3, 3), (3, 3), (3,)],
        fc=[(5, 3), (5,)],
    )


@pytest.mark.slow
def test_training_gives_caffes_weights(ours, real):
    theirs = curves(real("caffe train -solver solver.prototxt -weights start.caffemodel"))
    mine = curves(ours("train -solver solver.prototxt -weights start.caffemodel --shuffle=false"))
    assert_same_weights("ours_iter_20.caffemodel", "theirs_iter_20.caffemodel")
    losses = [key for key in theirs if key[0] == "loss" and key[1] < 20]
    assert [mine[key] for key in losses] == pytest.approx([theirs[key] for key in losses], rel=1e-4)


@pytest.mark.slow
def test_a_deploy_net_takes_a_whole_batch_of_any_length(caffe_home):
    random, listener = np.random.default_rng(0), Listener()
    blobs = {"cont": random.integers(0, 2, (6, 2)), "word": random.integers(0, 5, (6, 2))}
    blobs["image"] = random.standard_normal((2, 3, 2, 2))
    weights = Path("start.caffemodel")
    run_jobs(caffe_home, [write_job(Path("job"), DEPLOY.replace("[4,", "[6,") + BODY, blobs, weights=weights)])
    Path("deploy.prototxt").write_text(DEPLOY + BODY)
    predictor = Predictor(deploy_model(Path("deploy.prototxt"), weights, None, None, None, listener), True)
    assert "`data` (for `word`) of 4×2" in listener.text
    scores = predictor.predict(blobs | {"data": blobs["word"]}).scores
    assert_close(scores, results(Path("job"), "output")["fc"][None])


@pytest.mark.parametrize(
    ("change", "at", "said"),
    [
        (lambda: write_words(first=1), 'bottom: "embed"', "a `cont` of 1 at the first step of batch 1"),
        (lambda: write_words(first=2), 'bottom: "embed"', "a `cont` of 2 in batch 1"),
        (lambda: write_words(rows=13), "words.txt", "13 rows for batches of 4"),
        (lambda: write_words(rows=8), "words.txt", "has 2 batches, and `image` has 3"),
        (lambda: edit("net.prototxt", '"words.txt"', '"words.txt" shuffle: true'), "words.txt", "has `shuffle`"),
        (lambda: edit("net.prototxt", "scale: 0.01", "mirror: true"), "mirror", "has `mirror`"),
    ],
)
def test_what_would_differ_from_caffe_is_refused_at_its_line(refusal, change, at, said):
    change()
    message = refusal("train -solver solver.prototxt")
    assert f"net.prototxt:{line_of('net.prototxt', at)}: " in message
    assert said in message


def test_training_is_refused_where_caffe_is_at_fault_and_an_import_says_so(ours, refusal):
    twins = (
        f'layer {{ name: "{name}" type: "LSTM" bottom: "{bottom}" bottom: "cont" top: "{name}"\n'
        '  param { } param { lr_mult: 0 } param { name: "hidden" } recurrent_param { num_output: 3 } }\n'
        for name, bottom in (("first", "rnn"), ("second", "first"))
    )
    edit("net.prototxt", LOSS, "".join(twins) + LOSS)
    write_solver(clip_gradients=10)
    for said in (refusal("train -solver solver.prototxt"), ours("import solver.prototxt --out job.yaml")):
        assert "`second` shares its hidden_weight with `first`" in said
        assert "`first` has an `lr_mult` of 0" in said


def test_a_pipeline_cannot_feed_the_prototxt_its_own_samples():
    assert "separate samples" in problems_of(build, prototxt=Path("net.prototxt"))[0].message
