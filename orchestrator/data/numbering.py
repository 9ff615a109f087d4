"""Which output each class gets."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from orchestrator.data.cells import canonical, whole_in
from orchestrator.data.class_list import ClassList, read_classes
from orchestrator.data.options import DataOptions
from orchestrator.data.texts import counted, listing, natural
from orchestrator.errors import Finding, InputError, Problem, did_you_mean
from orchestrator.labels import LabelMap

MAX_CLASSES = 1_000_000


@dataclass(frozen=True)
class Numbering:
    labels: tuple[str, ...]
    names: tuple[str, ...]
    source: str
    """Where the classes come from, for messages."""
    findings: tuple[Finding, ...] = ()

    def indices(self) -> dict[str, int]:
        """By name or by label, in their canonical spelling."""
        return {canonical(word): index for words in (self.names, self.labels) for index, word in enumerate(words)}

    def unknown(self, word: str) -> str:
        hint = did_you_mean(word, self.names) if whole_in(word) is None and len(self.names) < 10_000 else ""
        hint = hint if hint.startswith("did you") else f"they are {listing(self.labels)}"
        return f"the label `{word[:80]}` is not one of {self.source}; {hint}"


def number_classes(
    in_train: Collection[str], everywhere: Collection[str], options: DataOptions, known: LabelMap | None
) -> Numbering:
    """From the distinct labels, in their canonical spelling."""
    if known:
        return Numbering(known.labels, known.names, "the model's classes")
    if listed := read_classes(options, everywhere):
        return _from_list(listed, _in_order(in_train), _in_order(everywhere), options)
    if not options.renumber and _are_numbers(everywhere):
        largest = max(map(int, everywhere))
        if largest >= MAX_CLASSES:
            message = f"the label {largest} is too large to be an output's index"
            raise InputError(Problem(message, "drop `renumber: false`", key=("data", "renumber")))
        labels = _counting(0, max(largest, 0) + 1)
        return Numbering(labels, labels, "the outputs' indices under `data.renumber: false`")
    labels = _in_order(in_train)
    return Numbering(labels, labels, "train's classes (`data.classes` can list more)", _told(labels, labels))


def _from_list(listed: ClassList, in_train: tuple[str, ...], used: tuple[str, ...], options: DataOptions) -> Numbering:
    names, count = listed.names, len(listed.names)
    source = f"the {counted(count, 'class', 'classes')} in `data.classes`"
    by_name = set(map(canonical, names))
    # Synsets beside numbered data say nothing of which number is which class.
    if listed.labels and not by_name.issuperset(used) and (_are_numbers(listed.labels) or not _are_numbers(used)):
        labels = listed.labels
        # A file may count its lines from 1 while the data counts from 0.
        if (
            _are_numbers(used)
            and not set(labels).issuperset(in_train)
            and set(_counting(0, count)).issuperset(in_train)
        ):
            labels = _counting(0, count)
    elif by_name.issuperset(in_train) or (by_name.intersection(in_train) and not _are_numbers(in_train)):
        return Numbering(tuple(map(canonical, names)), names, source)
    else:
        labels = _counting(0, count)
        if options.renumber and not set(labels).issuperset(in_train):
            if len(in_train) == count or len(used) == count:
                labels = in_train if len(in_train) == count else used
            elif set(_counting(1, count)).issuperset(in_train):
                labels = _counting(1, count)
    if not options.renumber and _are_numbers(labels):
        labels = _counting(0, count)
    return Numbering(labels, names, source, _told(labels, names) if _are_numbers(labels) or not listed.labels else ())


def _are_numbers(words: Collection[str]) -> bool:
    return all(whole_in(word) is not None for word in words)


def _counting(first: int, count: int) -> tuple[str, ...]:
    return tuple(map(str, range(first, first + count)))


def _in_order(words: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(words, key=int) if _are_numbers(words) else sorted(words, key=natural))


def _told(labels: tuple[str, ...], names: tuple[str, ...]) -> tuple[Finding, ...]:
    findings = []
    if labels != _counting(0, len(labels)):
        pairs = (
            f"{label}{'' if name == label else f' ({name})'} → {index}"
            for index, (label, name) in enumerate(zip(labels, names, strict=True))
        )
        message = f"The labels were numbered in order: {listing(pairs)}. Results show your own labels."
        findings.append(Finding("renumbered", len(labels), message))
    spellings = defaultdict(list)
    for label in labels:
        spellings[label.casefold()].append(label)
    if alike := [" and ".join(words) for words in spellings.values() if len(words) > 1 and len(words[0]) > 1]:
        findings.append(Finding("lookalike", len(alike), f"These classes differ only in their case: {listing(alike)}."))
    return tuple(findings)
