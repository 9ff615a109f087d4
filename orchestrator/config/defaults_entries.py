"""The entries of one file's `defaults`, in Hydra's forms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.config.yaml_file import YamlFile
from orchestrator.errors import InputError, Key, Place, Problem, Problems

DEFAULTS = "defaults"
MAX_ENTRIES = 200
PIPELINE = "pipeline"
_SELF = "_self_"
_ENTRY_FORMS = "write a file's name, `_self_`, or a group with its option, as in [base, {solver: adam}, _self_]"


@dataclass(frozen=True, eq=False)
class DefaultsEntry:
    """One of a `defaults` list, or the command's choice from a group."""

    group: str | None
    """None for a file by its name."""
    names: tuple[str, ...]
    place: Place
    package: str | None = None
    optional: bool = False
    overrides: bool = False


def read_entries(file: YamlFile) -> tuple[list[DefaultsEntry | None], list[Problem]]:
    """In the order of laying, with None for the file itself."""
    written = file.content.get(DEFAULTS)
    items = written if isinstance(written, list) else [] if written is None else [written]
    entries: list[DefaultsEntry | None] = []
    problems = Problems()
    for index, item in enumerate(items[: MAX_ENTRIES + 2]):
        place = place_of(file, (DEFAULTS, index))
        with problems.gather():
            if item != _SELF:
                entries += _parsed(item, place)
            elif None in entries:
                raise InputError(Problem("`_self_` is listed twice", "remove one of the two", place))
            else:
                entries.append(None)
    entries += [None] * (None not in entries)
    # As in Hydra, an `override` has no place of its own: it is always below the file that says it.
    own = entries.index(None)
    late = [entry for entry in entries[own:] if entry and entry.overrides]
    entries = [*entries[:own], *late, *(entry for entry in entries[own:] if entry not in late)]
    return sorted(entries, key=lambda entry: entry is None or entry.group != PIPELINE), problems.found


def _parsed(item: Any, place: Place) -> Iterator[DefaultsEntry]:
    for typed, options in item.items() if isinstance(item, dict) else [(item, ())]:
        values = options if isinstance(options, list | tuple) else [] if options is None else [options]
        if not all(map(_is_name, [typed, *values])):
            raise InputError(Problem("this is not an entry of `defaults`", _ENTRY_FORMS, place))
        words, keywords = str(typed).strip(), set()
        while (word := words.partition(" ")[0]) in {"override", "optional"} and " " in words:
            keywords.add(word)
            words = words.removeprefix(word).strip()
        name, _, package = words.partition("@")
        entry = DefaultsEntry(None, (name,), place, package or None, "optional" in keywords, "override" in keywords)
        group = name.lstrip("./")
        if group.partition("/")[0] == "hydra":
            fix = "give Hydra's settings on the command line, as in hydra/launcher=joblib"
            raise InputError(Problem("a pipeline file cannot set Hydra's own groups", fix, place))
        if any("${" in str(text) for text in [typed, *values]):
            raise InputError(Problem("`defaults` takes no interpolations", "write the name out", place))
        yield replace(entry, group=group, names=tuple(map(str, values))) if isinstance(item, dict) else entry


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool) and bool(str(value).strip())


def place_of(file: YamlFile, key: Key) -> Place:
    return file.places.get(key) or file.places.get(key[:1]) or Place(DEFAULTS)
