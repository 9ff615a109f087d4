"""`example://digits/...`: the data of `mytask`, written on first use as the files that a user would bring."""

import importlib.util
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator.config.document import Document
from orchestrator.formats.images import encode_image
from orchestrator.workspace.files import partial_beside
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

SCHEME = "example://"
_VAL_SHARE = 0.2


@contextmanager
def with_examples(document: Document, workspace: Workspace, observer: Observer, writable: bool) -> Iterator[Document]:
    """The document with real paths for its examples: in the workspace, or for a dry run in a temporary folder."""
    data = document.content.get("data")
    named = data.items() if isinstance(data, dict) else ()
    wanted = {key: path for key, path in named if isinstance(path, str) and path.startswith(SCHEME)}
    if not isinstance(data, dict) or not wanted:
        yield document
        return

    def found_in(folder: Path) -> Document:
        paths = {key: folder / path.removeprefix(SCHEME) for key, path in wanted.items()}
        return replace(document, content=document.content | {"data": data | paths})

    folder = workspace.root / "examples"
    digits = folder / "digits"
    if writable:
        with workspace.lock("examples"):
            if not digits.exists():
                partial = partial_beside(digits)
                shutil.rmtree(partial, ignore_errors=True)
                _write_digits(partial)
                partial.rename(digits)
                observer.note(f"Wrote the example's images, train.txt and val.txt to {digits}")
    if digits.exists():
        yield found_in(folder)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _write_digits(Path(scratch) / "digits")
            yield found_in(Path(scratch))


def _write_digits(folder: Path) -> None:
    """scikit-learn's copy of the UCI handwritten digits, read as a file because importing it takes a second."""
    package = importlib.util.find_spec("sklearn")
    assert package is not None and package.origin is not None
    rows = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", np.int32, delimiter=",")
    images, labels = (rows[:, :-1] * 255 // 16).astype(np.uint8).reshape(-1, 1, 8, 8), rows[:, -1]

    held_out = np.zeros(len(labels), bool)
    random = np.random.RandomState(0)  # Its stream never changes between NumPy versions.
    for digit in range(10):
        members = np.flatnonzero(labels == digit)
        held_out[random.permutation(members)[: round(len(members) * _VAL_SHARE)]] = True

    (folder / "images").mkdir(parents=True)
    for number, image in enumerate(images):
        (folder / f"images/{number:04d}.png").write_bytes(encode_image(image, "png"))
    for name, chosen in {"train.txt": ~held_out, "val.txt": held_out}.items():
        lines = (f"images/{number:04d}.png {labels[number]}\n" for number in np.flatnonzero(chosen))
        (folder / name).write_text("".join(lines), encoding="utf-8")
