"""Compares the logits of our ResNets with timm's, from the same RGB pixels.

    python benchmarks/timm_parity.py --torch-python OTHER_VENV/bin/python

The other Python needs `timm`. Each side applies its own preprocessing, so that is compared too.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images

from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network, network_defaults
from orchestrator.network.executor import run_graph
from orchestrator.network.options import NetworkOptions
from orchestrator.network.weights import load_pretrained, weights_file
from orchestrator.tasks.task import task_of

LIMIT = 1e-3
IN_TIMM = """
import sys, numpy, timm, torch
model = timm.create_model(sys.argv[1], pretrained=True).eval()
pixels = numpy.load(sys.argv[2]) / 255
inputs = (pixels - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
with torch.no_grad():
    numpy.save(sys.argv[3], model(torch.tensor(inputs, dtype=torch.float32).permute(0, 3, 1, 2)).numpy())
"""


def timm_logits(python: str, preset: str, pixels: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "pixels.npy"), Path(folder, "logits.npy")
        np.save(given, pixels)
        subprocess.run([python, "-c", IN_TIMM, f"{preset}.a1_in1k", given, answer], check=True)
        return np.load(answer)


def our_logits(preset: str, pixels: np.ndarray) -> np.ndarray:
    options = NetworkOptions(preset=preset)
    labels = LabelMap(task="classify", labels=tuple(map(str, range(1000))))
    network = build_network(options, {"data": (3, 224, 224)}, task_of(labels), len(pixels))
    weights = load_pretrained(weights_file(f"hf://timm/{preset}.a1_in1k", download=True), network).weights
    defaults = network_defaults(options)
    inputs = (pixels - defaults["mean"]["values"]) * defaults["transform"]["scale"]
    return run_graph(network.deploy, weights, {"data": inputs[..., ::-1].astype(np.float32)}).blob("fc").numpy()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True)
    python = parser.parse_args().torch_python
    photos = load_sample_images().images
    pixels = np.stack([photo[100:324, left : left + 224] for photo in photos for left in (0, 200, 400)])
    differences = []
    for preset in ("resnet18", "resnet50"):
        theirs = timm_logits(python, preset, pixels)
        differences.append(np.abs(our_logits(preset, pixels) - theirs).max())
        print(f"{preset}: logits differ by at most {differences[-1]:.1e}; the largest is {np.abs(theirs).max():.1f}")
    return 0 if max(differences) <= LIMIT else 1


if __name__ == "__main__":
    raise SystemExit(main())
