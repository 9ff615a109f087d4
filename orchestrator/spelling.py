"""Which known name a mistaken one was meant to be. A far-off guess misleads, so there is often none."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SEPARATORS = re.compile(r"[\s_\-/.]+")
_LONGEST = 300
_MOST_SLIPS = 3
_MEASURES = {"num", "n", "number", "count", "size", "dim", "dims", "shape", "channels"}


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The name that is a few slips away or begins so, else the only one that is another form of the word."""
    if not (typed := _folded(word)) or len(word) > _LONGEST:
        return None
    names = {name: _folded(name) for name in known}
    slips = {name: count for name, folded in names.items() if (count := _slips(typed, folded)) <= _MOST_SLIPS}
    fewest = min(slips.values(), default=0)
    close = [name for name, count in slips.items() if count == fewest <= _slips_allowed(word, name)]
    swapped = [name for name in close if sorted(names[name]) == sorted(typed)]
    begun = sorted((name for name, folded in names.items() if len(typed) >= 4 and folded.startswith(typed)), key=len)
    if best := swapped or begun or sorted(close, key=lambda name: -_shared_start(word, name)):
        # `conv9` is no nearer to `conv1` than to `conv2`.
        rivals = [name for name in best if _unnumbered(name) == _unnumbered(best[0]) and len(name) == len(best[0])]
        return best[0] if len({names[name] for name in rivals}) == 1 else None
    forms = [name for name, folded in names.items() if _is_form(word, typed, name, folded)]
    forms = [name for name in forms if set(_words(name)) == set(_words(word))] or forms
    return forms[0] if len(forms) == 1 else None


def _unnumbered(name: str) -> str:
    return re.sub(r"\d", "", name)


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def _shared_start(first: str, second: str) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _slips(typed: str, name: str, limit: int = _MOST_SLIPS) -> int:
    """The letters left out, added, mistyped or swapped with the next; more than `limit` if there are more."""
    if abs(len(typed) - len(name)) > limit or (limit == 0 and typed != name):
        return limit + 1
    start = _shared_start(typed, name)
    typed, name = typed[start:], name[start:]
    if not typed or not name:
        return len(typed + name)
    if len(set(typed) - set(name)) > limit:
        return limit + 1
    rests = [(typed[1:], name[1:]), (typed[1:], name), (typed, name[1:])]
    rests += [(typed[2:], name[2:])] * (typed[:2] == name[1::-1])
    return 1 + min(_slips(*rest, limit - 1) for rest in rests)


def _slips_allowed(word: str, name: str) -> int:
    """By the length of the words that differ: `val/` does not bring `val/iou` any nearer to `val/auc`."""
    typed, meant = _words(word), _words(name)
    shared = set(typed) & set(meant)
    typed_rest, meant_rest = ("".join(each for each in words if each not in shared) for words in (typed, meant))
    length = min(len(typed_rest), len(meant_rest))
    if length < 3:
        is_begun = typed_rest[:1] == meant_rest[:1] and max(len(typed_rest), len(meant_rest)) == 3
        return int(bool(shared) or is_begun)
    if length < 7 or typed_rest[0] != meant_rest[0] or meant_rest.isdecimal():
        return 1 + (length >= 9)
    return 2 + (length >= 12)


def _is_form(word: str, typed: str, name: str, folded: str) -> bool:
    """`policy` of `lr_policy`, `max_iterations` of `max_iter`, `a.csv` of `a.txt`."""
    if "." in word.strip(".") and word.rpartition(".")[0] == name.rpartition(".")[0]:
        return True
    if typed[:2] not in folded and folded[:2] not in typed:
        return False
    if len(typed) >= 2 and set(_words(word) or [typed]) <= set(_words(name)):
        return True
    if _MEASURES & (set(_words(word)) - set(_words(name))) and not folded.endswith("s"):
        return False  # `num_epochs` is `epochs`, but `num_output` and `output_size` are not the `output`.
    is_much = len(folded) >= 4 and 2 * len(folded) >= len(typed)
    stem = folded if len(folded) < 7 or folded[-1].isdecimal() else folded[:-1]  # An ending may take its last letter.
    return is_much and (typed.startswith(stem) or set(_words(name) or [folded]) <= set(_words(word)))
