"""From a pipeline and its overrides to one document: the file over its defaults, then groups, then dotted keys."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.config.defaults_entries import DEFAULTS, DefaultsEntry
from orchestrator.config.defaults_list import UNREAD
from orchestrator.config.document import FROM_DEFAULTS, Document, built, dotted, given, value_at
from orchestrator.config.interpolation import resolve
from orchestrator.config.locating import EXPERIMENT, SECTIONS, own_groups
from orchestrator.config.overrides import Override, apply_override
from orchestrator.config.schema import Pipeline
from orchestrator.config.validation import MOST_MISTAKES, known_keys, our_name, unknown_key
from orchestrator.config.yaml_file import YamlFile
from orchestrator.errors import InputError, Key, Place, Problem, Problems, did_you_mean, printable
from orchestrator.options import as_number
from orchestrator.spelling import nearest

EXTENSION = "x-"
"""Top-level keys that start with this only hold anchors, and values for interpolations."""


def resolved(
    written: Document, overrides: Sequence[Override], config_dir: Path | None, run_keys: Collection[str]
) -> Document:
    """`run_keys` are the command's own, which only an override may give."""
    document = overridden(written, overrides, config_dir, run_keys)
    resolve(document)
    for key in document.overridden:
        _check_removal(document, key)
    document.content = {
        name: value for name, value in given(document.content).items() if not name.startswith(EXTENSION)
    }
    return document


def overridden(
    written: Document, overrides: Sequence[Override], config_dir: Path | None, run_keys: Collection[str]
) -> Document:
    """With its interpolations still unresolved."""
    plain_keys = {*run_keys, "pipeline", "seed"}
    choices = [None if each.key in plain_keys else each.as_choice(config_dir) for each in overrides]
    document = _with_choices(written, [*filter(None, choices)], config_dir)
    _check_sections(document, [*Pipeline.model_fields, DEFAULTS], {*run_keys, "pipeline"})
    problems = Problems()
    for override, choice in zip(overrides, choices, strict=True):
        if not choice:
            with problems.gather():
                apply_override(document, override)
    document.problems += problems.found
    if DEFAULTS in document.content:
        del document.content[DEFAULTS]
        problem = Problem("`defaults` is a key of a file", "choose a file with pipeline=FILE or +experiment=NAME")
        document.problems.append(document.place(replace(problem, key=(DEFAULTS,))))
    _check_sections(document, [*Pipeline.model_fields, *run_keys, "pipeline"], run_keys, [EXPERIMENT, *own_groups()])
    if not written.name and (lacking := [name for name in ("data", "network") if name not in document.content]):
        message = f"no pipeline was given, and the experiment has no `{lacking[0]}` of its own"
        fix = "add pipeline=FILE to the command, or `defaults: [{override /pipeline: NAME}]` to the experiment"
        raise InputError(*document.problems, Problem(message, fix))
    return document


def _with_choices(written: Document, choices: list[DefaultsEntry], config_dir: Path | None) -> Document:
    """A group of one section is more to the point than an experiment, and so is laid over it."""
    as_typed = written.path and Path(written.places.get((), Place(written.path)).file)
    root = written.source or YamlFile(written.content, written.places, path=as_typed)
    choices = sorted(choices, key=_depth)
    document = built(written.name, root, choices, config_dir)
    own = [problem for problem in written.problems if problem.kind != FROM_DEFAULTS]
    if any(problem.kind == UNREAD for problem in document.problems):  # All that it holds would be missed as well.
        raise InputError(*dict.fromkeys([*own, *document.problems]))
    experiments = (Path(name).name for entry in choices if entry.group == EXPERIMENT for name in entry.names)
    name = document.name or printable(re.sub(r"\.ya?ml$", "", next(experiments, "pipeline")))
    document = replace(document, name=name, path=written.path, pinned_runs=written.pinned_runs)
    document.problems[:0] = own
    for key in document.idle_nulls[:MOST_MISTAKES]:
        _check_removal(document, key)
    document.content = given(document.content)
    _doubt_mixed_data(document, choices)
    return document


def _depth(entry: DefaultsEntry) -> int:
    """`network/args` is laid after `network`, which would take it away again."""
    folders = str(entry.group).split("/")
    return len(folders) * (folders[0] in SECTIONS)


def _doubt_mixed_data(document: Document, choices: list[DefaultsEntry]) -> None:
    for entry in (entry for entry in choices if entry.group == "data"):
        for split in ("val", "test"):
            key = ("data", split)
            value = value_at(document.content, key)
            if value and as_number(value) is None and document.is_below(key, ("data", "train")):
                document.warnings.append(
                    f"{entry.place} gives `train`, but `data.{split}` is still that of {document.places[key]}. "
                    f"If it is another data set, give `{split}` there too, or `{split}: null`."
                )


def _check_sections(
    document: Document, known: list[str], run_keys: Collection[str], groups: Sequence[str] = ()
) -> None:
    homes = {name: section for section in Pipeline.model_fields for name in known_keys(Pipeline, (section,))}
    commands = {*run_keys, "hydra"}
    absent = {(name,) for name in Pipeline.model_fields if name not in document.content}
    unknown = [name for name in document.content if name not in known and not name.startswith(EXTENSION)]
    for name, value in [(name, document.content.pop(name)) for name in unknown][:MOST_MISTAKES]:
        problem = unknown_key((name,), [*known, *(group for group in groups if group != name)])
        if name in commands:
            problem = replace(problem, fix=f"it belongs on the command line: run pipeline=... {name}=...", meant=())
        elif (ours := our_name(name)) in homes:
            problem = replace(problem, fix=f"did you mean `{homes[ours]}.{ours}`?", meant=(homes[ours], ours))
        document.problems.append(document.place(problem))
        if (meant := problem.meant) in absent:  # Read as what was meant, its own mistakes show too.
            absent.remove(meant)
            document.content[str(meant[0])] = value
            document.places |= {(*meant, *key[1:]): at for key, at in document.places.items() if key[:1] == (name,)}


def _check_removal(document: Document, key: Key) -> None:
    """`solver.momentun=null` would otherwise do nothing, in silence."""
    parent = value_at(document.content, key[:-1])
    if len(key) > 1 and isinstance(parent, dict) and key[-1] in parent and parent[key[-1]] is None:
        known = known_keys(Pipeline, key[:-1])
        if known and key[-1] not in known:
            document.problems.append(document.place(unknown_key(key, known)))
        elif key[:-1] == ("network", "layers"):
            message = f"the pipeline file has no layer `{key[-1]}`, and `null` removes only the file's own"
            fix = f"to take one out of a preset, prototxt or block: {dotted(key)}.remove=true"
            near = nearest(str(key[-1]), (name for name in parent if name != key[-1]))
            fix = did_you_mean(near, [near]) if near else fix
            document.problems.append(document.place(Problem(message, fix, key=key)))
