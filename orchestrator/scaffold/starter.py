"""A first pipeline file for some data: what was found, the `data` section, a recipe, and what to try next."""

import functools
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.config.interpolation import escaped
from orchestrator.config.json_schema import json_schema
from orchestrator.config.yaml_writer import inline
from orchestrator.data.manifest import make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.tables.types import OPEN_DATE_ORDER, OPEN_DECIMAL
from orchestrator.errors import InputError, Place, Problem, printable
from orchestrator.network.presets import PRESETS
from orchestrator.options import each_text
from orchestrator.scaffold.account import account, one_line
from orchestrator.scaffold.backbone import backbone_names
from orchestrator.scaffold.choosing import choose, preset_for, preset_named
from orchestrator.scaffold.discovery import discover
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.duration import Machine
from orchestrator.scaffold.job import Inputs, Job
from orchestrator.scaffold.recipe import Choice
from orchestrator.system import command_line, relative_path
from orchestrator.tasks.task import task_named

SCHEMA_FILE = "pipeline.schema.json"
_COMMENT_WIDTH = 118
_CHOICES = {OPEN_DECIMAL: ("point", "comma"), OPEN_DATE_ORDER: ("dmy", "mdy")}


def write_starter(draft: Draft, machine: Machine | None = None) -> list[str]:
    """For this machine, unless another is given. Returns some lines on what was found and chosen."""
    if draft.out.exists() or draft.out.is_symlink():
        problem = Problem("this file exists, and is left as it is", "give another name with --out", Place(draft.out))
        raise InputError(problem)
    try:
        return _write(draft, draft.out, machine)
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


def _write(draft: Draft, out: Path, machine: Machine | None) -> list[str]:
    asked = None if draft.preset is None else preset_named(draft.preset)
    inputs = Inputs.of(discover(draft))  # A large table is not held twice.
    section, preset = draft.section, preset_for(asked, inputs, task_named(draft.keys["task"]).per_pixel)
    convert = (PRESETS[preset]().defaults.get("convert", {}) if preset else {}) | inputs.convert
    options = DataOptions(**section), ConvertOptions(**convert)
    found = make_manifest(*options, task_named(section["task"]), draft.hashes, sheets=draft.sheets)
    section |= found.labels.learned if found.labels.learned.keys() <= DataOptions.model_fields.keys() else {}
    if len(found.labels.shape) > 1 and not found.task.per_pixel:
        message = f"each target has the shape {found.labels.shape}, for which there is no ready network"
        raise InputError(
            Problem(message, "write `network.layers` by hand, with `data.task: regress`", Place(draft.given))
        )
    choice = choose(Job.of(inputs, found), machine or Machine.measured(), preset, bool(asked))
    lines = account(draft, found)
    blocks = [
        "\n# ".join([f"# yaml-language-server: $schema={SCHEMA_FILE}", *lines, "Paths are relative to this file."]),
        _block("data", _data_lines(section, out.parent.resolve(), holds_out="val" not in found.sources)),
        _comment(" ".join(choice.reasons)),
        choice.recipe.text,
        "\n".join(_next_steps(choice, out)),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write("\n\n".join(blocks) + "\n")
    if not (schema := out.with_name(SCHEMA_FILE)).exists():
        schema.write_text(_schema(), encoding="utf-8")
    return lines + choice.reasons


@functools.cache
def _schema() -> str:
    return json.dumps(json_schema(), indent=1)


def _next_steps(choice: Choice, out: Path) -> Iterator[str]:
    """A command stays on one line, so that it can be copied."""
    yield "# To try next:"
    for purpose, overrides, flags in choice.steps:
        yield _comment(f"{purpose}:")
        yield f"#   {one_line(command_line('run', *flags, f'pipeline={out}', *overrides))}"
    if choice.recipe.job.inputs.form == "images":
        yield _comment(f"`orchestrator init --preset NAME` has a recipe for each of {', '.join(backbone_names())}.")


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(text, _COMMENT_WIDTH, break_on_hyphens=False))


def _data_lines(section: dict[str, Any], folder: Path, holds_out: bool) -> dict[str, Any]:
    lines = {"train": section["train"]} | ({"val": 0.2} if holds_out else {}) | section
    if lines["task"] == DataOptions.model_fields["task"].default:
        del lines["task"]

    def written(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: written(each) for key, each in value.items()}
        return _relative(value, folder) if isinstance(value, Path) else value

    return dict(written(lines))


def _relative(path: Path, folder: Path) -> str:
    """Absolute where the two have nothing to do with each other."""
    path = path.parent.resolve() / path.name
    relative = Path(relative_path(path, folder))
    text = path.as_posix() if relative.parts.count("..") > 2 else relative.as_posix()
    if printable(text) != text:
        fix = "rename it, or write the pipeline file inside it with --out"
        raise InputError(Problem("this name is not UTF-8, so a pipeline file cannot hold it", fix, Place(path)))
    return f"./{text}" if text.startswith("~") else text


_REMARKS = {
    "task": "What the labels look like: classify, multilabel, regress or segment.",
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
        said = None if name == "types" or (key == "val" and not isinstance(value, float)) else _REMARKS.get(key)
        if key in ("columns", "types") and isinstance(value, dict):
            lines += _block(key, value, said).split("\n")
        else:
            lines.append(f"{_inline(key)}: {_inline(value)}" + (f"  # {said}" if said else ""))
    return "\n  ".join([f"{name}:" + (f"  # {remark}" if remark else ""), *lines]) if lines else ""


def _inline(value: Any) -> str:
    return inline(each_text(value, escaped))
