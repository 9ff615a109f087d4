"""The `data` section that suits a path: what the layouts make of it, and then the task, the types and the classes."""

import re

import numpy as np

from orchestrator.data.labelling import OTHER_TASK, label_splits
from orchestrator.data.manifest import features_of
from orchestrator.data.readers.reader import read_samples, require_paths
from orchestrator.data.samples import Samples
from orchestrator.data.tables.numbers import Shows, is_currency
from orchestrator.data.tables.roles import assign_roles
from orchestrator.data.tables.sheet import Sheet
from orchestrator.data.tables.titles import folded, quoted, words_in
from orchestrator.errors import InputError, Place, Problem
from orchestrator.scaffold.draft import BY_FOLDER, LAYOUTS, Draft, shortened
from orchestrator.scaffold.survey import CLASS_FILES, MASK_CLASS_FILES, lists_images
from orchestrator.tasks.task import TASKS, task_named, task_names, task_of

_MOST_CLASSES = 20
"""Of whole numbers, under a title that does not say that they are classes."""
_CLASS_WORDS = {"label", "labels", "class", "category", "id", "code", "digit", "species", "type", "cluster"}
_MOST_TYPES_WRITTEN = 200
_BAD_ROWS = 0.05


def discover(draft: Draft) -> Samples:
    """Completes the draft, and gives the training samples."""
    require_paths(draft.given)
    for each in sorted(LAYOUTS.values(), key=lambda each: each.order):
        if not draft.is_settled:
            each.apply(draft)
    if draft.labels and "label" not in draft.columns and draft.labels != [BY_FOLDER]:
        message = f"--label names a table's column, and there is no {quoted(draft.labels)} here"
        raise InputError(Problem(message, "leave out --label", Place(shortened(draft.sources["train"]))))
    draft.keys["task"], train = _task(draft)
    _skip_few_bad_rows(draft, train)
    _write_types(draft, train)
    _find_class_file(draft, train)
    return train


def _task(draft: Draft) -> tuple[str, Samples]:
    """The first that the labels fit. If none does, the complaint is the first one's."""
    errors, tasks = [], [task_named(name) for name in task_names() if not TASKS[name].as_stored]
    if task := draft.task:
        request = draft.request("train", task)
        return task.labels.task, read_samples(request.options.train, request)
    tasks = [task for task in tasks if not task.per_pixel]
    if (sheet := draft.sheet(draft.train)) and "label" in draft.columns:
        columns = assign_roles(sheet, draft.request()).labels
        if len(columns) == 1 and _are_tags(sheet, columns[0]):
            tasks = [task for task in tasks if task.may_be_empty]
        elif _are_amounts(sheet, columns):
            tasks = [task for task in tasks if task.amounts]
    for task in tasks:
        request = draft.request("train", task)
        try:
            train = read_samples(draft.sources["train"], request)
            labels = label_splits({"train": train}, request.options, task, request.access).map
        except InputError as error:
            errors.append(error)
            if all(problem.kind != OTHER_TASK for problem in errors[0].problems):
                break
            continue
        if task_of(labels).is_plausible(len(train)):
            return labels.task, train
        errors.append(InputError(Problem("the labels fit no `data.task`", place=Place(train.origin), kind=OTHER_TASK)))
    raise errors[0]


def _are_amounts(sheet: Sheet, columns: list[int]) -> bool:
    readings = sheet.numbers(columns)
    values = np.concatenate([each.values for each in readings])
    distinct = np.unique(values[~np.isnan(values)])
    if (
        len(distinct) < 2
        or any(2 * len(each.rows(Shows.WORD)) > len(sheet) for each in readings)
        or set(distinct[:4]) <= {-1, 0, 1}
    ):
        return False
    if (distinct % 1).any() or any(is_currency(unit) for each in readings for unit in each.units):
        return True
    count_up = not sheet.has_header and distinct[0] <= 1 and distinct[-1] <= 1.2 * len(distinct)
    if (
        count_up
        or _CLASS_WORDS.intersection(words_in(sheet.titles[columns[0]])[-1:])
        or any(each.shown & Shows.CODE.value for each in readings)
    ):
        return False
    return len(columns) > 1 or len(distinct) > min(_MOST_CLASSES, max(5, len(sheet) / 3))


def _are_tags(sheet: Sheet, column: int) -> bool:
    """`cat dog` is two names where each also stands alone, and `golden retriever` is one."""
    if not sheet.numbers([column])[0].shown & Shows.WORD.value:
        return False
    cells = [tuple(re.split("[ ,]+", word)) for word in sheet.words(column)[0] if word and word[0] not in "[{"]
    alone, several = {words[0] for words in cells if len(words) == 1}, [words for words in cells if len(words) > 1]
    words, differ_in_length = {word for own in cells for word in own}, len(set(map(len, cells))) > 1
    if several and differ_in_length and all(map(str.isdigit, words)):
        return True
    if len(cells) > len(words) and (differ_in_length or folded(sheet.titles[column]) == "tags"):
        return True
    return bool(several) and 2 * sum(alone.issuperset(words) for words in several) > len(several)


def _skip_few_bad_rows(draft: Draft, train: Samples) -> None:
    """Each is named here, and in every run."""
    if train.unread and "on_error" not in draft.keys:
        if sum(problem.count for problem in train.unread) > max(1, _BAD_ROWS * len(train)):
            raise InputError(*train.unread)
        draft.keys["on_error"] = "skip"
    draft.notes += [f"Left out: line {each.place and each.place.line}: {each.message}." for each in train.unread]


def _write_types(draft: Draft, train: Samples) -> None:
    features = next(iter(features_of(train.columns).values()), ())
    is_wide = len(features) > _MOST_TYPES_WRITTEN
    if types := {each.title: each.type for each in features if not is_wide or each.type != "number"}:
        draft.columns["types"] = types


def _find_class_file(draft: Draft, train: Samples) -> None:
    task, source, faults = task_named(draft.keys["task"]), draft.sources["train"], []
    homes = dict.fromkeys([source.parent, draft.folder, *[source] * task.per_pixel])
    for file in (home / name for home in homes for name in CLASS_FILES + MASK_CLASS_FILES * task.per_pixel):
        is_free = file.is_file() and file not in {*draft.sources.values(), *draft.used}
        if "classes" not in draft.keys and is_free and not (task.per_pixel and lists_images(file)):
            try:
                options = draft.request().options.model_copy(update={"classes": file})
                label_splits({"train": train}, options, task, draft.request().access)
                draft.keys["classes"] = file
            except InputError as error:
                faults.append(f"{file.name} does not name the classes: {error.problems[0].message}.")
    draft.notes += faults if task.per_pixel and "classes" not in draft.keys else []
