"""Which output each class gets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.data.cells import canonical, likeness, undecorated, whole_in
from orchestrator.data.class_list import ClassList, read_classes
from orchestrator.data.names import natural
from orchestrator.data.options import DataOptions
from orchestrator.errors import Finding, InputError, Problem, counted, listing
from orchestrator.labels import LabelMap
from orchestrator.spelling import nearest

MAX_CLASSES = 1_000_000
_ANSWERS = ({"f", "m"}, {"n", "y"}, {"f", "t"})
"""Single letters that stand for words, in either case."""


@dataclass(frozen=True)
class Numbering:
    labels: tuple[str, ...]
    names: tuple[str, ...]
    source: str
    """Where the classes come from, for messages."""
    findings: tuple[Finding, ...] = ()

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {canonical(word): index for words in (self.names, self.labels) for index, word in enumerate(words)}

    @cached_property
    def _alike(self) -> dict[str, int]:
        return {key: self._exact[words[0]] for key, words in _spellings(self._exact).items() if self._is_one(words)}

    def _is_one(self, words: list[str]) -> bool:
        return len({self._exact[word] for word in words}) == 1

    def index(self, word: str) -> int:
        """By name or by label, in its canonical spelling or another that can mean only one class. -1 for none."""
        found = self._exact.get(word)
        if found is None and _are_answers(self._alike if len(word) == 1 else ()):
            word = word.casefold()
        return self._alike.get(likeness(word), -1) if found is None else found

    def unknown(self, word: str) -> str:
        meant = nearest(word, self.names) if whole_in(word) is None and len(self.names) < 10_000 else None
        hint = f"did you mean `{meant}`?" if meant else f"they are {listing(self.labels)}"
        return f"the label `{word[:80]}` is not one of {self.source}; {hint}"


def number_classes(
    in_train: Mapping[str, int], everywhere: Collection[str], options: DataOptions, known: LabelMap | None
) -> Numbering:
    """From the distinct labels, in their canonical spelling. `in_train` has how often each is used."""
    if known:
        return Numbering(known.labels, known.names, "the model's classes")
    listed = read_classes(options, everywhere)
    meant = _meant(in_train, everywhere, listed)
    numbering = _numbered({meant[word] for word in in_train}, set(meant.values()), listed, options)
    if retyped := {word: other for word, other in meant.items() if word != other}:
        pairs = listing(f"`{word}` as `{other}`" for word, other in retyped.items())
        message = f"Read as other spellings of one class: {pairs}. List them all in `data.classes` if they differ."
        finding = Finding("lookalike", len(set(retyped.values())), message)
        return replace(numbering, findings=(*numbering.findings, finding))
    return numbering


def _are_answers(words: Iterable[str]) -> bool:
    return {word.casefold() for word in words if len(word) == 1 and word.isalpha()} in _ANSWERS


def _spellings(words: Iterable[str]) -> dict[str, list[str]]:
    alike = {word: likeness(word) for word in sorted(words)}
    are_answers = _are_answers(alike.values())
    spellings = defaultdict(list)
    for word, key in alike.items():
        spellings[key.casefold() if are_answers else key].append(word)
    return spellings


def _meant(in_train: Mapping[str, int], everywhere: Collection[str], listed: ClassList | None) -> dict[str, str]:
    """For each label, the spelling that its class goes by: the listed one, else train's plainest and commonest."""
    named = {canonical(word) for word in (*listed.names, *(listed.labels or ()))} if listed else set()
    meant: dict[str, str] = {}
    for words in _spellings({*everywhere, *named}).values():
        if len(choices := [word for word in words if word in named]) > 1:
            meant |= {word: word for word in words}
            continue
        if not choices and _case_may_matter(words):
            message = f"the labels {listing(f'`{word}`' for word in words)} could be one class or several"
            fix = "list the classes in `data.classes`: one of these spellings, or each of them"
            raise InputError(Problem(message, fix, key=("data", "train")))
        usual = max(words, key=lambda word: (word in in_train, undecorated(word) == word, in_train.get(word, 0), word))
        meant |= dict.fromkeys(words, choices[0] if choices else usual)
    return {word: meant[word] for word in sorted(everywhere)}


def _case_may_matter(words: list[str]) -> bool:
    """`Co` and `CO`, `CM7` and `Cm7`, or `AaBb` and `Aabb`, are not what typing one word gives."""
    plain = {re.sub("[_-]", " ", undecorated(word)) for word in words}
    if len(plain) == 1 or likeness(words[0]).casefold() in ("no", "ok", *set.union(*_ANSWERS)):
        return False
    runs = zip(*(re.findall(r"[^\W\d_]+", word) for word in plain), strict=False)
    is_short = all(len(run[0]) < 3 for run in runs if len(set(run)) > 1)
    # As in T-shirt.
    is_initial = any(re.match(r"\w-\w{3}", word) for word in words) and len({word[1:] for word in plain}) == 1
    usual = (str.lower, str.upper, str.title, str.capitalize)
    return (is_short and not is_initial) or any(all(case(word) != word for case in usual) for word in plain)


def _numbered(
    in_train: Collection[str], everywhere: Collection[str], listed: ClassList | None, options: DataOptions
) -> Numbering:
    if listed:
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
    if labels == _counting(0, len(labels)):
        return ()
    pairs = (
        f"{label}{'' if name == label else f' ({name})'} → {index}"
        for index, (label, name) in enumerate(zip(labels, names, strict=True))
    )
    message = f"The labels were numbered in order: {listing(pairs)}. Results show your own labels."
    return (Finding("renumbered", len(labels), message),)
