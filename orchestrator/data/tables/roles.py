"""Which columns of a table hold the images, the labels, the group, the split and the features."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from orchestrator.data.cells import flag_in, whole_in
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.labelling import OTHER_TASK
from orchestrator.data.masks.pairing import mask_words
from orchestrator.data.options import ColumnType
from orchestrator.data.readers.paths import completed, is_file, root_for, tidy
from orchestrator.data.readers.reader import Request
from orchestrator.data.tables.column import FEATURES
from orchestrator.data.tables.pictures import holds_arrays
from orchestrator.data.tables.sheet import Sheet, is_untitled
from orchestrator.data.tables.splits import is_about_splits, split_column
from orchestrator.data.tables.titles import (
    BOOKKEEPING_TITLES,
    COLUMNS_TRIED,
    IMAGE_ID_TITLES,
    LABEL_TITLES,
    PATH_TITLES,
    folded,
    quoted,
)
from orchestrator.errors import InputError, Problem, did_you_mean, listing
from orchestrator.formats.images import starts_as_image
from orchestrator.spelling import nearest


@dataclass(frozen=True)
class Roles:
    """Positions of columns."""

    path: int | None
    labels: list[int]
    group: int | None
    split: int | None
    features: list[int]
    """Only those that were named."""
    others: list[int]
    """Those that nothing has named or ignored."""
    types: dict[int, ColumnType]
    notes: list[str]


def assign_roles(sheet: Sheet, request: Request) -> Roles:
    """By `data.columns`, else by the usual titles, else by what the first rows hold."""
    asked, is_train = request.options.columns, request.split == "train"

    def named(titles: Collection[str], optional: bool = False) -> list[int]:
        found = {title: sheet.column(title) for title in titles}
        absent = [title for title, column in found.items() if column is None]
        if absent and not (optional and len(absent) == len(found)):
            raise _absent(sheet, absent, is_train)
        return [column for column in found.values() if column is not None]

    def present(titles: Iterable[str]) -> list[int]:
        return [column for title in titles for column in named([title], optional=not is_train)]

    if (
        not sheet.has_header
        and not is_train
        and not asked.path
        and len(asked.features) == len(sheet.titles)
        and all(map(str.isdigit, asked.features))
    ):
        return Roles(None, [], None, None, list(range(len(sheet.titles))), [], {}, [])  # As train, without its label.
    features, ignored = named(asked.features), present(asked.ignore)
    labels = named(asked.label, optional=request.split == "test")
    types = {column: kind for title, kind in asked.types.items() for column in present([title])}
    group = next(iter(named([asked.group or "group"], not asked.group or not is_train)), None)
    group = None if not asked.group and group in {*features, *labels, *ignored, *types} else group
    if not asked.label and not asked.features and (request.task.per_pixel or not request.labelled):
        labels = _mask_column(sheet, [*ignored, *named([asked.path] if asked.path else [])], request.task.per_pixel)
    taken = {group, *features, *labels, *ignored}
    free = [column for column in range(len(sheet.titles)) if column not in taken]
    path = named([asked.path])[0] if asked.path else None
    if not asked.path and not request.options.shape and "data" not in request.features:
        path = _path_column(sheet, free, request, by_title=not features or FEATURES in request.features)
    rest = [c for c in free if c not in types and c != path and (labels or folded(sheet.titles[c]) not in LABEL_TITLES)]
    is_only_one = not labels and len(free) - (path is not None) < 2  # Then it is the label, whatever it holds.
    split = present([asked.split]) if asked.split else [None if is_only_one else split_column(sheet, rest)]
    others = [column for column in free if column not in (path, *split)]
    notes = []
    if not asked.label and not labels:
        if usual := next((title for title in LABEL_TITLES if sheet.column(title) in others), None):
            labels = named([usual])
        elif request.labelled and (request.split != "test" or (path is not None and not sheet.has_header)):
            labels = _unnamed_labels(sheet, others, path is None and not features, request)
            if sheet.has_header and labels:
                notes.append(f"{sheet.path}: the labels are taken from {listing(sheet.titles[c] for c in labels)}")
    _check(sheet, labels, features, ignored)
    features = [column for column in features if column not in ignored]
    others = [column for column in others if column not in set(labels)] if labels else others
    return Roles(path, labels, group, next(iter(split), None), features, others, types, notes)


def _absent(sheet: Sheet, titles: list[str], is_train: bool) -> InputError:
    fix = "add a header, or give columns by number from 1"
    if sheet.has_header:
        fix = did_you_mean(titles[0], sheet.titles)
        fix = fix if is_train or nearest(titles[0], sheet.titles) else "add it; its cells may be blank"
    source = "`data.columns` names" if is_train else "training had"
    return InputError(Problem(f"there is no column {quoted(titles)}, which {source}", fix, sheet.place))


def _check(sheet: Sheet, labels: list[int], features: list[int], ignored: list[int]) -> None:
    if twice := [sheet.titles[column] for column in labels if sheet.titles[column] in sheet.twice]:
        raise InputError(Problem(f"several columns are named `{twice[0]}`", "rename all but one", sheet.place))
    for key, others in (("features", features), ("ignore", ignored)):
        if both := [sheet.titles[column] for column in sorted(set(labels) & set(others))]:
            message = f"{quoted(both)} is the label, and also in `columns.{key}`"
            raise InputError(Problem(message, "take it out of that list", key=("data", "columns", key)))


def _path_column(sheet: Sheet, free: list[int], request: Request, by_title: bool) -> int | None:
    """Beside more than a label, a column of addresses or of other files is only an id."""
    tried, root = list(dict.fromkeys([*free[:COLUMNS_TRIED], *free[-COLUMNS_TRIED:]])), root_for(sheet.path, request)
    is_alone = len(free) + bool(request.options.columns.label) <= 2 and not request.options.columns.features

    def are_found(column: int) -> bool:
        names = sheet.first_texts(column)[:8]
        return any(
            is_file(root, name) and (is_alone or is_sample_name(name) or "." not in name)
            for name in completed(root, list(map(tidy, names)))
        )

    blobs = ((column, sheet.grid.blobs[column].read(sheet.rows[:8])) for column in tried if column in sheet.grid.blobs)
    images = [column for column, contents in blobs if any(starts_as_image(content[:16]) for content in contents)]
    images = images or [
        column
        for column in tried
        if any(is_sample_name(cell) and (is_alone or "://" not in cell) for cell in sheet.first_texts(column))
    ]
    usual = [column for column in tried if by_title and folded(sheet.titles[column]) in PATH_TITLES | IMAGE_ID_TITLES]
    usual = [c for c in usual if c in images or (not holds_arrays(sheet, c) and (is_alone or are_found(c)))]
    if not images and not usual and request.options.root_of(request.split):  # A root is for nothing else.
        usual = [column for column in tried[:1] if are_found(column)]
    candidates = [column for column in images if column in usual] or images or usual
    if len(candidates) > 1:
        message = f"several columns could be the path: {quoted(sheet.titles[column] for column in candidates)}"
        raise InputError(Problem(message, "pick one in `data.columns.path`", sheet.place))
    return candidates[0] if candidates else None


def _mask_column(sheet: Sheet, taken: Collection[int], is_sure: bool) -> list[int]:
    """Of several columns of images, the one that is named as masks are. Where it `is_sure` of one, else the last."""

    def holds_images(column: int) -> bool:
        return column in sheet.grid.blobs or any(map(is_sample_name, sheet.first_texts(column)))

    def likeness(column: int) -> tuple[int, int]:
        cells = [] if column in sheet.grid.blobs else sheet.first_texts(column)[:1]
        return mask_words(sheet.titles[column]), sum(map(mask_words, cells))

    images = list(filter(holds_images, range(min(len(sheet.titles), COLUMNS_TRIED))))
    best = sorted((column for column in images if column not in taken), key=likeness)[-1:]
    return best if len(images) > 1 and best and (is_sure or any(likeness(best[0]))) else []


def is_bookkeeping(sheet: Sheet, column: int) -> bool:
    title = sheet.titles[column]
    if not sheet.has_header:
        return not sheet.first_texts(column)
    return folded(title) in BOOKKEEPING_TITLES or is_untitled(title)


def _unnamed_labels(sheet: Sheet, others: list[int], among_features: bool, request: Request) -> list[int]:
    others = [c for c in others if not is_bookkeeping(sheet, c) and not is_about_splits(sheet.titles[c])]
    if among_features and request.task.as_stored:
        return []
    cells = {} if among_features else {column: sheet.first_texts(column) for column in others}
    are_whole = all(whole_in(cell) is not None or flag_in(cell) is not None for own in cells.values() for cell in own)
    if among_features or (len(others) > 1 and request.task.exclusive and not are_whole):
        names = listing((sheet.titles[column] for column in others), 12)
        fix = "name it in `data.columns.label`; for several targets or classes in a row, set `data.task`"
        raise InputError(
            Problem(f"it is not clear which column is the label: {names}", fix, sheet.place, kind=OTHER_TASK)
        )

    def is_value(cell: str) -> bool:
        return re.match(r"\W{0,3}\d", cell) is not None or flag_in(cell) in (0, 1)

    without_remarks = [column for column in others if not cells[column] or any(map(is_value, cells[column]))]
    return others if request.task.exclusive else without_remarks or others
