"""From image files to a store and its mean, against convert_imageset and compute_image_mean."""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

from benchmarks.rounds import BIN, caffe_tool, compare, seconds_of


@dataclass(frozen=True)
class Pictures:
    count: int
    size: tuple[int, int]
    """Width and height."""
    resize: int | None


SETS = {
    "photos of 500×375": Pictures(4000, (500, 375), 256),
    "photos of 12 megapixels": Pictures(60, (4000, 3000), 256),
    "images of 32×32": Pictures(50_000, (32, 32), None),
}


def write_pictures(pictures: Pictures, folder: Path) -> None:
    """Random views of scikit-learn's two photos, with grain so that large ones are as costly to decode as real ones."""
    random, photos = np.random.default_rng(0), load_sample_images().images
    grain = random.integers(0, 12, (*pictures.size[::-1], 3), np.uint8)
    (folder / "images").mkdir(parents=True)
    for number in range(pictures.count):
        top, left, bottom, right = random.integers(1, 100, 4)
        view = cv2.resize(photos[number % 2][top:-bottom, left:-right], pictures.size)
        cv2.imwrite(str(folder / f"images/{number}.jpg"), cv2.add(view, grain), [cv2.IMWRITE_JPEG_QUALITY, 90])
    (folder / "train.txt").write_text("".join(f"images/{n}.jpg {n % 2}\n" for n in range(pictures.count)))
    resize = f"convert: {{resize: {pictures.resize}}}\n" if pictures.resize else ""
    network = "network: {layers: {fc: {type: InnerProduct, num_output: classes}}}\n"
    (folder / "job.yaml").write_text(
        "data: {train: train.txt, val: 0}\nmean: {kind: image, std: false}\n" + resize + network
    )


def ours(folder: Path, *overrides: str) -> float:
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    return seconds_of(BIN / "run", "pipeline=job.yaml", "until=mean", *overrides, folder=folder)


def caffe(pictures: Pictures, folder: Path) -> float:
    shutil.rmtree(folder / "lmdb", ignore_errors=True)
    resize = [f"--resize_{side}={pictures.resize}" for side in ("height", "width") if pictures.resize]
    converting = seconds_of(caffe_tool("convert_imageset"), *resize, "./", "train.txt", "lmdb", folder=folder)
    return converting + seconds_of(caffe_tool("compute_image_mean"), "lmdb", "mean.binaryproto", folder=folder)


def main(scratch: Path, rounds: int) -> None:
    for number, (title, pictures) in enumerate(SETS.items()):
        folder = scratch / f"pictures{number}"
        write_pictures(pictures, folder)
        contestants = {"orchestrator": functools.partial(ours, folder)}
        if caffe_tool("caffe"):
            contestants["Caffe"] = functools.partial(caffe, pictures, folder)
        if pictures.size[0] > 2000:
            contestants["with reduced_decoding"] = functools.partial(ours, folder, "convert.reduced_decoding=true")
        compare(f"Converting {pictures.count:,} {title}, with the mean", "s", contestants, rounds)
        shutil.rmtree(folder)
