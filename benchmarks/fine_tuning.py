"""`init` then `run` on 120 pictures a class, against logistic regression on the frozen network's features."""

import gzip
import json
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

import orchestrator
from benchmarks.fashion import DATA
from benchmarks.rounds import BIN, output_of, seconds_of

PAIRS = {"pullover and coat": (2, 4), "T-shirt and shirt": (0, 6)}
TRAIN, TEST = 120, 250
STRENGTHS = (0.01, 0.1, 1, 10)


def write_pair(labels: tuple[int, int], folder: Path) -> None:
    """Enlarged, so that `init` takes them for photos."""
    images, truth = (
        np.frombuffer(gzip.decompress((DATA / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    for label in labels:
        for number, image in enumerate(images.reshape(-1, 28, 28)[truth == label][: TRAIN + TEST]):
            path = folder / ("photos" if number < TRAIN else "test") / str(label) / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), cv2.resize(image, (256, 256), interpolation=cv2.INTER_CUBIC))


def baseline(folder: Path) -> list[float]:
    """It learns from all 120 a class, where the run holds a fifth out."""
    frozen = {"network.freeze": "pool", "solver.max_iter": 1, "workspace": folder / "workspace"}
    model = orchestrator.load(orchestrator.run(folder / "job.yaml", frozen).stages["export"].path or "")

    def features(split: str) -> tuple[np.ndarray, list[str]]:
        paths = sorted((folder / split).glob("*/*"))
        return model.features(paths, "pool").reshape(len(paths), -1), [path.parent.name for path in paths]

    train, test = features("photos"), features("test")
    return [LogisticRegression(C=strength, max_iter=5000).fit(*train).score(*test) for strength in STRENGTHS]


def compare_on(title: str, folder: Path) -> None:
    """`folder` has class folders under photos/ and test/."""
    seconds = seconds_of(BIN / "orchestrator", "init", "photos", "--out", "job.yaml", folder=folder)
    seconds += seconds_of(BIN / "run", "pipeline=job.yaml", folder=folder)
    printed = output_of(BIN / "orchestrator", "evaluate", "job", "test", "--json", folder=folder)
    accuracy = json.loads(printed.splitlines()[0])["metrics"]["accuracy"]
    linear = baseline(folder)
    print(f"  {title}: {accuracy:.3f} in {seconds:.0f} s; logistic regression {min(linear):.3f} to {max(linear):.3f}")


def main(scratch: Path, rounds: int) -> None:
    print(f"\nAccuracy on {2 * TEST} other pictures, after {TRAIN} a class")
    for title, labels in PAIRS.items():
        write_pair(labels, scratch / title)
        compare_on(title, scratch / title)
