"""Which of a table's columns are the label: those of `--label`, or those that plainly are."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator.data.cells import flag_in
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.folders import visible
from orchestrator.data.readers.reader import recognise
from orchestrator.data.tables.pictures import holds_arrays
from orchestrator.data.tables.roles import assign_roles, is_bookkeeping
from orchestrator.data.tables.sheet import Sheet, open_sheet
from orchestrator.data.tables.splits import is_about_splits
from orchestrator.data.tables.titles import LABEL_TITLES, folded, quoted, words_in
from orchestrator.data.tables.types import typed_columns
from orchestrator.data.tables.unused import why_unused
from orchestrator.errors import InputError
from orchestrator.scaffold.draft import BY_FOLDER, Draft, layout
from orchestrator.scaffold.survey import is_submission

_PLAIN_TITLES = {"label", "labels", "target", "class", "y", "outcome", "classname", "标签"}
_COLUMNS_TRIED, _FEWEST_GROUPS = 1000, 5


@layout(75)
def label_columns(draft: Draft) -> None:
    if sheet := draft.sheet(draft.train):
        by_number = {str(number): title for number, title in enumerate(sheet.titles, 1)}
        draft.labels = [label if label in sheet.titles else by_number.get(label, label) for label in draft.labels]
    if (
        draft.labels
        and draft.labels != [BY_FOLDER]
        and (sheet or any(recognise(path) == "list" for path in draft.sources.values() if path in _with_columns(draft)))
    ):
        draft.columns["label"] = list(draft.labels)
    sheet = draft.sheet(draft.train)
    if not sheet:
        return
    roles = assign_roles(sheet, draft.request(labelled=False))
    if roles.path is None and "train" in draft.roots:  # A list of ids, which a label's number has made a table.
        draft.columns["path"] = sheet.titles[0]
    elif roles.group is not None and "group" not in draft.columns:
        _settle_group(draft, sheet, roles.group)
    roles = assign_roles(sheet, draft.request(labelled=False))
    free = [c for c in sorted([*roles.others, *roles.labels]) if not is_bookkeeping(sheet, c) and c not in draft.inputs]
    arrays = [column for column in free[:_COLUMNS_TRIED] if holds_arrays(sheet, column)]
    has_images = roles.path is not None or bool(draft.inputs) or len(arrays) == 1
    free = [c for c in free if not is_about_splits(sheet.titles[c]) and (roles.path is not None or [c] != arrays)]
    lacking = _lacking_in_test(draft, sheet, free)
    labels = roles.labels if draft.labels else _plain(draft, sheet, free, lacking, has_images)
    if not labels and free:
        raise _candidates(draft, sheet, free, has_images)
    titles = [sheet.titles[column] for column in labels]
    draft.columns |= {"label": titles[0] if len(titles) == 1 else titles} if titles else {}
    for column in labels[:1]:
        draft.keys |= (
            {"classes": list(names)}
            if len(set(names := sheet.grid.class_names.get(column, ()))) == len(names) > 0
            else {}
        )
    if roles.split is not None:
        draft.columns["split"] = sheet.titles[roles.split]
    unusable = free if draft.inputs else [] if has_images else lacking
    if ignored := [sheet.titles[column] for column in unusable if column not in labels]:
        draft.columns["ignore"] = [*draft.columns.get("ignore", ()), *ignored]
        draft.notes.append(
            f"Left out: {quoted(ignored, 20)} ({'beside the pixels' if draft.inputs else 'the test set lacks them'})."
        )


def _settle_group(draft: Draft, sheet: Sheet, column: int) -> None:
    """A few groups are an experiment's arms, and an input like any other."""
    title, words = sheet.titles[column], sheet.words(column)[0]
    if len(words) < _FEWEST_GROUPS or "" in words:
        draft.columns["types"] = {title: "category"} | draft.columns.get("types", {})
    else:
        draft.columns["group"] = title
        draft.notes.append(f"Rows with one value of `{title}` stay on one side of the split, and it is no input.")


def _with_columns(draft: Draft) -> list[Path]:
    """The lists that have something after their paths."""
    return [
        path
        for split, path in draft.sources.items()
        if split in draft.roots
        and len(open_sheet(path, DataOptions(train=path, encoding=draft.keys.get("encoding"))).titles) > 1
    ]


def _lacking_in_test(draft: Draft, sheet: Sheet, free: list[int]) -> list[int]:
    test = draft.sheet(draft.sources.get("test"))
    if not test or not (sheet.has_header and test.has_header):
        return []
    return [column for column in free if test.column(sheet.titles[column]) is None]


def _plain(draft: Draft, sheet: Sheet, free: list[int], lacking: list[int], has_images: bool) -> list[int]:
    if (asked := _asked_by_submission(draft, sheet, free)) or len(lacking) == 1:
        return asked or lacking
    usual = _PLAIN_TITLES | set(LABEL_TITLES) if has_images else _PLAIN_TITLES
    titled = [column for column in free if folded(sheet.titles[column]) in usual]
    if "x" in map(folded, sheet.titles) and (has_images or titled[-1:] != free[-1:]):  # Then y is a coordinate.
        titled = [column for column in titled if folded(sheet.titles[column]) != "y"]
    titled = [column for column in titled if folded(sheet.titles[column]) in ("label", "labels", "target")] or titled
    titled = titled or [column for column in free[-1:] if folded(sheet.titles[column]) in LABEL_TITLES]
    if not has_images:  # Amid the others, a `Class` or a `Record Label` is likelier an input.
        titled = [
            column for column in titled if folded(sheet.titles[column]) != "class" or column in (free[0], free[-1])
        ]
    worded = (
        c for c in (free if has_images else free[-1:]) if {"label", "target"}.intersection(words_in(sheet.titles[c]))
    )
    titled = titled or list(worded)
    if len(titled) == 1 or (has_images and len(free) == 1):
        return titled or free
    flags = [column for column in free[:_COLUMNS_TRIED] if _holds_flags(sheet, column)]
    if has_images and len(flags) > 1 and (flags[-1] == free[-1] or np.isnan(sheet.numbers(free[-1:])[0].values).all()):
        return flags
    if lacking and set(lacking) <= set(flags):
        return lacking
    words = [column for column, each in zip(free, sheet.numbers(free), strict=True) if np.isnan(each.values).all()]
    if not sheet.has_header and has_images and not words:
        return free
    is_alone = not sheet.has_header and len(words) == 1 and (has_images or words[0] == free[-1])
    return words if is_alone and len(sheet.words(words[0])[0]) <= len(sheet) / 2 else []


def _asked_by_submission(draft: Draft, sheet: Sheet, free: list[int]) -> list[int]:
    for path in (Path(entry.path) for entry in visible(draft.folder)):
        with suppress(InputError):
            if is_submission(path) and (sample := draft.sheet(path)):
                columns = [column for title in sample.titles[1:] if (column := sheet.column(title)) in free]
                return (
                    [column for column in columns if column is not None]
                    if len(columns) == len(sample.titles) - 1
                    else []
                )
    return []


def _holds_flags(sheet: Sheet, column: int) -> bool:
    words = sheet.words(column)[0]
    return len(words) < 12 and any(words) and all(flag_in(word) is not None for word in words)


def _candidates(draft: Draft, sheet: Sheet, free: list[int], has_images: bool) -> InputError:
    tried = list(dict.fromkeys([free[-1], *free[:_COLUMNS_TRIED]]))
    typed = dict(zip(tried, typed_columns(sheet, tried, draft.request().options), strict=True))
    usable = [c for c, each in typed.items() if each.feature.type != "date" and not why_unused(each, ())] or tried
    titles = [sheet.titles[column] for column in usable]
    readings = [["--label", title] for title in titles]
    if has_images and len(usable) > 1 and all(typed[column].feature.type == "number" for column in usable):
        readings.insert(0, [word for column in sorted(usable) for word in ("--label", sheet.titles[column])])
    if has_images and 1 < len(flags := [column for column in sorted(usable) if _holds_flags(sheet, column)]) < len(
        usable
    ):
        readings.insert(1, [word for column in flags for word in ("--label", sheet.titles[column])])
    return draft.several(
        f"it is not plain which column is the label: {quoted(titles, 30)}", readings, "--label may be repeated"
    )
