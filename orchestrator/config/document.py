"""A pipeline as it was written, with the line or override that each key came from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.config.yaml_file import read_yaml
from orchestrator.errors import Key, Place, Problem, hide_passwords, printable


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
    """The keys that the command line or a group of conf/ set, and the keys inside their values."""
    pinned_runs: dict[str, str] = field(default_factory=dict)
    """The keys of the runs that names in `network.weights` mean, where a sweep has settled that for all its trials."""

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

    def _nearest(self, key: Key) -> Place | None:
        parents = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[parent] for parent in parents if parent in self.places), None)


def read_document(path: Path) -> Document:
    """One file as it is written. `composition.resolved` lays overrides on it, and resolves its interpolations."""
    file = read_yaml(path)
    return Document(printable(path.stem), path.absolute(), given(file.content), file.places, file.problems)


def given(content: dict[str, Any], key: Key = ()) -> dict[str, Any]:
    """Without null values and the sections that they leave empty: both mean "not given"."""
    kept = {}
    for name, value in content.items():
        if isinstance(value, dict):
            value = given(value, (*key, name)) or None
        in_block = key[3:] if key[:2] == ("network", "blocks") else None
        # A layer or block that lacks its settings must be reported, not left out.
        if key in {("network", "layers"), ("network", "blocks")} or in_block == ("layers",):
            kept[name] = {} if value is None else value
        elif value is not None or in_block == ("args",):  # An argument without a value is a required one.
            kept[name] = value
    return kept


def copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: copied(item) for name, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list | tuple) else value


def dotted(key: Key) -> str:
    return ".".join(map(str, key))
