"""A composed pipeline as the content of one file, which means the same wherever it is saved."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from orchestrator.config.composition import EXTENSION
from orchestrator.config.document import Document, given, value_at
from orchestrator.config.interpolation import escaped, resolve
from orchestrator.config.merging import copied
from orchestrator.config.schema import Pipeline
from orchestrator.errors import Key, Problems
from orchestrator.options import anchored, each_text
from orchestrator.system import relative_path

_LENGTHS = [("solver", "epochs"), ("solver", "max_iter")]


def standalone(document: Document, folder: Path | None = None, *, resolved: bool = False) -> dict[str, Any]:
    """Of a document from `composition.overridden`. Its text is ready for a file: a plain `${` is escaped.

    Paths are absolute, or relative to `folder`. Unless `resolved`, an interpolation stays where it will give the
    same value there. Raises the document's problems.
    """
    now, values = datetime.now(), replace(document, problems=list(document.problems))
    resolve(values, now)
    Problems(values.problems).raise_any()
    final = with_paths(_of_a_file(values), folder)
    if resolved:
        return dict(each_text({name: final[name] for name in final if not name.startswith(EXTENSION)}, escaped))

    def mended(content: dict[str, Any]) -> Any:
        saved = Document.of("", content)
        resolve(saved, now)
        return _mixed(content, final, (), lambda key: value_at(saved.content, key) == value_at(final, key))

    content = _mixed(document.content, final, (), lambda key: True)
    while (better := mended(content)) != content:  # Writing one value out can change what another refers to.
        content = better
    return dict(content)


def _of_a_file(document: Document) -> dict[str, Any]:
    """Without the command's own keys, nor a length that an override displaced."""
    kept = {name: value for name, value in document.content.items() if name in Pipeline.model_fields}
    content = given({name: value for name, value in document.content.items() if name.startswith(EXTENSION)} | kept)
    if all(value_at(content, key) is not None for key in _LENGTHS) and document.overridden.intersection(_LENGTHS):
        for section, name in set(_LENGTHS) - document.overridden:
            del content[section][name]
    return content


def _mixed(written: Any, final: Any, key: Key, holds: Callable[[Key], bool]) -> Any:
    """The final values, with the written interpolations that still hold."""
    if isinstance(written, str) and "${" in written and holds(key):
        return str(written)
    if isinstance(final, dict):
        return {name: _mixed(value_at(written, (name,)), item, (*key, name), holds) for name, item in final.items()}
    if isinstance(final, list):
        return [_mixed(value_at(written, (at,)), item, (*key, at), holds) for at, item in enumerate(final)]
    return each_text(final, escaped)


def with_paths(content: dict[str, Any], folder: Path | None = None) -> dict[str, Any]:
    """Resolved content whose paths are absolute, or relative to `folder`. Their files need not exist."""
    content = copied(content)
    for (section, name), field in _path_fields().items():
        if (value := value_at(content, (section, name))) is not None:
            content[section][name] = _relocated(value, field, folder)
    return content


@functools.cache
def _path_fields() -> dict[tuple[str, str], TypeAdapter[Any]]:
    def takes_path(kind: Any) -> bool:
        return kind is Path or any(map(takes_path, get_args(kind)))

    return {
        (section, name): TypeAdapter(field.rebuild_annotation())
        for section, model in Pipeline.model_fields.items()
        for name, field in getattr(model.annotation, "model_fields", {}).items()
        if takes_path(field.annotation)
    }


def _relocated(value: Any, field: TypeAdapter[Any], folder: Path | None) -> Any:
    """Only the key's own check tells a path from a fraction, a run's name or a list of classes."""

    def check(value: Any) -> Any:
        try:
            return field.validate_python(value)
        except ValidationError:
            return None

    if isinstance(value, dict):  # A store for each field.
        return each_text(value, lambda text: _spelled(text, folder))
    if isinstance(value, list):  # Weights, or the names of classes.
        are_paths = not isinstance(meant := check(value), tuple) or any(isinstance(each, Path) for each in meant)
        return [_relocated(item, field, folder) for item in value] if are_paths else value
    meant = check(value)
    is_missing = meant is None and isinstance(value, str) and value and "://" not in value
    return _spelled(value, folder) if isinstance(meant, Path) or is_missing else value


def _spelled(value: Any, folder: Path | None) -> str:
    path = anchored(value)
    if os.path.realpath(plain := os.path.normpath(path)) == os.path.realpath(path):  # `..` after a link must stay.
        path = Path(plain)
    if folder is None or Path(str(value)).anchor or str(value).startswith("~"):
        return str(value) if str(value).startswith("~/") else str(path)
    return relative_path(path.parent.resolve() / path.name, folder.resolve())
