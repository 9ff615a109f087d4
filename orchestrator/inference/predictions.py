"""What a model says of its inputs, and the one writer of that: CSV, JSON lines or .npz, written as it comes."""

import itertools
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from orchestrator.errors import Finding, InputError, Problem
from orchestrator.formats.text import CsvWriter
from orchestrator.options import Shape, shown
from orchestrator.rows import in_blocks
from orchestrator.tasks.classes import best_few
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import CsvColumns, Label, Task, shortest
from orchestrator.workspace.files import replacing

INPUTS = "inputs"


@dataclass(frozen=True, eq=False)
class Prediction:
    input: str
    """The file's path, or the array's or store's row."""
    label: Label
    """The class's name or label; a list of them for several labels; for regression, the predicted numbers.

    For a mask, the classes in it, the largest first."""
    scores: np.ndarray
    """The network's output: for a classifier, a probability for each class."""
    mask: np.ndarray | None = None
    """At the input's size, in the values of training's masks; or in their colours, as height × width × RGB."""
    shares: dict[str, float] | None = None
    """Of the mask's pixels, by class."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """The predictions in the order of the inputs: by column in these fields, or by row through `[]` and `for`."""

    inputs: list[str]
    labels: list[Label]
    scores: np.ndarray
    skipped: tuple[Problem, ...] = ()
    """The inputs that could not be read, under `on_error="skip"`."""
    findings: tuple[Finding, ...] = ()
    """A table's unseen categories and new blanks, counted by column."""
    rows: tuple[int | None, ...] = ()
    """For the rows of a data frame, their positions in it."""
    unsure: list[bool] | None = None
    """For a classifier that was given a threshold: whether each answer's probability is below it."""
    masks: list[np.ndarray] | None = None
    shares: list[dict[str, float]] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> Prediction:
        of_mask = (self.masks[index], self.shares[index]) if self.masks and self.shares else (None, None)
        return Prediction(self.inputs[index], self.labels[index], self.scores[index], *of_mask)

    def __iter__(self) -> Iterator[Prediction]:
        return map(self.__getitem__, range(len(self)))


def joined_predictions(batches: Sequence[Predictions], shape: Shape) -> Predictions:
    """`shape` is that of a sample's scores, for when there is none."""

    def every(name: str) -> list[Any]:
        return [each for batch in batches for each in getattr(batch, name) or ()]

    scores = joined_values([(batch.inputs[0], batch.scores) for batch in batches], shape)
    optional = {name: every(name) or None for name in ("unsure", "masks", "shares")}
    return Predictions(every("inputs"), every("labels"), scores, (), (), tuple(every("rows")), **optional)


def joined_values(parts: Sequence[tuple[str, np.ndarray]], shape: Shape) -> np.ndarray:
    """Each part is a batch, with the name of its first sample."""
    for name, values in parts:
        require_same_shape(name, values, parts[0][1].shape[1:])
    return np.concatenate([values for _, values in parts]) if parts else np.empty((0, *shape), np.float32)


def check_printable(task: Task, shape: Shape, top: int | None, as_json: bool) -> None:
    """`shape` is of one sample's output."""
    if top and not task.ranks(shape):
        message = "--top ranks the classes of one label, and this model predicts something else"
        raise InputError(Problem(message, "leave out --top; --json gives every score"))
    if not (as_json or task.painter or task.fits_a_row(shape)):
        message = f"this model gives {shown(shape)} values for each input, which do not fit a row of a table"
        raise InputError(Problem(message, "save them with `--out FILE.npz`, or print them with --json"))


def write_csv(stream: TextIO, batches: Iterable[Predictions], task: Task, top: int | None) -> None:
    """The layout of `predict`."""
    _write_columns(
        stream, ([("input", batch.inputs), *task.prediction_columns(batch.scores, top)] for batch in batches)
    )


def write_comparison(stream: TextIO, splits: Mapping[str, ScoredSplit], task: Task) -> None:
    """The layout of a report's predictions.csv."""
    titles = ["split", "input", *task.comparison_titles]

    def batches() -> Iterator[CsvColumns]:
        yield [(title, []) for title in titles]
        for name, split in splits.items():
            names, tables = iter(split.names), [rows for rows in (split.scores, split.truth) if rows is not None]
            for scores, *truth in in_blocks(*tables) if split.scores is not None else ():
                first = [[name] * len(scores), list(itertools.islice(names, len(scores)))]
                yield list(zip(titles, first + task.comparison_cells(scores, *truth), strict=True))

    _write_columns(stream, batches())


def _write_columns(stream: TextIO, batches: Iterable[CsvColumns]) -> None:
    writer = CsvWriter(stream)
    for index, columns in enumerate(batches):
        header, cells = zip(*columns, strict=True)
        if index == 0:
            writer.writerow(header)
        writer.writerows(zip(*cells, strict=True))
        stream.flush()


def write_json(stream: TextIO, batches: Iterable[Predictions], task: Task, top: int | None) -> None:
    for batch in batches:
        best = best_few(task, batch.scores, top) if top else None
        for index, row in enumerate(batch):
            line = {"input": row.input, "label": row.label, "scores": shortest(row.scores)}
            line |= {} if batch.unsure is None else {"unsure": batch.unsure[index]}
            stream.write(json_line(line | {"top": best[index]} if best else line))
        stream.flush()


def write_shares(
    stream: TextIO, batches: Iterable[Predictions], save: Callable[[str, np.ndarray], Path] | None, as_json: bool
) -> None:
    """For masks: each class's share, and the file that `save` has put the mask in."""

    def lines() -> Iterator[dict[str, Any]]:
        for row in itertools.chain.from_iterable(batches):
            assert row.mask is not None and row.shares is not None
            saved = {"mask": str(save(row.input, row.mask))} if save else {}
            shares = {name: round(share, 6) for name, share in row.shares.items()}
            yield {"input": row.input, **saved, "label": row.label, "shares": shares}

    if as_json:
        stream.writelines(map(json_line, lines()))
    else:
        cells = ([*list(line.items())[:-2], *line["shares"].items()] for line in lines())
        _write_columns(stream, ([(title, [cell]) for title, cell in own] for own in cells))


def json_line(content: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda name: None)) + "\n"


def save_features(path: Path, batches: Iterable[tuple[list[str], Mapping[str, np.ndarray]]]) -> dict[str, Shape]:
    """Each layer under its name, and the rows' names under `inputs`. Returns the shapes; writes nothing for no rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    inputs: list[str] = []
    shapes: dict[str, Shape] = {}
    with ExitStack() as stack:
        # An array's header states its length, so the rows wait on disk until that is known.
        waiting = {}
        for names, layers in batches:
            for layer, values in layers.items():
                if layer not in waiting:
                    waiting[layer] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                require_same_shape(names[0], values, shapes.setdefault(layer, values.shape[1:]))
                waiting[layer].write(values.astype("<f4").tobytes())
            inputs += names
        shapes = {layer: (len(inputs), *shape) for layer, shape in shapes.items()}
        if not inputs:
            return shapes
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for layer, rows in waiting.items():
                with archive.open(f"{layer}.npy", "w", force_zip64=True) as entry:
                    header = {"descr": "<f4", "fortran_order": False, "shape": shapes[layer]}
                    np.lib.format.write_array_header_1_0(entry, header)
                    rows.seek(0)
                    shutil.copyfileobj(rows, entry)
            if INPUTS not in shapes:
                with archive.open(f"{INPUTS}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, np.array(inputs))
    return shapes


def require_same_shape(name: str, values: np.ndarray, earlier: Shape) -> None:
    if values.shape[1:] != earlier:
        message = f"{name} gives {shown(values.shape[1:])} values, and the inputs before it gave {shown(earlier)}"
        raise InputError(Problem(message, "one array holds one size: predict inputs of different sizes separately"))
