"""A first pipeline file for some data. The recipes are the templates in recipes/."""

import json
import math
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import yaml

from orchestrator.config.interpolation import escaped
from orchestrator.config.json_schema import json_schema
from orchestrator.data.kinds.kind import FieldColumns, kind_of
from orchestrator.data.manifest import Manifest, make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Place, Problem, counted, printable
from orchestrator.scaffold.discovery import discover
from orchestrator.tasks.task import task_named, task_of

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


def write_starter(data: Path, out: Path) -> str:
    """Returns a line on what was found."""
    if out.exists() or out.is_symlink():
        raise InputError(Problem("this file exists, and is left as it is", "give another name with --out", Place(out)))
    section, train = discover(data)
    recipe, convert = _choose(train)
    shape_of = {"resize": _PHOTO_SIDE, "channels": 3} if recipe is _PHOTOS else {}
    found = make_manifest(DataOptions(**section), ConvertOptions(**shape_of | convert), task_named(section["task"]))
    task = task_of(found.labels)
    if len(found.labels.shape) > 1:
        message = f"each target has the shape {found.labels.shape}, for which there is no ready network"
        raise InputError(Problem(message, "write `network.layers` by hand, with `data.task: regress`", Place(data)))
    transform: dict[str, Any] = {}
    if recipe is _PHOTOS and task.may_be_positions:
        convert, transform = convert | {"resize": _PHOTO_CROP}, {"mirror": False}
    if found.kinds["data"].bits == 16:
        convert |= {"depth": 16}
    epochs = min(max(math.ceil(recipe.samples_seen / len(train)), recipe.epochs[0]), recipe.epochs[-1])
    smoothing = 0 if task.amounts else 0.1
    description = _described(found)
    blocks = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}\n# {description}\n# Paths are relative to this file.",
        _block("data", _data_lines(section, out.parent.resolve())),
        _block("convert", convert),
        _block("transform", transform),
        Template((Path(__file__).with_name("recipes") / recipe.template).read_text("utf-8")).substitute(
            epochs=epochs, smoothing=smoothing
        ),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write("\n\n".join(filter(None, blocks)))
    if not (schema := out.with_name(SCHEMA_FILE)).exists():
        schema.write_text(json.dumps(json_schema(), indent=1), encoding="utf-8")
    return description


def _choose(train: Samples) -> tuple[_Recipe, dict[str, Any]]:
    """With the `convert` keys that it needs."""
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


def _described(found: Manifest) -> str:
    text = f"{counted(len(found.sources['train']), 'sample')}, {task_of(found.labels).described()}."
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _data_lines(section: dict[str, Any], folder: Path) -> dict[str, Any]:
    lines = {"train": section["train"], "val": 0.2} | section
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
    return escaped(f"./{text}" if text.startswith("~") else text)


_REMARKS = {
    "task": "What the labels look like: classify, multilabel or regress.",
    "resize": "Every image is brought to this size.",
    "mirror": "A flip would not move the labels with the pixels.",
    "depth": "The images' 16 bits are kept.",
    "layout": "The arrays have their channels last.",
}


def _block(name: str, values: dict[str, Any]) -> str:
    lines = []
    for key, value in values.items():
        # A name such as 1e3 is text to PyYAML, and a number in a pipeline file.
        style = '"' if isinstance(value, str) and not (value[0].isalpha() and value.isprintable()) else None
        text = yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf)
        remark = "This share of train is held out." if isinstance(value, float) else _REMARKS.get(key)
        lines.append(f"  {key}: {text.strip()[1:-1]}" + (f"  # {remark}" if remark else ""))
    return "\n".join([f"{name}:", *lines]) if lines else ""
