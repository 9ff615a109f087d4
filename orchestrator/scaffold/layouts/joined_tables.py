"""images.txt, image_class_labels.txt and train_test_split.txt: tables that share their first column."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.reader import recognise
from orchestrator.data.tables.sheet import open_sheet
from orchestrator.data.tables.titles import words_in
from orchestrator.errors import InputError, listing
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import folders_in, has_images, sources_in, split_of

_MOST_TABLES = 12
_SPLIT_NAMES = {"split", "splits", "partition"}


@layout(20)
def joined_tables(draft: Draft) -> None:
    if draft.train:
        return
    paths = [path for folder in (draft.folder, *folders_in(draft.folder)[:_MOST_TABLES]) for path in sources_in(folder)]
    if len(paths) < 2 or not has_images(draft.folder) or any(map(split_of, paths)):
        return
    tables = {path: columns for path in paths[:_MOST_TABLES] if (columns := _by_key(path))}
    listing_file = next((path for path, columns in tables.items() if _names(columns)), None)
    if listing_file is None:
        return
    names = _names(tables[listing_file])
    joined = {path: columns for path, columns in tables.items() if next(iter(columns.values())).keys() == names.keys()}
    splits = [path for path in joined if _SPLIT_NAMES.intersection(words_in(path.name))]
    labelled = [path for path in joined if path not in splits and _others(joined[path])]
    telling = [
        path
        for path in labelled
        if {"label", "labels", "class", "attr", "attributes"}.intersection(words_in(path.name))
    ]
    labelled = telling or labelled
    if len(labelled) != 1 or not (splits or not _names(joined[labelled[0]])):
        return
    columns = _others(joined[labelled[0]])
    columns = (
        {"label": next(iter(columns.values()))} if len(columns) == 1 and next(iter(columns)).isdigit() else columns
    )
    columns = {f"column {title}" if title.isdigit() else title: cells for title, cells in columns.items()}
    if splits:
        columns["split"] = _splits(next(iter(_others(joined[splits[0]]).values())), splits[0], draft)
    read = list(dict.fromkeys([listing_file, labelled[0], *splits[:1]]))
    rows = ([name, *(cells[key] for cells in columns.values())] for key, name in names.items())
    draft.make_table(["path", *columns], rows, draft.folder, listing(path.name for path in read))
    draft.used |= set(read)


KeyedColumns = dict[str, dict[str, str]]
"""By title, and then by the row's first cell."""


def _by_key(path: Path) -> KeyedColumns:
    with suppress(InputError):
        if recognise(path) in ("list", "table"):
            sheet = open_sheet(path, DataOptions(train=path))
            keys, *others = map(sheet.texts, range(len(sheet.titles)))
            if others and len(set(keys)) == len(keys):
                return {
                    title: dict(zip(keys, cells, strict=True))
                    for title, cells in zip(sheet.titles, [keys, *others], strict=True)
                }
    return {}


def _names(columns: KeyedColumns) -> dict[str, str]:
    return next((cells for cells in columns.values() if is_sample_name(next(iter(cells.values())))), {})


def _others(columns: KeyedColumns) -> KeyedColumns:
    return {title: cells for title, cells in list(columns.items())[1:] if cells is not _names(columns)}


def _splits(cells: dict[str, str], path: Path, draft: Draft) -> dict[str, str]:
    """In a file of 0s and 1s, each says whether the image is for training, unless 0 is much the commoner."""
    counts = Counter(cells.values())
    if counts.keys() != {"0", "1"}:
        return cells
    train = "0" if counts["0"] > 2 * counts["1"] else "1"
    draft.notes.append(f"In {path.name}, {train} is taken for train, and the other for test.")
    return {key: "train" if cell == train else "test" for key, cell in cells.items()}
