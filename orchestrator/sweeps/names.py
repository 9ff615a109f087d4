"""What trials are called: their values first, so that they differ in MLflow's narrow column, and then their keys."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from orchestrator.config.overrides import Override
from orchestrator.sweeps.trials import Candidate
from orchestrator.workspace.standings import REPEATS

COLUMN = 13
"""The characters that MLflow shows of a nested run's name: 98 pixels, less an ellipsis, at 6.7 a digit."""
_LONGEST_SHORT = 12
_LONGEST_IN_FULL = 60
_SEPARATOR = re.compile(r"([\W_])")


def titles(trials: Sequence[Candidate]) -> list[str]:
    """Of a grid's trials, such as `0.1 64 (base_lr, batch_size)`. They do not depend on the order of the values."""
    if not trials[0].varied:
        return [each.name for each in trials]
    axes = zip(*(each.varied for each in trials), strict=True)
    short = {axis[0].key: short_values(axis) for axis in axes}
    names = [_title(each.varied, short) for each in trials]
    if len({set_cell_size(name, COLUMN) for name in names}) == len(names):
        return names
    order = sorted(range(len(trials)), key=lambda index: [in_order(each) for each in trials[index].varied])
    numbers = {index: number for number, index in enumerate(order, 1)}
    return [f"{numbers[index]}: {name}" for index, name in enumerate(names)]


def numbered_title(number: int, trial: Candidate) -> str:
    """Of a search's trial. The seeds and folds of one setting share its number, so they come next."""
    varied = sorted(trial.varied, key=lambda each: each.key not in REPEATS)
    return f"{number}: {_title(varied, {each.key: short_values([each]) for each in varied})}"


def _title(varied: Sequence[Override], short: Mapping[str, Mapping[str, str]]) -> str:
    keys, values, legend = short_keys(each.key for each in varied), [], []
    for each in varied:
        text = each.value_text
        values.append(short[each.key][text])
        in_full = text if len(text) <= _LONGEST_IN_FULL else "…" + text[1 - _LONGEST_IN_FULL :]
        legend.append(keys[each.key] if values[-1] == text or is_number(each) else f"{keys[each.key]}={in_full}")
    return f"{' '.join(values)} ({', '.join(legend)})"


def is_number(override: Override) -> bool:
    return type(override.value) in (int, float) and abs(override.value) < 1e300


def in_order(override: Override) -> tuple[bool, float, str]:
    """To sort by: numbers by their size, and then the rest."""
    return (False, override.value, "") if is_number(override) else (True, 0, override.value_text)


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each key's last parts, as many as tell it from the others."""
    parts = {key: key.split(".") for key in keys}

    def short(own: list[str]) -> str:
        others = [each for each in parts.values() if each is not own]
        lengths = range(2 if own[-1].isdecimal() else 1, len(own))
        length = next((n for n in lengths if all(other[-n:] != own[-n:] for other in others)), len(own))
        return ".".join(own[-length:])

    return {key: short(own) for key, own in parts.items()}


def short_values(axis: Iterable[Override]) -> dict[str, str]:
    """For each value's text, a few characters of it: a number's first digits, or the words that the others lack."""
    values = {each.value_text: each for each in axis}
    fractions = {text: each.value for text, each in values.items() if isinstance(each.value, float)}
    least = 4 if any(len(text) > _LONGEST_SHORT for text in fractions) else _LONGEST_SHORT
    digits = next(
        (n for n in range(least, 17) if len({f"{x:.{n}g}" for x in fractions.values()}) == len(fractions)), 17
    )
    short = {text: min(text, f"{value:.{digits}g}", key=len) for text, value in fractions.items()}
    texts = [text for text in values if text not in fractions]
    are_long = any(cell_len(text) > _LONGEST_SHORT for text in texts)
    return short | dict(zip(texts, map(_cut, _unshared(texts) if are_long else texts), strict=True))


def _unshared(texts: list[str]) -> list[str]:
    """Less the words with which all begin or end, and the letters too if it is still long. Of one path, its name."""
    if len(texts) == 1:
        return [texts[0].rstrip("/").rpartition("/")[2]]
    words = [_SEPARATOR.split(text) for text in texts]
    for _ in ("the beginning", "the end"):
        shared = min(_shared_length(words), min(map(len, words)) - 1)
        words = [each[shared:][::-1] for each in words]
    rest = ["".join(each) or text for each, text in zip(words, texts, strict=True)]
    if len(set(map(_cut, rest))) == len(rest):
        return rest
    shared = _shared_length(rest)
    return ["…" + each[shared - 1 :] for each in rest] if shared > 2 else rest


def _shared_length(sequences: Sequence[Sequence[str]]) -> int:
    return len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*sequences, strict=False))))


def _cut(text: str) -> str:
    line = " ".join(text.split()) or "''"
    return line if cell_len(line) <= _LONGEST_SHORT else set_cell_size(line, _LONGEST_SHORT - 1).rstrip() + "…"
