"""The keys of the `run` command, which stand beside those of the file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from orchestrator.config.composition import resolved
from orchestrator.config.document import Document
from orchestrator.config.overrides import Override
from orchestrator.config.validation import validate
from orchestrator.errors import InputError
from orchestrator.network.plugins.code import Plugin, read_file
from orchestrator.options import Count, NameIn, Options, Whole, Written, anchored, as_list, existing, mistake
from orchestrator.pipeline.stages.stage import stage_table

MAX_TRIALS = 1000


def _device(value: Any) -> str:
    name = str(value).lower()
    if not re.fullmatch(r"auto|cpu(:[1-9]\d?)?|gpu(:(all|\d+([,+]\d+)*))?", name):
        raise mistake(f"`{value}` is not a device", "use auto, cpu, gpu, gpu:1, gpu:0+2 or gpu:all")
    return name


def _plugins(value: Any) -> tuple[Plugin, ...]:
    """Read once, so that all trials of a sweep get the same source, whatever is edited meanwhile."""
    if any(isinstance(each, Written) for each in as_list(value)):
        raise mistake("a file cannot name code to run", "give the path itself on the command line")
    is_list = isinstance(value, str) and not os.path.exists(value)  # noqa: PTH110 - Path's raises for a long name.
    try:
        return tuple(read_file(existing(each)) for each in (value.split(",") if is_list else as_list(value)))
    except InputError as error:
        raise mistake(f"{error.problems[0].place}: {error.problems[0].message}", error.problems[0].fix) from None


Plugins = Annotated[
    tuple[Plugin, ...],
    PlainValidator(_plugins),
    PlainSerializer(lambda plugins: list(map(os.fspath, plugins))),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
UserPath = Annotated[Path, BeforeValidator(anchored)]
StageName = Annotated[str, NameIn(lambda: list(stage_table()))]


class RunOptions(Options):
    """How a pipeline is run, as opposed to what it computes."""

    workspace: UserPath = Field(Path("workspace"), description="Where everything is written.")
    device: Annotated[str, BeforeValidator(_device)] = Field(
        "auto",
        description="auto, cpu, gpu, gpu:1, gpu:0+2 or gpu:all. cpu:N tries a several-device run on N logical CPUs.",
    )
    dry_run: bool = Field(False, description="Check, and print the plan.")
    until: StageName | None = Field(None, description="Stop after this stage.")
    force: StageName | None = Field(None, description="Do this stage and those after it again.")
    summary: UserPath | None = Field(None, description="Write the summary to this file as JSON.")
    plugins: Plugins = Field((), description="A Python file with your own layers, or a list of them. They are run.")
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = Field(
        None, description="Search the intervals among the overrides with this many trials."
    )
    folds: Annotated[Whole, Field(ge=2, le=MAX_TRIALS)] | None = Field(
        None, description="Cross-validate: cut `data.train` into this many parts, and validate on each in turn."
    )

    def reaches(self, stage: str) -> bool:
        return self.until is None or _position(stage) <= _position(self.until)

    def forces(self, stage: str) -> bool:
        return self.force is not None and _position(stage) >= _position(self.force)

    @property
    def outcome(self) -> Literal["finished", "stopped"]:
        """Of a run in which nothing fails."""
        return "finished" if all(map(self.reaches, stage_table())) else "stopped"


def _position(stage: str) -> int:
    return list(stage_table()).index(stage)


def compose(
    written: Document, overrides: Sequence[Override], config_dir: Path | None = None
) -> tuple[Document, RunOptions]:
    """Mistakes go to the document's `problems`, so that the plan reports them together with its own."""
    document = resolved(written, overrides, config_dir, RunOptions.model_fields)
    run_keys = {name: document.content.pop(name) for name in RunOptions.model_fields if name in document.content}
    options, problems = validate(RunOptions, run_keys, ())
    document.problems += map(document.place, problems)
    if any(problem.key[:1] == ("plugins",) for problem in problems):  # The plan would miss each of its layers.
        raise InputError(*document.problems)
    return document, options or RunOptions(plugins=run_keys.get("plugins", ()))
