"""Small data sets, and the data stages run on them without a pipeline."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from orchestrator.data.convert import Conversion, conversion_settings, open_datasets, read_conversion
from orchestrator.data.convert import convert as run_convert
from orchestrator.data.dataset import Dataset
from orchestrator.data.kinds.image import Image
from orchestrator.data.manifest import make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.scan import Scan, scan
from orchestrator.errors import InputError
from orchestrator.formats.datum import encode_datum
from orchestrator.formats.leveldb_store import LevelDbWriter
from orchestrator.formats.lmdb_store import LmdbWriter
from orchestrator.tasks.task import task_named
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer
from tests.conftest import need_plyvel


def pixels(seed, shape=(3, 6, 8)):
    """Channels first, BGR."""
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save_image(path, planes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower() or ".png", planes.transpose(1, 2, 0))[1])
    return path


def write_list(folder, labels, name="train.txt", first=0, shape=(3, 6, 8)):
    """An image for each label, numbered from `first`."""
    lines = []
    for number, label in enumerate(labels, first):
        save_image(folder / f"{number}.png", pixels(number, shape))
        lines.append(f"{number}.png {label}\n")
    (folder / name).write_text("".join(lines))
    return folder / name


def write_datums(path, contents, labels=None, leveldb=False):
    labels = [None] * len(contents) if labels is None else labels
    return write_records(path, [encode_datum(*pair) for pair in zip(contents, labels, strict=True)], leveldb)


def write_records(path, values, leveldb=False):
    if leveldb:
        need_plyvel()
    with (LevelDbWriter if leveldb else LmdbWriter)(path) as writer:
        writer.write([(b"%08d" % number, value) for number, value in enumerate(values)])
    return path


def manifest_of(train, convert=None, **data):
    return make_manifest(
        DataOptions(train=train, **{"val": 0, **data}),
        ConvertOptions(**convert or {}),
        task_named(data.get("task", "classify")),
    )


def scanned(train, convert=None, **data):
    return scan(manifest_of(train, convert, **data), FileHashes(None, writable=False), Observer())


def findings(result):
    return {finding.kind: finding for finding in result.findings}


@dataclass
class Converted:
    scan: Scan
    folder: Path
    conversion: Conversion
    splits: dict[str, Dataset]

    def all(self, field="data", split="train"):
        return self.splits[split].take(np.arange(len(self.splits[split])))[field]


def converted(out, train, convert=None, observer=None, **data):
    """Into a folder of `out` named by its key, with the others there as earlier conversions."""
    options, result = ConvertOptions(**convert or {}), scanned(train, convert, **data)
    folder = out / content_key(conversion_settings(result.stored, options))
    folder.mkdir(parents=True, exist_ok=True)
    run_convert(result.stored, options, folder, sorted(out.iterdir()), observer or Observer())
    with open_datasets(result, options, folder) as splits:
        return Converted(result, folder, read_conversion(folder), splits)


def refusal(function, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def decode_image(content, reading):
    """As a trained model does."""
    return Image.of(reading).for_new_data().decode(content)
