"""Where the images lie that a list or a table names, with or without their folders and extensions."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.options import DataOptions, SplitName
from orchestrator.data.readers.paths import FileIndex, is_file, samples_below, tidy
from orchestrator.data.readers.reader import Request, read_samples, recognise
from orchestrator.data.tables.titles import IMAGE_ID_TITLES, PATH_TITLES, folded, words_in
from orchestrator.data.unreadable import likely_root
from orchestrator.errors import InputError
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.survey import split_of
from orchestrator.tasks.custom import AS_STORED

_NAMES_TRIED, _COLUMNS_TRIED = 200, 30
_MOST = 0.8
"""Of the names. Some files are always missing."""


class Named(NamedTuple):
    root: Path
    column: str | None
    """Where its cells are ids, which the reader would not take for paths."""


def images_of(draft: Draft, source: Path, split: SplitName) -> Named | None:
    """None if it names no images that can be found."""
    sheet, index = draft.sheet(source), functools.cache(lambda folder: FileIndex(samples_below(folder)))
    if sheet is None:
        if recognise(source) != "list":
            return None
        options = DataOptions(train=source, encoding=draft.keys.get("encoding"))
        listed = read_samples(source, Request.alone(options, AS_STORED, split))
        root = _root(draft, source, split, _spread(listed.names), index, is_sure=True)
        return Named(root, None) if root else None
    asked = draft.columns.get("path")
    for column in range(min(len(sheet.titles), _COLUMNS_TRIED)) if not sheet.grid.blobs else ():
        first, title = sheet.first_texts(column), sheet.titles[column]
        are_paths = any(map(is_sample_name, first))
        are_ids = 2 * len(set(first)) > len(first) and not any(
            re.fullmatch(r"-?\d*[.,]\d+|.{200,}", cell) for cell in first
        )
        if (sheet.column(asked) == column if asked else are_paths or are_ids) and title not in draft.labels:
            rows = np.linspace(0, len(sheet) - 1, min(len(sheet), _NAMES_TRIED)).astype(int)
            names = sheet.texts(column, rows)
            if not asked and sheet.has_header and _are_counts(title, names):
                continue
            if root := _root(draft, source, split, names, index, is_sure=are_paths):
                return Named(root, None if are_paths else title)
    return None


def _are_counts(title: str, cells: list[str]) -> bool:
    """Such as ages, for which any folder of numbered images would have a file."""
    is_titled = folded(title) in PATH_TITLES | IMAGE_ID_TITLES or "id" in words_in(title)
    return not is_titled and all(map(str.isdigit, filter(None, cells))) and len(set(cells)) < len(cells)


def _spread(names: Sequence[str]) -> list[str]:
    return [names[row] for row in range(0, len(names), -(-len(names) // _NAMES_TRIED))]


def _root(
    draft: Draft, source: Path, split: SplitName, names: list[str], index: Callable[[Path], FileIndex], is_sure: bool
) -> Path | None:
    """`is_sure` that they are images: then it looks above the data's folder too."""
    names = [tidy(name) for name in names if name]
    # val/ may hold files with the same names as train/, so a folder with the source's own name comes first.
    for root in (source.with_suffix(""), source.parent):
        if names and sum(is_file(root, name) for name in names) >= _MOST * len(names):
            return root
    for folder in [draft.folder, *[draft.folder.parent] * is_sure]:
        roots = [_roots(folder, name.lstrip("/"), index(folder)) for name in names]
        counts = Counter(root for own in roots for root in own)
        if counts and sum(map(bool, roots)) >= _MOST * len(names):
            best = max(
                counts, key=lambda root: (counts[root] >= _MOST * len(names), _is_of(root, folder, split), counts[root])
            )
            is_whole = counts[best] == sum(map(bool, roots)) or any(len(own) > 1 for own in roots)
            return best if is_whole else Path(os.path.commonpath(counts))
    return likely_root(source.parent, source, names[0]) if names and is_sure else None


def _roots(folder: Path, name: str, index: FileIndex) -> set[Path]:
    """The folders from which this name leads to an image."""
    *folders, last = name.split("/")
    found = [(folder / path).parent for path in index.all(last)]
    return {
        Path(*path.parts[: len(path.parts) - len(folders)])
        for path in found
        if not folders or list(path.parts[-len(folders) :]) == folders
    }


def _is_of(root: Path, folder: Path, split: SplitName) -> bool:
    return any(split_of(Path(part)) == split for part in root.parts[len(folder.parts) :])


def names_images(draft: Draft, source: Path, split: SplitName, below: Path | None = None) -> bool:
    """False for a file that cannot be read, which may be a note of any kind."""
    with suppress(InputError):
        named = images_of(draft, source, split)
        return named is not None and (
            below is None or named.root.is_relative_to(below) or below.is_relative_to(named.root)
        )
    return False
