from types import SimpleNamespace

import numpy as np
import pytest

from tests.inference.making import CONVOLUTIONAL, picture, write_picture
from tests.support import run_here, write_pipeline


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A real run on non-square colour photos of mixed sizes, with a mean image, a crop and a mirror."""
    folder = tmp_path_factory.mktemp("trained")
    for split, count in (("train", 8), ("val", 3)):
        for channel, name in enumerate(("red", "green", "blue")):
            for index in range(count):
                rgb = picture(21 + index, 40 - index, seed=[len(split), channel, index]) // 2
                rgb[..., channel] += np.uint8(25)
                rgb[:9, :15] += np.uint8(90)  # So that the mean image is far from flat.
                write_picture(folder / split / name / f"{index}.png", rgb)
    content = {
        "data": {"train": "train", "val": "val"},
        "convert": {"resize": [12, 17]},
        "mean": {"kind": "image"},
        "transform": {"crop_size": 9, "mirror": True, "scale": "1/64"},
        "network": {"layers": CONVOLUTIONAL},
        "solver": {"batch_size": 8, "max_iter": 30, "test_interval": 10, "snapshot": 10},
    }
    summary = run_here(write_pipeline(folder / "colours.yaml", content))
    return SimpleNamespace(folder=folder, workspace=folder / "workspace", summary=summary)
