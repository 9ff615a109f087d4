"""Which columns of a table hold the path, the labels, the group and the features."""

import re
from dataclasses import dataclass

from orchestrator.data.cells import FLAGS, clean, whole_in
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.labelling import OTHER_TASK
from orchestrator.data.options import Columns
from orchestrator.data.readers.reader import Request
from orchestrator.errors import InputError, Place, Problem, did_you_mean, listing

PATH_TITLES = {
    "path",
    "file",
    "filename",
    "filepath",
    "image",
    "imagepath",
    "imagename",
    "img",
    "imgpath",
    "路径",
    "文件名",
}
_LABEL_TITLES = ("label", "labels", "class", "classes", "target", "category", "tags", "classname", "标签", "类别")
_BOOKKEEPING_TITLES = {"", "#", "id", "index", "unnamed0", "row"}
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
KNOWN_TITLES = PATH_TITLES | set(_LABEL_TITLES)


@dataclass(frozen=True)
class Roles:
    """Positions of columns."""

    width: int
    path: int | None
    labels: list[int]
    group: int | None
    features: list[int]
    chosen: Columns | None
    notes: list[str]


def folded(title: str) -> str:
    return re.sub(r"[\s_:\-]", "", clean(title).removeprefix("# ").casefold())


def assign_roles(header: list[str], rows: list[list[str]], place: Place, request: Request) -> Roles:
    """By `data.columns`, else by the usual titles, else by what the first rows hold."""
    width = len(header) or max(map(len, rows))
    cells = [[row[column] for row in rows if column < len(row) and row[column]] for column in range(width)]
    titles = [folded(title) for title in header] or [str(number + 1) for number in range(width)]
    asked = request.options.columns

    def find(name: str) -> int:
        found = [column for column, title in enumerate(titles) if title == folded(name)]
        if len(found) > 1:
            raise InputError(Problem(f"{len(found)} columns are named `{name}`", "rename all but one", place))
        if not found:
            fix = did_you_mean(name, header) if header else "add a header, or give columns by number from 1"
            raise InputError(Problem(f"there is no column `{name}`, which `data.columns` or train has", fix, place))
        return found[0]

    def named(names: tuple[str, ...], optional: bool) -> list[int]:
        absent = optional and not any(folded(name) in titles for name in names)
        return [] if absent else [find(name) for name in names]

    path = None
    if asked.path:
        path = find(asked.path)
    elif not asked.features:
        path = _path_column(titles, cells, header, place)
    group = next(iter(named((asked.group or "group",), not asked.group or request.split != "train")), None)
    labels = named(asked.label, optional=request.split == "test")
    features = named(asked.features, optional=False)
    taken = {path, group, *labels, *features}
    others = [
        c for c in range(width) if c not in taken and titles[c] not in _BOOKKEEPING_TITLES and (header or cells[c])
    ]
    notes = []

    def told(role: str, columns: list[int]) -> list[int]:
        if header and columns:
            notes.append(f"{place.file}: the {role} are taken from {listing(header[column] for column in columns)}")
        return columns

    if not asked.label:
        if usual := next((title for title in _LABEL_TITLES if title in titles), None):
            labels = [find(usual)]
        elif request.split != "test" or (path is not None and not header):
            labels = told(
                "labels", _unnamed_labels(others, cells, header, path is None and not features, place, request)
            )
    if path is None and not features:
        features = told("features", _numeric([column for column in others if column not in labels], cells))
        if not features:
            raise InputError(Problem("no column holds image paths or numbers", "name one in `data.columns`", place))
    chosen = None
    if header:
        pinned = labels if len(labels) > 1 or path is None or notes else []
        picked = {"label": tuple(header[c] for c in pinned), "features": tuple(header[c] for c in features)}
        chosen = asked.model_copy(update={key: names for key, names in picked.items() if names})
    return Roles(width, path, labels, group, features, chosen, notes)


def _path_column(titles: list[str], cells: list[list[str]], header: list[str], place: Place) -> int | None:
    images = [column for column, values in enumerate(cells) if any(map(is_sample_name, values))]
    usual = [column for column, title in enumerate(titles) if title in PATH_TITLES]
    candidates = [column for column in images if column in usual] or images or usual
    if len(candidates) > 1:
        names = listing(header[column] if header else column + 1 for column in candidates)
        raise InputError(
            Problem(f"several columns could be the path: {names}", "pick one in `data.columns.path`", place)
        )
    return candidates[0] if candidates else None


def _unnamed_labels(
    others: list[int], cells: list[list[str]], header: list[str], among_features: bool, place: Place, request: Request
) -> list[int]:
    all_whole = all(whole_in(cell) is not None for column in others for cell in cells[column])
    if among_features and request.task.as_stored:
        return []
    if among_features or (len(others) > 1 and request.task.exclusive and not all_whole):
        names = listing((header[column] if header else column + 1 for column in others), 12)
        fix = "name it in `data.columns.label`; for several targets or classes in a row, set `data.task`"
        raise InputError(Problem(f"it is not clear which column is the label: {names}", fix, place, kind=OTHER_TASK))
    return others if request.task.exclusive else _numeric(others, cells) or others


def _numeric(columns: list[int], cells: list[list[str]]) -> list[int]:
    """Without the columns of remarks."""

    def is_value(cell: str) -> bool:
        # Loosely, so that a column of `12 kg` is refused and not passed over.
        return _STARTS_AS_NUMBER.match(cell) is not None or cell.casefold() in FLAGS

    return [column for column in columns if not cells[column] or any(map(is_value, cells[column]))]
