"""What is doubtful in the data, found before the first iteration."""

from collections.abc import Iterator, Mapping

import numpy as np

from orchestrator.data.audit.label_leaks import label_leaks
from orchestrator.data.folds import in_several_folds
from orchestrator.data.identity import label_ids
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.options import SplitName
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.split import Split, content_ids, fits_datum
from orchestrator.errors import Finding, counted, listing
from orchestrator.formats.extras import Extras
from orchestrator.labels import LabelMap
from orchestrator.rows import picked, row_ids

_IMBALANCED = 4
"""The largest class over the smallest."""
_SORTED = 0.1
"""Changes of class from one sample to the next, over those expected in a shuffled order."""
HELD_OUT: dict[SplitName, tuple[str, str]] = {"val": ("leak", "validation"), "test": ("test_leak", "test")}
"""For each split, the kind of its leak, and its name in a sentence."""
_TIED_GROUPS = "Copies tie so many groups together that only the groups are kept whole."
_UNREAD = {
    Extras.ALPHA: "transparency is dropped, as in Caffe, so what shows only by it is lost",
    Extras.BANDS: "only the first page's first bands are read, as in Caffe",
    Extras.FRAMES: "only the first frame of an animation is read",
}

Splits = Mapping[SplitName, Split]
Ids = Mapping[SplitName, np.ndarray]


def audit(splits: Splits, task: LabelEncoder, folds: np.ndarray | None = None) -> list[Finding]:
    """With `folds`, it speaks of all of train, and so says the same for each fold."""
    ids, train = {name: content_ids(split) for name, split in splits.items()}, splits["train"]
    findings = [*_leaks(splits, ids), *_duplicates(splits, ids)]
    counts = {name: task.class_counts(split.targets.values) for name, split in splits.items() if split.targets}
    if counts.get("train") is not None:
        findings += [*_conflicts(splits, ids, task), *_missing_classes(counts, task.labels)]
    elif task.per_pixel:
        findings += _conflicts(splits, ids, task)
    if folds is not None:
        findings += leaks_between_folds(train, in_several_folds(ids["train"], folds), _TIED_GROUPS)
        findings += _rare_classes(train, task, folds) if counts.get("train") is not None else ()
    if (classes := train.classes(task)) is not None:
        findings += _imbalance(classes, task.labels)
    if train.targets and fits_datum(train):
        findings += _sorted(train.targets.values[:])
    return [*findings, *label_leaks(train, task)]


def unread_pixels(splits: Splits, whole: bool) -> Iterator[Finding]:
    for extra, what in _UNREAD.items():
        if extra == Extras.FRAMES or not whole:
            rows = {name: np.flatnonzero(split.extras & int(extra)) for name, split in splits.items()}
            if count := sum(map(len, rows.values())):
                files = [file for name, split in splits.items() for file in split.names.at_rows(rows[name][:MAX_FILES])]
                yield Finding("unread", count, f"In {counted(count, 'image')}, {what}.", tuple(files[:MAX_FILES]))


def _leaks(splits: Splits, ids: Ids) -> Iterator[Finding]:
    distinct, first = np.unique(ids["train"], return_index=True)
    train_names = splits["train"].names
    for name, (kind, noun) in HELD_OUT.items():
        split, own = splits.get(name), ids.get(name)
        if split is not None and own is not None and len(leaked := np.flatnonzero(np.isin(own, distinct))):
            files = tuple(split.names[position] for position in leaked[:MAX_FILES])
            original = train_names[first[np.searchsorted(distinct, own[leaked[0]])]]
            message = (
                f"Also in train: {len(leaked):,} of the {counted(len(split), f'{noun} sample')}, so scores will look "
                f"better than they are. For example, {files[0]} has the content of {original}."
            )
            yield Finding(kind, len(leaked), message, files)


def leaks_between_folds(train: Split, leaked: np.ndarray, cause: str) -> Iterator[Finding]:
    if len(found := np.flatnonzero(leaked)):
        message = (
            f"In another fold too: {len(found):,} of the {counted(len(train), 'sample')}, so scores will look better "
            f"than they are. {cause}"
        )
        yield Finding(HELD_OUT["val"][0], len(found), message, tuple(train.names.at_rows(found[:MAX_FILES])))


def _duplicates(splits: Splits, ids: Ids) -> Iterator[Finding]:
    for name, split in splits.items():
        _, first, inverse = np.unique(ids[name], return_index=True, return_inverse=True)
        if len(copies := np.flatnonzero(first[inverse] != np.arange(len(split)))):
            files = tuple(split.names[position] for position in copies[:MAX_FILES])
            original = split.names[first[inverse[copies[0]]]]
            repeats = counted(len(copies), "sample repeats", "samples repeat")
            message = f"In {name}, {repeats} another: {files[0]} is a copy of {original}."
            yield Finding("duplicate", len(copies), message, files)


def _conflicts(splits: Splits, ids: Ids, task: LabelEncoder) -> Iterator[Finding]:
    labelled = {name: split for name, split in splits.items() if split.labelled}
    contents = np.concatenate([ids[name] for name in labelled])
    if np.diff(np.sort(contents)).all():  # No two are alike. `np.unique` hashes, and takes many times as long.
        return
    meanings = np.concatenate(
        [row_ids(each.targets.values) if each.targets else label_ids(each, task) for each in labelled.values()]
    )
    order = np.lexsort((meanings, contents))
    differs = (contents[order][1:] == contents[order][:-1]) & (meanings[order][1:] != meanings[order][:-1])
    if not differs.any():
        return
    starts = np.cumsum([0, *map(len, labelled.values())])

    def described(position: int) -> tuple[str, str]:
        which = int(np.searchsorted(starts, position, side="right")) - 1
        one = list(labelled.values())[which].only(np.array([position - starts[which]]))
        return one.names[0], next(one.label_texts(task))

    disputed = np.unique(contents[order][1:][differs])
    concerned = np.flatnonzero(np.isin(contents, disputed))
    concerned = concerned[np.argsort(contents[concerned], kind="stable")]
    (file, label), (other_file, other_label) = map(described, order[differs.argmax() :][:2])
    example = (
        f"{file} is `{label}`, and {other_file} is `{other_label}`"
        if label or other_label
        else f"{file} and {other_file}"
    )
    message = f"{counted(len(disputed), 'sample has', 'samples have')} copies with different labels: {example}."
    yield Finding(
        "conflict", len(disputed), message, tuple(described(position)[0] for position in concerned[:MAX_FILES])
    )


def _missing_classes(by_split: Mapping[SplitName, np.ndarray | None], labels: LabelMap) -> Iterator[Finding]:
    absent: set[int] = set()
    sentences = []
    consequences: dict[SplitName, str] = {"train": "cannot be learned", "val": "will not be measured"}
    for name, consequence in consequences.items():
        if (counts := by_split.get(name)) is None:
            continue
        if lacking := sorted(set(np.flatnonzero(counts == 0).tolist()) - absent):
            sentences.append(
                f"No sample in {name} is of {listing(labels.names[index] for index in lacking)}, which {consequence}."
            )
            absent.update(lacking)
    if absent:
        yield Finding("missing_class", len(absent), " ".join(sentences))


def _rare_classes(train: Split, task: LabelEncoder, folds: np.ndarray) -> Iterator[Finding]:
    assert train.targets
    having = np.zeros(len(task.labels.names), int)
    for fold in range(folds.max() + 1):
        having += np.asarray(task.class_counts(picked(train.targets.values, np.flatnonzero(folds == fold)))) > 0
    rare = [(name, count) for name, count in zip(task.labels.names, having, strict=True) if 0 < count <= folds.max()]
    sentences = []
    if alone := [name for name, count in rare if count == 1]:
        sentences.append(f"All samples of {listing(alone)} lie in one fold, which then has none to learn from.")
    if few := [name for name, count in rare if count > 1]:
        sentences.append(f"Some folds have no sample of {listing(few)} to validate on.")
    if rare:
        yield Finding("missing_class", len(rare), " ".join(sentences))


def _imbalance(classes: np.ndarray, labels: LabelMap) -> Iterator[Finding]:
    present, counts = np.unique(classes, return_counts=True)
    if rare := int((counts * _IMBALANCED <= counts.max()).sum()):
        message = (
            f"Train is imbalanced: {labels.names[present[counts.argmax()]]} has {counted(counts.max(), 'sample')}, and "
            f"{labels.names[present[counts.argmin()]]} has {counts.min():,}. Judge by val/balanced_accuracy; "
            "`solver.balance: true` draws classes evenly."
        )
        yield Finding("imbalance", rare, message)


def _sorted(classes: np.ndarray) -> Iterator[Finding]:
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    changes, expected = np.count_nonzero(np.diff(classes)), len(classes) * (1 - (shares**2).sum())
    in_blocks = changes == len(shares) - 1 and len(classes) >= 2 * len(shares)
    if len(shares) > 1 and (in_blocks or changes < _SORTED * expected):
        message = (
            "Train is sorted by class, so it has to be shuffled to be learned; `solver.shuffle` does that by default."
        )
        yield Finding("sorted", len(classes), message)
