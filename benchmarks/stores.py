"""An LMDB that both we and Caffe read."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from orchestrator.formats.datum import encode_datum
from orchestrator.formats.lmdb_store import LmdbWriter


def write_store(path: Path, samples: Iterable[tuple[np.ndarray, int]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    records = ((b"%08d" % number, encode_datum(pixels, label)) for number, (pixels, label) in enumerate(samples))
    with LmdbWriter(path) as writer:
        while chunk := list(itertools.islice(records, 1000)):
            writer.write(chunk)
