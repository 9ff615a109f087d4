"""`example://NAME/...`: the data of the bundled pipelines, written on first use as a user would bring it."""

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
from orchestrator.system import patiently
from orchestrator.workspace.files import partial_beside
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

SCHEME = "example://"
_VAL_SHARE = 0.2
_SIDE = 48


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
    names = sorted({path.removeprefix(SCHEME).partition("/")[0] for path in wanted.values()} & _EXAMPLES.keys())
    for name in names if writable else ():
        with workspace.lock("examples"):
            if not (folder / name).exists():
                partial, (write, content) = partial_beside(folder / name), _EXAMPLES[name]
                shutil.rmtree(partial, ignore_errors=True)
                write(partial)
                patiently(partial.rename, folder / name)
                observer.note(f"Wrote the example's {content} to {folder / name}")
    if all((folder / name).exists() for name in names):
        yield found_in(folder)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for name in names:
                _EXAMPLES[name][0](Path(scratch) / name)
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


def _write_shapes(folder: Path) -> None:
    """Each picture has a disc and a box in any colours, so that only their outlines tell them apart."""
    random = np.random.RandomState(0)
    rows, columns = np.indices((_SIDE, _SIDE))
    for split, count in (("train", 160), ("val", 40)):
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            image, mask = random.normal(70, 15, (3, _SIDE, _SIDE)), np.zeros((1, _SIDE, _SIDE), np.uint8)
            for index in random.permutation([1, 2]):
                row, column, radius = *random.randint(8, _SIDE - 8, 2), random.randint(6, 12)
                down, across = abs(rows - row), abs(columns - column)
                inside = (np.hypot(down, across) if index == 1 else np.maximum(down, across)) <= radius
                image[:, inside] = random.uniform(120, 240, (3, 1)) + random.normal(0, 15, (3, inside.sum()))
                mask[:, inside] = index
            pixels = image.clip(0, 255).astype(np.uint8)
            (folder / split / f"images/{number:03d}.png").write_bytes(encode_image(pixels, "png"))
            (folder / split / f"masks/{number:03d}_mask.png").write_bytes(encode_image(mask * np.uint8(127), "png"))
    (folder / "classes.csv").write_text("class,value\nbackground,0\ndisc,127\nbox,254\n", encoding="utf-8")


_EXAMPLES = {"digits": (_write_digits, "images, train.txt and val.txt"), "shapes": (_write_shapes, "images and masks")}
