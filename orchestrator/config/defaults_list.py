"""`defaults:` and the groups that a command chooses, as the files to lay over one another, weakest first."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.config.defaults_entries import DEFAULTS, MAX_ENTRIES, PIPELINE, DefaultsEntry, place_of, read_entries
from orchestrator.config.locating import (
    EXPERIMENT,
    SECTIONS,
    conf_folders,
    files_named,
    is_preset_option,
    names_near,
    pipeline_folders,
)
from orchestrator.config.schema import Pipeline
from orchestrator.config.yaml_file import MAX_BYTES, MAX_DEPTH, MAX_INTERPOLATIONS, YamlFile, read_yaml
from orchestrator.errors import InputError, Key, Place, Problem, Problems, did_you_mean
from orchestrator.resources import bundled
from orchestrator.spelling import nearest

UNREAD = "unread file"
"""The kind of problem that leaves a file out, so that the rest cannot be checked."""


@dataclass(frozen=True)
class Part:
    """One file, to be laid at the key `package`."""

    file: YamlFile
    package: Key = ()
    bundled_as: DefaultsEntry | None = None
    """For a bundled option, whose lines nobody can mend, the entry that chose it."""


@dataclass
class Expansion:
    parts: list[Part] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    warnings: list[str] = field(default_factory=list)
    pipeline: str | None = None
    """The name that an entry `pipeline: NAME` gave."""


def expand(root: YamlFile, chosen: Sequence[DefaultsEntry] = (), config_dir: Path | None = None) -> Expansion:
    """`chosen` are laid over `root`, in their order."""
    return _Expander(chosen, config_dir).expand(root)


@dataclass(frozen=True)
class _Visit:
    part: Part
    group: str | None
    """The group that it is an option of, or that the file which names it is."""
    parent: "_Visit | None"

    @property
    def folder(self) -> Path:
        return self.part.file.path.parent if self.part.file.path else Path()

    def chain(self) -> list["_Visit"]:
        return [*(self.parent.chain() if self.parent else ()), self]


class _Expander:
    def __init__(self, chosen: Sequence[DefaultsEntry], config_dir: Path | None) -> None:
        self._chosen, self._config_dir = chosen, config_dir
        self._files: dict[Path, YamlFile] = {}
        self._entries: dict[int, tuple[list[DefaultsEntry | None], list[Problem]]] = {}
        self._replaced: set[DefaultsEntry] = set()

    def expand(self, root: YamlFile) -> Expansion:
        """Which choices a later one replaces shows only at the end, and the walk is then made again without them."""
        self._has_pipeline = bool(root.path or root.content)
        visit = _Visit(Part(root), PIPELINE if self._has_pipeline else None, None)
        while True:
            self._found, known = Expansion(), len(self._replaced)
            self._seen: dict[tuple[Path | None, Key], YamlFile] = {(root.path and root.path.resolve(), ()): root}
            self._choices: dict[tuple[str, str | None], DefaultsEntry] = {}
            with self._found.problems.gather():  # Only a limit ends the walk.
                self._visit(visit)
                for entry in self._chosen:
                    self._choose(entry, None)
            if len(self._replaced) == known:
                # Without the option for one section, the others can still be checked.
                found = self._found.problems.found
                found[:] = [problem if problem.meant else replace(problem, kind=UNREAD) for problem in found]
                return self._found

    def _visit(self, visit: _Visit) -> None:
        file = visit.part.file
        if id(file) not in self._entries:
            self._entries[id(file)] = read_entries(file)
            self._check_count(file)
        entries, problems = self._entries[id(file)]
        self._found.problems.add(*problems)
        choices = []
        for entry in entries:
            if entry is None:
                self._found.parts.append(visit.part)
            elif entry.group is None:
                self._include(entry, visit)
            elif any(entry.group == each.group for each in visit.chain()):  # One option builds on another.
                self._choose(entry, visit)
            elif entry not in self._replaced and not self._is_settled(entry.group):
                self._choose(entry, visit)
                choices.append(entry)
        for entry in choices:  # After those of the files that it builds on, so that its own win.
            slot = str(entry.group), entry.package
            self._replaced |= {self._choices.get(slot, entry)} - {entry}
            self._choices[slot] = entry

    def _is_settled(self, group: str) -> bool:
        """By the command."""
        return (group == PIPELINE and self._has_pipeline) or any(entry.group == group for entry in self._chosen)

    def _include(self, entry: DefaultsEntry, parent: _Visit) -> None:
        (name,) = entry.names
        confs, own = conf_folders(self._config_dir), parent.part.file.path
        found = files_named(name, [parent.folder])
        others = [*(conf / parent.group for conf in confs if parent.group), *pipeline_folders()]
        if "/" in name and ".." not in name:
            found += files_named(name.lstrip("/"), confs)
        elif "/" not in name:
            found += files_named(name, others)
        # A file may build on the bundled one whose name it takes.
        found.sort(key=lambda path: own is not None and path.resolve() == own.resolve())
        if found:
            self._open(found[0], entry, parent)
        elif not entry.optional:
            known = [each for each in names_near(name, [parent.folder, *others]) if not own or each != own.stem]
            fix = f"correct the name; it is relative to {'this file' if own else 'the current folder'}"
            message = f"there is no pipeline file `{name}` to build on; looked in {parent.folder.absolute()}"
            self._refuse(entry, message, did_you_mean(name, known) if nearest(name, known) else fix)

    def _choose(self, entry: DefaultsEntry, parent: _Visit | None) -> None:
        group, beside = str(entry.group), parent.folder if parent else None
        folders = [conf / group for conf in conf_folders(self._config_dir, beside)]
        folders = pipeline_folders() if group == PIPELINE else folders
        options = {name: files_named(name, folders) for name in entry.names}
        is_nested = parent is not None and any(each.group == group for each in parent.chain())
        if group == "network" and any(options.values()) and not is_nested and entry.package is None:
            self._found.parts.append(Part(YamlFile({"network": None})))  # Two networks do not mix.
        for name, found in options.items():
            if not found:
                self._no_option(entry, name, folders)
                continue
            if group == PIPELINE:
                self._found.pipeline = found[0].stem
            elif _is_bundled(found[0]) and (hidden := next((path for path in found if not _is_bundled(path)), None)):
                self._found.warnings.append(
                    f"{hidden} is not used: `{name}` is a bundled option of `{group}`. Give your file another name."
                )
            self._open(found[0], entry, parent)

    def _no_option(self, entry: DefaultsEntry, name: str, folders: list[Path]) -> None:
        group, known = str(entry.group), names_near(name, folders)
        message, fix = f"`{name}` is not an option of the group `{group}`", did_you_mean(name, known)
        if name == "???":
            message, fix = f"an option of the group `{group}` must be chosen", f"add {group}=NAME to the command"
        elif entry.optional:
            return
        elif not known and (meant := nearest(group, {*SECTIONS, EXPERIMENT} - {group})):
            message, fix = f"there is no group `{group}`", did_you_mean(meant, [meant])
        elif not nearest(name, known):
            other = {"data": f"data.train={name} names the data", EXPERIMENT: "tracking.experiment= names MLflow's"}
            write = f"write conf/{group}/{name.removesuffix('.yaml')}.yaml in the current folder"
            fix = "; or ".join([*[fix] * bool(known), write]) + (f"; {other[group]}" if group in other else "")
        self._found.problems.add(Problem(message, fix, entry.place, meant=(group,) if group in SECTIONS else ()))

    def _open(self, path: Path, entry: DefaultsEntry, parent: _Visit | None) -> None:
        real, chain = path.resolve(), parent.chain() if parent else []
        above = [each.part.file.path for each in chain if each.part.file.path]
        if real in (reals := [each.resolve() for each in above]):
            circle = " -> ".join(each.name for each in [*above[reals.index(real) :], path])
            self._refuse(entry, f"the files build on each other in a circle: {circle}", "remove one of these entries")
            return
        if len(chain) >= MAX_DEPTH:
            message = f"files build on each other more than {MAX_DEPTH} deep"
            raise InputError(Problem(message, "merge some of them", entry.place))
        try:
            file = self._read(path, real)
        except InputError as error:
            self._found.problems.add(*error.problems)
            return
        package = _package(file, entry, parent)
        if (real, package) not in self._seen:  # A base that two files share must not undo the first of them.
            self._seen[real, package] = file
            self._check_size(entry)
            part = Part(file, package, entry if _is_bundled(path) else None)
            self._visit(_Visit(part, entry.group or (parent.group if parent else None), parent))

    def _read(self, path: Path, real: Path) -> YamlFile:
        if is_preset_option(path):
            self._files.setdefault(real, YamlFile({"preset": path.stem}, {("preset",): Place(path)}))
        elif real not in self._files:
            plain = Path(os.path.normpath(path))  # Through a link, `..` is not the folder above.
            self._files[real] = read_yaml(plain if plain.resolve() == real else path)
        return self._files[real]

    def _check_size(self, entry: DefaultsEntry) -> None:
        """A file counts each time that it is laid."""
        files = self._seen.values()
        if sum(file.size for file in files) > MAX_BYTES or sum(f.interpolations for f in files) > MAX_INTERPOLATIONS:
            message = f"together, the files are over the limit of 1 MB or {MAX_INTERPOLATIONS:,} interpolations"
            raise InputError(Problem(message, "build on fewer or smaller files", entry.place))

    def _check_count(self, file: YamlFile) -> None:
        listed = [entry for entries, _ in self._entries.values() for entry in entries if entry]
        if sum(len(entry.names) or 1 for entry in listed) > MAX_ENTRIES:
            message = f"together, the `defaults` have more than {MAX_ENTRIES} entries"
            raise InputError(Problem(message, "build on fewer files", place_of(file, (DEFAULTS,))))

    def _refuse(self, entry: DefaultsEntry, message: str, fix: str) -> None:
        self._found.problems.add(Problem(message, fix, entry.place))


def _is_bundled(path: Path) -> bool:
    return path.resolve().is_relative_to(bundled("conf").resolve())


def _package(file: YamlFile, entry: DefaultsEntry, parent: _Visit | None) -> Key:
    """Where a file's keys go: as its entry says, else as its header does, else to the key that its folders name.

    No section has a key that is named like a section, so a file of whole sections needs no header.
    """
    around = parent.part.package if parent else ()
    if entry.package is not None:
        return _key(entry.package, around)
    if file.package not in (None, "_group_"):
        return _key(str(file.package), ())
    folders = tuple(entry.group.split("/")) if entry.group else Path(entry.names[0]).parent.parts
    inner = _inner_key(folders, around)
    if any(isinstance(file.content.get(str(section)), dict) for section in inner[:1] or SECTIONS):
        return ()
    folder = folders[:1] if entry.group else folders[-1:]
    return inner or (folder if set(folder) & set(SECTIONS) else () if entry.group else around)


def _inner_key(folders: tuple[str, ...], around: Key) -> Key:
    """`network/args`, or `args` among the defaults of an option of `network`. Other subfolders only sort options."""
    keys: list[Key] = [*(folders[start:] for start in range(len(folders))), *[(*around, *folders)] * bool(folders)]
    models = {name: Pipeline.model_fields[name].annotation for name in SECTIONS}
    known = {(name, field) for name, model in models.items() for field in getattr(model, "model_fields", ())}
    return next((key for key in keys if key[:2] in known), ())


def _key(package: str, around: Key) -> Key:
    first, *rest = package.split(".")
    return tuple(rest) if first == "_global_" else (*around, *rest) if first == "_here_" else (*around, first, *rest)
