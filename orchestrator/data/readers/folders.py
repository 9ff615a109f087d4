"""A folder with a folder of images for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.masks.folders import in_one_folder
from orchestrator.data.masks.pairing import is_array
from orchestrator.data.names import PackedNames, natural
from orchestrator.data.readers.reader import READERS, Reader, Request
from orchestrator.data.samples import MAX_FILES, Samples, WrittenLabels
from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.errors import Finding, InputError, Place, Problem, counted, listing, printable
from orchestrator.formats.images import starts_as_image
from orchestrator.workspace.cache import MANIFEST
from orchestrator.workspace.journal import JOURNAL
from orchestrator.workspace.layout import KEY, Workspace
from orchestrator.workspace.outputs import REPORT, REPORT_FILES

_NOT_DATA = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "__pycache__"}


def visible(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _NOT_DATA]
    if any(entry.name == REPORT for entry in shown):  # Its plots are no samples.
        shown = [entry for entry in shown if entry.name not in REPORT_FILES]
    if is_workspace(Path(folder).absolute().parent):  # The user's train/ is ours too.
        shown = [entry for entry in shown if not _is_stage_folder(Path(entry.path))]
    return sorted(shown, key=lambda entry: natural(entry.name))


def _is_stage_folder(path: Path) -> bool:
    return KEY.fullmatch(path.name) is not None and any((path / name).exists() for name in (JOURNAL, MANIFEST))


def walk(folder: Path) -> Iterator[tuple[str, bool]]:
    """Each file's path from `folder`, in natural order, and whether it is a sample. Follows links, but not loops."""
    real = folder.resolve()
    around = {str(real), *map(str, real.parents)}
    for entry in visible(folder):
        seen = set(around)  # Two classes may link to one folder, which the audit then reports.
        pending = [(entry, entry.name)]
        while pending:
            entry, name = pending.pop()
            if not _is_folder(entry):
                yield name, is_sample_name(name) or holds_image(entry)
            elif (target := os.path.realpath(entry.path)) not in seen and not is_workspace(Path(target)):
                seen.add(target)
                pending += [(inner, f"{name}/{inner.name}") for inner in reversed(visible(entry.path))]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def holds_image(entry: os.DirEntry[str]) -> bool:
    try:
        if not entry.is_file():
            return False
        with Path(entry.path).open("rb") as file:
            return starts_as_image(file.read(16))
    except OSError:
        return False


def is_workspace(folder: Path) -> bool:
    return (folder / "locks").is_dir() and Workspace(folder).exists()


def _refuse_workspace(path: Path, images: list[str], workspace: Workspace | None) -> None:
    """What a run writes there would become samples, or hide those that are there."""
    if workspace is None or not workspace.root.is_relative_to(real := path.resolve()):
        return
    inside = f"{workspace.root.relative_to(real).as_posix()}/"
    if workspace.root == real or any(name.startswith(inside) for name in images):
        message = f"the workspace, {workspace.root}, is a folder of these samples"
        raise InputError(Problem(message, "give `workspace=` a folder of its own", Place(path)))


@READERS.register("folders")
class ClassFolders(Reader):
    precedence = 1

    def recognises(self, path: Path, start: bytes) -> bool:
        return path.is_dir()

    def read(self, path: Path, request: Request) -> Samples:
        images: list[str] = []
        others: list[str] = []
        has_masks = request.wants_masks or (request.task.per_pixel and request.field == "label")
        for name, is_image in walk(path):
            (images if is_image or (has_masks and is_array(name)) else others).append(name)
        _refuse_workspace(path, images, request.hashes.workspace)
        if not images:
            fix = f"it holds {listing(map(printable, others))}: if one of those is the data, name it" if others else ""
            raise InputError(Problem("there are no images in this folder", fix, Place(path)))
        others = [name for name in others if "/" in name]  # Lists and pipeline files may well lie beside the classes.
        findings = [_ignored(others, "not images", path)] if others else []
        if request.wants_masks:
            return in_one_folder(path, images, may_lack_masks=request.split == "test")
        labels = None
        in_classes = [name for name in images if "/" in name]
        is_by_name = request.options.label_pattern and len({name.partition("/")[0] for name in in_classes}) < 2
        may_be_classes = in_classes and not (is_by_name or request.task.per_pixel)
        if may_be_classes and (len(in_classes) == len(images) or request.split != "test"):
            if loose := [name for name in images if "/" not in name]:
                findings.append(_ignored(loose, "in no class's folder", path))
            images = in_classes
            labels = WrittenLabels.of(((name.partition("/")[0],) for name in images), are_names=True)
            labels = WrittenLabels([(printable(name),) for (name,) in labels.values], labels.codes, are_names=True)
            classes = [name for (name,) in labels.values]
            _refuse_splits(path, classes, request)
            findings += _empty_classes(path, classes) if request.split == "train" else []
        names = PackedNames.of(images)
        return Samples(path, names, {"data": FileColumn(path, names)}, labels, findings=findings)


def _ignored(names: list[str], reason: str, folder: Path) -> Finding:
    shown = tuple(map(printable, names[:MAX_FILES]))
    message = f"Left out of {printable(folder.name)}, as {reason}: {counted(len(names), 'file')}, such as {shown[0]}."
    return Finding("ignored", len(names), message, shown)


def _empty_classes(path: Path, classes: list[str]) -> list[Finding]:
    folders = [entry for entry in visible(path) if _is_folder(entry) and not is_workspace(Path(entry.path))]
    empty = tuple(sorted({printable(entry.name) for entry in folders} - set(classes)))
    message = f"Folders without images are not classes: {listing(empty)}."
    return [Finding("ignored", len(empty), message, empty[:MAX_FILES])] if empty else []


def _refuse_splits(path: Path, classes: list[str], request: Request) -> None:
    train = next((name for name in classes if name.lower() in SPLIT_WORDS["train"]), None)
    if train and all(any(name.lower() in words for words in SPLIT_WORDS.values()) for name in classes):
        message = f"the folders here ({listing(classes)}) are splits, not classes"
        fix = f"point `data.{request.split}` at one of them, such as {path / train}"
        raise InputError(Problem(message, fix, Place(path)))
