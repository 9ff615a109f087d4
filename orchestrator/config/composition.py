"""From a pipeline and its overrides to one document: the file, then groups, then dotted keys."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.config.document import Document, copied, given
from orchestrator.config.interpolation import resolve
from orchestrator.config.overrides import Override, apply_group, apply_override
from orchestrator.config.schema import Pipeline
from orchestrator.config.validation import MOST_MISTAKES, known_keys, our_name, unknown_key
from orchestrator.errors import Key, Problem, Problems, did_you_mean

EXTENSION = "x-"
"""Top-level keys that start with this only hold anchors, and values for interpolations."""


def resolved(
    written: Document, overrides: Sequence[Override], config_dir: Path | None, run_keys: Collection[str]
) -> Document:
    """`run_keys` are the command's own, which only an override may give."""
    document = overridden(written, overrides, config_dir, run_keys)
    resolve(document)
    _check_layer_names(document, written)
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
    document = replace(
        written,
        content=copied(written.content),
        places=dict(written.places),
        problems=list(written.problems),
        overridden=set(),
    )
    _check_sections(document, [*Pipeline.model_fields], run_keys)
    problems = Problems()
    for override in sorted(overrides, key=lambda override: not override.chooses_group):
        with problems.gather():
            if override.chooses_group:
                apply_group(document, override, config_dir)
            else:
                apply_override(document, override)
    document.problems += problems.found
    _check_sections(document, [*Pipeline.model_fields, *run_keys, "pipeline"], run_keys)
    return document


def _check_sections(document: Document, known: list[str], run_keys: Collection[str]) -> None:
    homes = {name: section for section in Pipeline.model_fields for name in known_keys(Pipeline, (section,))}
    commands = {*run_keys, "hydra"}
    absent = {(name,) for name in Pipeline.model_fields if name not in document.content}
    unknown = [name for name in document.content if name not in known and not name.startswith(EXTENSION)]
    for name, value in [(name, document.content.pop(name)) for name in unknown][:MOST_MISTAKES]:
        problem = unknown_key((name,), known)
        if name in commands:
            problem = replace(problem, fix=f"it belongs on the command line: run pipeline=... {name}=...", meant=())
        elif (ours := our_name(name)) in homes:
            problem = replace(problem, fix=f"did you mean `{homes[ours]}.{ours}`?", meant=(homes[ours], ours))
        document.problems.append(document.place(problem))
        if (meant := problem.meant) in absent:  # Read as what was meant, its own mistakes show too.
            absent.remove(meant)
            document.content[str(meant[0])] = value
            document.places |= {(*meant, *key[1:]): at for key, at in document.places.items() if key[:1] == (name,)}


def _check_layer_names(document: Document, written: Document) -> None:
    """An override with a mistyped name would otherwise add a layer, and be told that it lacks a type."""
    layers, before = (_at(each.content, ("network", "layers")) for each in (document, written))
    brought = any(_at(document.content, ("network", source)) for source in ("preset", "prototxt"))
    if brought or not isinstance(layers, dict) or not isinstance(before, dict):
        return
    for name in [name for name, layer in layers.items() if name not in before and _at(layer, ("type",)) is None]:
        del layers[name]
        problem = Problem(f"there is no layer `{name}`", did_you_mean(name, before), key=("network", "layers", name))
        document.problems.append(document.place(problem))


def _check_removal(document: Document, key: Key) -> None:
    """`solver.momentun=null` would otherwise do nothing, in silence."""
    parent = _at(document.content, key[:-1])
    if len(key) > 1 and isinstance(parent, dict) and key[-1] in parent and parent[key[-1]] is None:
        known = known_keys(Pipeline, key[:-1])
        if known and key[-1] not in known:
            document.problems.append(document.place(unknown_key(key, known)))
        elif key[:-1] == ("network", "layers"):
            message = f"the pipeline file has no layer `{key[-1]}`, and `null` removes only the file's own"
            fix = f"to take one out of a preset or prototxt: {dotted(key)}.remove=true"
            document.problems.append(document.place(Problem(message, fix, key=key)))


def _at(content: Any, key: Key) -> Any:
    for part in key:
        content = content.get(part) if isinstance(content, dict) else None
    return content
