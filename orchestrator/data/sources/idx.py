"""IDX files, plain or gzipped. As in MNIST, train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte."""

import re
from pathlib import Path

from orchestrator.data.named_arrays import array_samples
from orchestrator.data.samples import Samples
from orchestrator.data.source import SOURCES, Request, Source
from orchestrator.formats.idx import is_idx, open_idx


@SOURCES.register("idx")
class Idx(Source):
    def recognises(self, path: Path, start: bytes) -> bool:
        return is_idx(start) or (path.is_file() and re.search(r"idx\d-ubyte", path.name) is not None)

    def read(self, path: Path, request: Request) -> Samples:
        arrays = {"data": open_idx(path)}
        if request.field == "data" and (file := labels_file(path)):
            arrays["label"] = open_idx(file)
            arrays["label"].name = file.name
        return array_samples(path, arrays, request)


def labels_file(images: Path) -> Path | None:
    if "images" not in images.name:
        return None
    name = re.sub(r"idx\d", "idx1", images.name.replace("images", "labels")).removesuffix(".gz")
    return next((file for file in (images.with_name(name), images.with_name(f"{name}.gz")) if file.is_file()), None)
