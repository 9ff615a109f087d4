"""Whether a heat map's hottest point lies on the object that decides the class, which is planted in a photo."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.photos import EVERYDAY, SETS
from benchmarks.rounds import BIN, output_of
from orchestrator.inference.deployed import Deployed
from orchestrator.pipeline.locate import locate_model
from orchestrator.workspace.layout import Workspace

FROZEN = ("convnext_tiny", "dinov2_small", "resnet18", "efficientnet_b0")
FROM_SCRATCH = ("lenet", "cifar10_quick", "resnet20")
SOLVER = {"type": "Adam", "base_lr": 0.001, "lr_policy": "cosine", "max_iter": 400, "batch_size": 32}
CLASSES, VALIDATED = ("checks", "rings", "stripes"), 60
Box = tuple[int, int, int]


def _write(folder: Path, size: int, trained: int) -> dict[Path, Box]:
    """A square of a sixteenth of each picture has its class's pattern. Gives those of validation."""
    random, photos, side = np.random.default_rng(0), sorted((SETS / EVERYDAY).rglob("*.jpg")), size // 4
    down, across = np.mgrid[:side, :side] / side
    patterns = (down * 4 // 1 + across * 4 // 1, np.hypot(down - 0.5, across - 0.5) * 6 // 1, down * 4 // 1)
    boxes = {}
    for number in range(VALIDATED + trained):
        picture = cv2.resize(cv2.imread(str(random.choice(photos))), (size, size), interpolation=cv2.INTER_AREA)
        (x, y), kind = random.integers(0, size - side, 2), number % len(CLASSES)
        picture[y : y + side, x : x + side] = np.where(patterns[kind][..., None] % 2, (255, 255, 255), (160, 40, 0))
        path = folder / ("val" if number < VALIDATED else "train") / CLASSES[kind] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), picture)
        boxes |= {path: (x, y, side)} if number < VALIDATED else {}
    return boxes


def main(scratch: Path, rounds: int) -> None:
    print("\nOf the pictures that are classified rightly, those whose hottest point is on the object. Chance is 6%.")
    large, small = _write(scratch / "large", 224, 120), _write(scratch / "small", 32, 3000)
    for preset in (*FROZEN, *FROM_SCRATCH):
        (folder := scratch / preset).mkdir()
        if preset in FROZEN:
            output_of(BIN / "orchestrator", "init", scratch / "large", "--preset", preset, folder=folder)
        else:
            data = {"train": "../small/train", "val": "../small/val"}
            pipeline = {"data": data, "convert": {"resize": 32}, "network": {"preset": preset}, "solver": SOLVER}
            (folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline | {"transform": {"pad": 0}}))
        output_of(BIN / "run", "pipeline=pipeline.yaml", folder=folder)
        deployed, hits = Deployed(locate_model("pipeline", Workspace.at(folder / "workspace"))), []
        for path, (x, y, side) in (large if preset in FROZEN else small).items():
            sample = {"data": deployed.model.data.kind.decode(path.read_bytes())[None]}
            if CLASSES[deployed.run(sample, [deployed.output])[0].argmax()] == path.parent.name:
                heat = deployed.heat(sample)[0]
                row, column = np.unravel_index(heat.argmax(), heat.shape)
                hits.append(y <= row < y + side and x <= column < x + side)
        print(f"  {preset:16}{sum(hits)} of {len(hits)}", flush=True)
        shutil.rmtree(folder)
