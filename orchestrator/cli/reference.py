"""docs/reference.md: every key and every layer, from the models that validate them."""

import inspect
import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestrator.config.json_schema import BOUNDS, DEFAULTS_MEANING
from orchestrator.config.schema import Pipeline
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import LAYERS, Layer, ParameterizedLayer
from orchestrator.network.options import BlockOptions
from orchestrator.network.written import PLACING_KEYS
from orchestrator.pipeline.run_options import RunOptions

_INTRODUCTION = """\
# Reference

| for the rules and limits of | see |
| --- | --- |
| what you give | [the pipeline file](reference/pipeline.md), [data](reference/data.md), \
[tables](reference/tables.md), [masks](reference/masks.md), [Caffe's files](reference/caffe.md) |
| what a run does | [networks](reference/networks.md), [training](reference/training.md), \
[sweeps](reference/sweeps.md), [the audit](reference/audit.md) |
| what you get | [MLflow and the report](reference/mlflow.md), [models](reference/models.md), \
[stored formats](reference/formats.md) |
| your own code | [the Python API](reference/python.md), [plugins](reference/plugins.md) |

This page has every key and layer. A preset or a prototxt brings defaults of its own, and some follow the data:
a run's recorded `pipeline.yaml` has those in effect.

<!-- Generated: orchestrator schema --markdown > docs/reference.md -->"""
_WORDS = {"integer": "whole number", "string": "text", "boolean": "true, false", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def reference() -> str:
    return "\n\n".join(_blocks())


def _blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield "## Keys of `run`"
    yield _table(RunOptions)
    yield "## The pipeline file"
    yield f"`defaults` stands beside these keys: {DEFAULTS_MEANING[0].lower()}{DEFAULTS_MEANING[1:]}"
    yield from _section(Pipeline, ())
    yield "### `network.blocks.NAME`"
    yield _table(BlockOptions)
    yield "## Layers"
    yield "Every layer takes these keys."
    yield "\n".join(
        [_table(Layer), *(f"| `{key}` | {takes} |  | {meaning} |" for key, (takes, meaning) in PLACING_KEYS.items())]
    )
    with_parameters = ", ".join(name for name, layer in LAYERS.items() if issubclass(layer, ParameterizedLayer))
    yield f"Layers with parameters ({with_parameters}) take these too."
    yield _table(ParameterizedLayer, without=Layer.model_fields)
    for name, layer in LAYERS.items():
        yield f"### {name}"
        yield inspect.getdoc(layer) or ""
        common = ParameterizedLayer if issubclass(layer, ParameterizedLayer) else Layer
        if table := _table(layer, without=common.model_fields):
            yield table
    yield "## Fillers"
    yield inspect.getdoc(Filler) or ""
    yield _table(Filler)


def _section(model: type[BaseModel], path: tuple[str, ...]) -> Iterator[str]:
    yield _table(model)
    for name, field in model.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield f"### `{'.'.join((*path, name))}`"
            yield from _section(field.annotation, (*path, name))


def _table(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    schemas = model.model_json_schema()["properties"]
    rows = [
        (f"`{name}`", _takes(schemas[name]), _default(field, schemas[name]), field.description or "")
        for name, field in model.model_fields.items()
        if name not in without
    ]
    lines = [("key", "takes", "default", "meaning"), ("---",) * 4, *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _takes(schema: dict[str, Any]) -> str:
    if isinstance(schema.get("type"), list):  # The short way to write a union of plain types.
        schema = {"anyOf": [{"type": kind} for kind in schema["type"]]}
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_takes(each) for each in schema["anyOf"] if each.get("type") != "null"))
    if "$ref" in schema:
        return "[filler](#fillers)" if schema["$ref"].endswith("Filler") else "mapping"
    if values := schema.get("enum") or schema.get("examples") or ([schema["const"]] if "const" in schema else []):
        return ", ".join(f"`{value}`" for value in values)
    kind = "path" if schema.get("format") == "path" else "list" if schema["type"] == "array" else schema["type"]
    schema = {BOUNDS.get(word, word): inner for word, inner in schema.items()}
    bounds = [f"{sign} {schema[word]:g}" for word, sign in _BOUNDS.items() if word in schema]
    return f"{_WORDS.get(kind, kind)} {', '.join(bounds)}".strip()


def _default(field: FieldInfo, schema: dict[str, Any]) -> str:
    if field.is_required():
        return "required"
    value = schema.get("default")
    if isinstance(field.default, BaseModel):
        value = field.default.model_dump(exclude_unset=True)
    if isinstance(value, list) and (len(value) == 1 or (len(value) == 2 and value[0] == value[1])):
        value = value[0]
    if value in (None, {}, []):
        return ""
    return "`" + json.dumps(value).replace('"', "") + "`"
