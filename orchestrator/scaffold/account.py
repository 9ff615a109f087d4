"""What `init` understood, in a few lines: the splits, the labels, the columns, and all that it left out."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.manifest import Manifest, features_of
from orchestrator.data.masks.folders import UNPAIRED
from orchestrator.data.readers.folders import visible
from orchestrator.data.tables.titles import words_in
from orchestrator.errors import counted, listing, printable
from orchestrator.options import found_in
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.survey import is_paperwork, is_plain_folder, is_submission, split_of
from orchestrator.tasks.task import task_of

_TOLD = (
    "unused_column",
    "unlabelled",
    "total_row",
    "ignored",
    "unknown_label",
    "lookalike",
    "several_ones",
    "mask_values",
    "snapped",
    "blurred",
)


def account(draft: Draft, found: Manifest) -> list[str]:
    train, task = found.sources["train"], task_of(found.labels)
    lines = [f"{counted(len(train), 'sample')}, {task.described()}.", _splits(found)]
    for features in features_of(train.columns).values():
        counts = Counter(feature.type for feature in features)
        kinds = (counted(count, kind, "categories" * (kind == "category")) for kind, count in counts.items())
        lines.append(f"Inputs: {', '.join(kinds)}.")
    notes = (note for samples in found.sources.values() for note in samples.notes)
    lines += [f"{note.removeprefix(f'{Path.cwd()}/')}." for note in notes]
    lines += [*draft.notes, *(finding.message for finding in found.findings if finding.kind in _TOLD)]
    lines += [f"{each.message[:-1]}: {listing(each.files)}." for each in found.findings if each.kind == UNPAIRED]
    if left := _left_out(draft, found):
        lines.append(f"Left out: {listing(left, 20)}.")
    return list(map(one_line, lines))


def one_line(text: str) -> str:
    """Which cannot end the comment that it is in."""
    return "".join(letter if letter.isprintable() else " " for letter in printable(text))


def _splits(found: Manifest) -> str:
    counts = [
        f"{split} {len(samples):,}"
        + " (no labels, so it is predicted)" * (split not in {*found.labelling.targets, *found.labelling.columns})
        for split, samples in found.sources.items()
    ]
    by = f", by the column `{split}`" if (split := found.options.columns.split) else ""
    return f"Splits{by}: {', '.join(counts)}" + (
        "." if "val" in found.sources else "; a fifth of train is held out as val."
    )


def _left_out(draft: Draft, found: Manifest) -> list[str]:
    """The files and folders of which nothing is read: in the folder that was given, or splits beside a file."""
    files, folders = {*draft.used, *draft.made, *found_in(draft.keys, Path)}, set[str]()
    for samples in found.sources.values():
        files.update(map(Path, samples.files(images=False)))
        for column in (column for column in samples.columns.values() if isinstance(column, FileColumn)):
            folders.update(os.path.normpath(path.rpartition("/")[0]) for path in column.files())
    touched = {*files, *map(Path, folders)}
    above = {parent for path in touched for parent in path.parents}

    def unread(folder: Path) -> Iterator[str]:
        loose = 0
        for path in (Path(entry.path) for entry in visible(folder)):
            if path in files or is_paperwork(path):
                continue
            if is_sample_name(path.name) and not path.is_dir():
                loose += folder not in touched
            elif path in above:
                yield from unread(path)
            elif path not in touched:
                name = path.relative_to(draft.given).as_posix()
                yield name + "/" * path.is_dir() + " (a sample submission)" * is_submission(path)
        yield from [f"{counted(loose, 'image')} in {folder.name}/"] * bool(loose)

    if is_plain_folder(draft.given) and draft.given not in files:
        return list(unread(draft.given))
    beside = (Path(entry.path) for entry in visible(draft.given.parent))  # The others were not asked for.
    return [
        path.name
        for path in beside
        if path not in touched | above
        and (split_of(path) in ("val", "test") or {"split", "partition"}.intersection(words_in(path.name)))
    ]
