"""A first pipeline file for some data. The recipes are the templates in recipes/."""

import json
import math
import os
import re
import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Any

from orchestrator.config.interpolation import escaped
from orchestrator.config.json_schema import json_schema
from orchestrator.config.yaml_writer import inline
from orchestrator.data.kinds.kind import FieldColumns, kind_of
from orchestrator.data.manifest import make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.samples import Samples
from orchestrator.data.tables.column import TableColumn
from orchestrator.data.tables.types import OPEN_DATE_ORDER, OPEN_DECIMAL
from orchestrator.errors import InputError, Place, Problem, printable
from orchestrator.options import each_text
from orchestrator.scaffold.account import account
from orchestrator.scaffold.discovery import discover
from orchestrator.scaffold.draft import Draft
from orchestrator.tasks.task import Task, task_named, task_of

SCHEMA_FILE = "pipeline.schema.json"
_SMALL_SIDE = 64
"""Images up to this size get too little from a network that learned on photos."""
_PHOTO_SIDE, _PHOTO_CROP = 256, 224


@dataclass(frozen=True)
class _Recipe:
    template: str
    samples_seen: int
    """In all, as far as `epochs` allows."""
    epochs: range


_PHOTOS = _Recipe("photos.yaml", 1600, range(3, 21))
_SMALL_IMAGES = _Recipe("small_images.yaml", 300_000, range(3, 61))
_VECTORS = _Recipe("vectors.yaml", 300_000, range(3, 101))
_TABLE = replace(_VECTORS, template="table.yaml")
_CHOICES = {OPEN_DECIMAL: ("point", "comma"), OPEN_DATE_ORDER: ("dmy", "mdy")}


def write_starter(draft: Draft) -> list[str]:
    """Returns some lines on what was found."""
    if draft.out.exists() or draft.out.is_symlink():
        problem = Problem("this file exists, and is left as it is", "give another name with --out", Place(draft.out))
        raise InputError(problem)
    try:
        return _write(draft, draft.out)
    except BaseException as error:
        for path in draft.made:
            path.unlink()
        if isinstance(error, InputError):
            raise InputError(*(_for_init(problem, draft) for problem in error.problems)) from None
        raise


def _for_init(problem: Problem, draft: Draft) -> Problem:
    """There is no file yet in which to set a key."""
    if values := _CHOICES.get(problem.kind):
        commands = draft.several("", [["--data", f"{problem.kind}={value}"] for value in values]).problems[0].fix
        return replace(problem, fix=f"{problem.fix}: {commands}")
    is_settable = re.search(r"`data\.(columns|on_error|encoding|sheet)", problem.fix)
    return (
        replace(problem, fix=f"{problem.fix}. `init` takes such a key as `--data KEY=VALUE`")
        if is_settable
        else problem
    )


def _write(draft: Draft, out: Path) -> list[str]:
    train = discover(draft)
    section, count = draft.section, len(train)
    recipe, convert = _choose(train)
    del train  # A large table is not held twice.
    shape_of = {"resize": _PHOTO_SIDE, "channels": 3} if recipe is _PHOTOS else {}
    options = DataOptions(**section), ConvertOptions(**shape_of | convert)
    found = make_manifest(*options, task_named(section["task"]), sheets=draft.sheets)
    section |= found.labels.learned if found.labels.learned.keys() <= DataOptions.model_fields.keys() else {}
    task = task_of(found.labels)
    if len(found.labels.shape) > 1:
        message = f"each target has the shape {found.labels.shape}, for which there is no ready network"
        raise InputError(
            Problem(message, "write `network.layers` by hand, with `data.task: regress`", Place(draft.given))
        )
    transform: dict[str, Any] = {}
    if recipe is _PHOTOS and task.may_be_positions:
        convert, transform = convert | {"resize": _PHOTO_CROP}, {"mirror": False}
    if found.kinds["data"].bits == 16:
        convert |= {"depth": 16}
    epochs = min(max(math.ceil(recipe.samples_seen / count), recipe.epochs[0]), recipe.epochs[-1])
    smoothing = 0 if task.amounts else 0.1
    lines = account(draft, found)
    blocks = [
        "\n# ".join([f"# yaml-language-server: $schema={SCHEMA_FILE}", *lines, "Paths are relative to this file."]),
        _block("data", _data_lines(section, out.parent.resolve(), holds_out="val" not in found.sources)),
        _block("convert", convert),
        _block("transform", transform),
        Template((Path(__file__).with_name("recipes") / recipe.template).read_text("utf-8")).substitute(
            epochs=epochs, smoothing=smoothing, **_table_solver(count, task)
        ),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write("\n\n".join(filter(None, blocks)))
    if not (schema := out.with_name(SCHEMA_FILE)).exists():
        schema.write_text(json.dumps(json_schema(), indent=1), encoding="utf-8")
    return lines


def _table_solver(rows: int, task: Task) -> dict[str, Any]:
    """More rows get larger batches and more of them, and need less decay: it should act over a few epochs."""
    batch = 128 if rows < 20_000 else 256 if rows < 200_000 else 512
    iterations = 200 * round(min(max(15 * rows / batch, min(rows / 2, 1200), 400), 8000) / 200)
    rate = 0.03 if rows < 20_000 else 0.015
    decay = float(f"{min(1, batch / (rate * 2.5 * rows)):.1g}")
    monitor = "val/mae" if task.amounts else "val/loss"
    return {
        "rate": rate,
        "decay": decay,
        "batch": batch,
        "iterations": iterations,
        "interval": iterations // 40,
        "monitor": monitor,
    }


def _choose(train: Samples) -> tuple[_Recipe, dict[str, Any]]:
    """With the `convert` keys that it needs."""
    if isinstance(train.columns["data"], TableColumn):
        return _TABLE, {}
    columns = FieldColumns("data", [(train, train.faults())], ConvertOptions())
    probed = list(columns.probe(kind_of(columns).read))
    train.close()
    if not probed:  # No file is there, which the manifest explains.
        return _PHOTOS, {}
    if len(probed[0].shape) != 3 or min(probed[0].shape[1:]) == 1:
        return _VECTORS, {}
    height, width = (round(statistics.median(one.shape[axis] for one in probed)) for axis in (1, 2))
    is_photo = all(one.shape[0] in (1, 3) and one.dtype == "uint8" for one in probed)
    if is_photo and max(height, width) > _SMALL_SIDE:
        return _PHOTOS, {}
    shrink = min(1, _SMALL_SIDE / math.sqrt(height * width))
    size = [max(1, round(side * shrink)) for side in (height, width)]
    # Files beyond those that were probed may have other sizes.
    return _SMALL_IMAGES, {"resize": size} if shrink < 1 or train.columns["data"].field is None else {}


def _data_lines(section: dict[str, Any], folder: Path, holds_out: bool) -> dict[str, Any]:
    lines = {"train": section["train"]} | ({"val": 0.2} if holds_out else {}) | section
    if lines["task"] == DataOptions.model_fields["task"].default:
        del lines["task"]
    return {key: _relative(value, folder) if isinstance(value, Path) else value for key, value in lines.items()}


def _relative(path: Path, folder: Path) -> str:
    """Absolute where the two have nothing to do with each other."""
    path = path.parent.resolve() / path.name
    relative = Path(os.path.relpath(path, folder))
    text = path.as_posix() if relative.parts.count("..") > 2 else relative.as_posix()
    if printable(text) != text:
        fix = "rename it, or write the pipeline file inside it with --out"
        raise InputError(Problem("this name is not UTF-8, so a pipeline file cannot hold it", fix, Place(path)))
    return f"./{text}" if text.startswith("~") else text


_REMARKS = {
    "task": "What the labels look like: classify, multilabel or regress.",
    "resize": "Every image is brought to this size.",
    "mirror": "A flip would not move the labels with the pixels.",
    "depth": "The images' 16 bits are kept.",
    "val": "This share of train is held out.",
    "types": "Each is a number, a category or a date. Columns in `ignore: [...]` are left out.",
    "shape": "A row's numbers are the pixels of an image of this size.",
    "label_pattern": "What the brackets find in an image's path is its label.",
    "blank_label": "What a blank means: absent, present or ignore.",
    "unsure_label": "What -1 means: absent, present or ignore.",
    "on_error": "Rows that cannot be read are left out, and listed.",
    "layout": "The arrays have their channels last.",
}


def _block(name: str, values: dict[str, Any], remark: str | None = None) -> str:
    lines = []
    for key, value in values.items():
        said = None if name == "types" or (key == "val" and isinstance(value, str)) else _REMARKS.get(key)
        if key in ("columns", "types") and isinstance(value, dict):
            lines += _block(key, value, said).split("\n")
        else:
            lines.append(f"{_inline(key)}: {_inline(value)}" + (f"  # {said}" if said else ""))
    return "\n  ".join([f"{name}:" + (f"  # {remark}" if remark else ""), *lines]) if lines else ""


def _inline(value: Any) -> str:
    return inline(each_text(value, escaped))
