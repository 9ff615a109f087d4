"""cat.1.jpg, 7_cat.jpg, or a list of cat/1 and dog/2: the label is a part of each path."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.data.readers.reader import read_samples
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import is_plain_folder, split_of

_FOLDER = r"([^/]+)/[^/]*$"
_BEFORE_A_NUMBER = r"(?:^|/)([^\W\d][^/]*?)[._ (-]*\d+\)?\.\w+$"
_CAMERAS = {"img", "image", "dsc", "dscn", "dscf", "pxl", "p", "photo", "pic", "screenshot", "frame", "copy", "scan"}
_MOST_PARTS = 8


@layout(80)
def labels_in_names(draft: Draft) -> None:
    train = draft.sources["train"]
    if "label" in draft.columns or not (is_plain_folder(train) or "train" in draft.roots):
        return
    samples = read_samples(train, draft.request())
    if samples.labels and len(samples.labels.values) > is_plain_folder(train):
        return
    names = list(samples.names)
    by_part = {
        str(number): pattern for number, pattern in enumerate(_part_patterns(names[0]), 1) if _divides(pattern, names)
    }
    if draft.labels:
        found = [pattern for number, pattern in enumerate(_part_patterns(names[0]), 1) if str(number) in draft.labels]
    else:
        found = [pattern for pattern in (_FOLDER, _BEFORE_A_NUMBER) if _divides(pattern, names)][:1] or list(
            by_part.values()
        )
    if len(found) > 1:
        what = f"several parts of a name such as {names[0]} could be the label"
        raise draft.several(what, [["--label", number] for number in by_part])
    if found:
        draft.keys["label_pattern"], draft.labels = found[0], ()
        draft.notes.append(f"The label is a part of each path: `{_label(found[0], names[0])}` in {names[0]}.")


def _part_patterns(name: str) -> Iterator[str]:
    """For names with as many parts as this one."""
    parts = re.split("[._ -]+", Path(name).stem)
    for position, part in enumerate(parts if 1 < len(parts) <= _MOST_PARTS else ()):
        label = r"(\d+)" if part.isdigit() else r"([^\W\d_][^/._ -]*)"
        before, after = "[^/._ -]+[._ -]+" * position, "[._ -][^/]*" * (position < len(parts) - 1)
        yield rf"(?:^|/){before}{label}{after}\.\w+$"


def _label(pattern: str, name: str) -> str | None:
    return match[1] if (match := re.search(pattern, name)) else None


def _divides(pattern: str, names: list[str]) -> bool:
    """Into classes, each of several samples."""
    labels = {_label(pattern, name) for name in names}
    words = {label.casefold() for label in labels if label}
    are_others = len(words & _CAMERAS) > len(words) / 2 or all(split_of(Path(word)) for word in words)
    return None not in labels and 1 < len(words) <= len(names) / (1 if pattern == _FOLDER else 2.5) and not are_others
