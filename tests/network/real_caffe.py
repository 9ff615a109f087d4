"""Runs many nets in one process of real Caffe, and the same nets here."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from orchestrator.network.executor import run_graph
from orchestrator.network.layout import to_runtime
from orchestrator.network.prototxt import read_prototxt
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.tf import tf


def write_job(folder, prototxt, inputs, *, train=False, backward=False, weights=None):
    """Without `weights`, Caffe draws some and saves them as weights.caffemodel."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.prototxt").write_text(prototxt)
    np.savez(folder / "inputs.npz", **inputs)
    job = {"train": train, "backward": backward, "weights": weights and str(weights)}
    (folder / "job.json").write_text(json.dumps(job))
    return folder


def run_jobs(caffe_home, folders):
    command = [caffe_home / "bin" / "python", Path(__file__).with_name("pycaffe_jobs.py"), *folders]
    quiet = os.environ | {"GLOG_minloglevel": "2", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=quiet)
    assert done.returncode == 0, done.stderr[-3000:]


def results(folder, kind):
    """Caffe's `output`, `seed` (the gradient put on each output), `gradient` or `after` (the weights)."""
    with np.load(folder / "results.npz") as saved:
        return {name.partition(":")[2]: saved[name] for name in saved if name.startswith(f"{kind}:")}


def network_of(path, inputs):
    shapes = {name: values.shape[1:] for name, values in inputs.items()}
    return build_caffe_net(read_prototxt(path), shapes, len(inputs["data"]))


def forward(graph, weights, inputs, randomness=None, dtype="float32"):
    """`inputs` are in Caffe's order."""
    fed = {name: to_runtime(tf.convert_to_tensor(values, tf.float32)) for name, values in inputs.items()}
    return run_graph(graph, weights, fed, randomness, dtype)


def assert_close(ours, theirs, what="", within=1e-4):
    """Within a share of the largest value."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape, what
    assert np.isfinite(theirs).all(), what
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=within * np.abs(theirs).max() + 1e-9, err_msg=what)
