"""A pipeline as it was written, with the line or override that each key came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.config.defaults_entries import DEFAULTS, DefaultsEntry
from orchestrator.config.defaults_list import expand
from orchestrator.config.merging import Merged, holds_arguments, holds_layers, keys_in
from orchestrator.config.yaml_file import YamlFile, read_yaml
from orchestrator.errors import Key, Place, Problem, printable
from orchestrator.passwords import hide_passwords

FROM_DEFAULTS = "from defaults"
"""The kind of problem of what a file builds on. It holds only until the command's choices are known."""


@dataclass
class Document:
    name: str
    path: Path | None
    content: dict[str, Any]
    """Plain data. Text from a file is `Written`, so that a relative path knows its folder."""
    places: dict[Key, Place] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    """Mistakes that did not stop the reading, such as a duplicate key."""
    overridden: set[Key] = field(default_factory=set)
    """The keys that the command set, itself or by a bundled option of a group, and the keys inside their values."""
    added: set[Key] = field(default_factory=set)
    """The layers that an override, or a file that builds on another, has put behind those that were there."""
    pinned_runs: dict[str, str] = field(default_factory=dict)
    """The keys of the runs that names in `network.weights` mean, where a sweep has settled that for all its trials."""
    idle_nulls: list[Key] = field(default_factory=list)
    """The keys whose `null` took nothing away from a lower file, and so may be mistyped."""
    chosen: list[str] = field(default_factory=list)
    """The user's own options that the command chose, such as `experiment=fast`."""
    warnings: list[str] = field(default_factory=list)
    source: YamlFile | None = None
    """A file with `defaults`, which is laid again once the command's choices are known."""

    @classmethod
    def of(cls, name: str, content: dict[str, Any], places: dict[Key, Place] | None = None) -> "Document":
        return cls(name, None, content, dict(places or {}))

    def place(self, problem: Problem) -> Problem:
        """The problem as the user is to see it: at its key's line, else at that of the nearest parent."""
        place = problem.place or self._nearest(problem.key)
        message = problem.message
        if place and str(place).startswith(f"{dotted(problem.key)}="):  # An override names its own key.
            message = message.removeprefix(f"{dotted(problem.key)}: ")
        uses = tuple(replace(use, place=use.place or self._nearest(use.key)) for use in problem.uses)
        fix = hide_passwords(problem.fix)
        return replace(problem, message=hide_passwords(message), fix=fix, place=place, uses=uses)

    def is_below(self, key: Key, other: Key) -> bool:
        """Whether `key` comes from a file that the file of `other` is laid over."""
        files = [place.file for each, place in self.places.items() if each[:1] == (DEFAULTS,)]
        lower, upper = (self.places[each].file if each in self.places else None for each in (key, other))
        return lower in files and upper in files[files.index(lower) + 1 :]

    def _nearest(self, key: Key) -> Place | None:
        parents = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[parent] for parent in parents if parent in self.places), None)


def read_document(path: Path) -> Document:
    """A file over its `defaults`. `composition.resolved` lays overrides on it, and resolves its interpolations."""
    return _written(printable(path.stem), read_yaml(path))


def document_of(content: dict[str, Any]) -> Document:
    """The same for a mapping like a file's content, whose `defaults` start from the current folder."""
    return _written("pipeline", YamlFile(content))


def _written(name: str, file: YamlFile) -> Document:
    document = built(name, file)
    problems = [*file.problems, *(replace(problem, kind=FROM_DEFAULTS) for problem in document.problems)]
    source = file if DEFAULTS in file.content else None
    return replace(document, content=given(document.content), problems=problems, source=source)


def built(name: str, root: YamlFile, chosen: Sequence[DefaultsEntry] = (), config_dir: Path | None = None) -> Document:
    """`root` with all that it builds on, and the command's choices over it. Its own problems are left out."""
    expansion, merged = expand(root, chosen, config_dir), Merged()
    path = root.path.absolute() if root.path else None
    document = Document(name or printable(expansion.pipeline or ""), path, merged.content, merged.places)
    document.problems, document.warnings = expansion.problems.found, expansion.warnings
    document.idle_nulls, document.added = merged.idle_nulls, merged.added
    for part in expansion.parts:
        merged.lay(part)
        if part.file is not root:
            document.problems += part.file.problems
        if part.bundled_as in chosen:
            document.overridden |= set(keys_in(part.file.content, part.package))
        if part.file.path:  # Even a file whose every key is replaced is an input.
            merged.places[DEFAULTS, str(part.file.path)] = Place(part.file.path)
    for key, place in root.places.items():  # The file itself, and the line of a key that was left empty.
        if not key or value_at(root.content, key) is None:
            merged.places.setdefault(key, place)
    bundled = [part.bundled_as for part in expansion.parts]
    own = (entry for entry in chosen if entry.names and entry not in bundled)
    document.chosen = [str(entry.place) for entry in own]
    return document


def given(content: dict[str, Any], key: Key = ()) -> dict[str, Any]:
    """Without null values and the sections that they leave empty: both mean "not given"."""
    kept = {}
    for name, value in content.items():
        if isinstance(value, dict):
            value = given(value, (*key, name)) or None
        if holds_layers(key) or key == ("network", "blocks"):  # One that lacks its settings must be reported.
            kept[name] = {} if value is None else value
        elif value is not None or holds_arguments(key):
            kept[name] = value
    return kept


def value_at(content: Any, key: Key) -> Any:
    for part in key:
        is_entry = isinstance(content, list) and isinstance(part, int) and part < len(content)
        content = content[part] if is_entry else content.get(part) if isinstance(content, dict) else None
    return content


def dotted(key: Key) -> str:
    return ".".join(map(str, key))
