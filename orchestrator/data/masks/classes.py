"""From the inks of all crisp masks, and any list of classes, to the classes, their legend, and the rule in words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.data.cells import whole_in
from orchestrator.data.masks.class_file import NamedInk, colour_in
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.data.masks.meanings import BLACK, WHITES, Held, grouped, in_order, readings
from orchestrator.data.options import DataOptions
from orchestrator.errors import InputError, Problem, did_you_mean, listing
from orchestrator.formats.masks import Form, Ink

NOTHING = "none"
"""As `data.ignore_label`."""
_FEW, _FEW_IN_ALL = 0.02, 0.05
"""Shares of all pixels, in one ink that the classes lack and in all such."""
_SMALL_INDEX = 40
_VOID = re.compile(
    r"void|ignor|\bun(?:label|known|annot|certain|defined|class)|border|boundar|ambig|care\b|no.?data|^\d+$",
    re.IGNORECASE,
)
"""Under any other name, a 255 that is listed is meant to be learned."""
_CLASSES_KEY, _IGNORE_KEY = ("data", "classes"), ("data", "ignore_label")


@dataclass
class _Class:
    name: str
    ink: Ink
    """As it is listed, or else its meaning."""
    held: list[Ink] = field(default_factory=list)
    """What the masks have for it, the commonest first."""

    def is_called(self, word: str) -> bool:
        inks, value, colour = (self.ink, *self.held), whole_in(word), colour_in(word)
        if self.name.casefold() == word.casefold():
            return True
        if colour is not None:
            return any(ink.colour == colour or ink == Ink.of_colour(colour) for ink in inks)
        return value is not None and (self.ink.value == value or any(Ink(value) == ink.plain for ink in inks))


@dataclass(frozen=True)
class MaskClasses:
    names: tuple[str, ...]
    legend: Legend
    rule: str
    strays: frozenset[Ink]
    """Those that the list lacks, and that are ignored."""


def mask_classes(
    held: Held, pixels: Mapping[Ink, int], listed: Sequence[NamedInk], options: DataOptions, trained: Legend | None
) -> MaskClasses:
    """With a `trained` model's legend, `listed` are its classes."""
    asked = [] if trained else [word for word in options.ignore_label if word.casefold() != NOTHING]
    is_default = not options.ignore_label and not trained
    ways = [grouped(each, pixels) for each in readings(held, pixels, "255" not in asked and len(listed) < 3)]
    groups, meant = min(ways, key=len), {ink for name, ink in listed if not _VOID.search(name)}
    if listed and listed[0].ink is None:
        listed = _with_values(listed, groups)
    elif not listed and not options.renumber and all(meaning.form == "values" for meaning in groups):
        last = max((each.value or 0 for each in groups.keys() - _voids(list(groups))), default=0)
        listed = [NamedInk(str(value), Ink(value)) for value in range(last + 1)]
    if listed:
        classes, rest = min((_matched(listed, each, trained) for each in ways), key=lambda found: len(found[1]))
    else:
        _refuse_two_forms(groups)
        classes, rest = [_Class(str(meaning), meaning, inks) for meaning, inks in groups.items()], []

    usual_voids = _voids([each.ink for each in (*classes, *rest)]) - (meant & set(WHITES))
    voids = set(usual_voids) if is_default or trained else set()
    if not options.ignore_label or asked:  # What a list of classes lacks, and nets usually ignore.
        voids |= {each.ink for each in rest if each.ink in WHITES[1:] or (each.ink.value or 0) < 0}
    was_ignored = {ink for ink, index in trained.inks if index == IGNORED} if trained else set()

    def is_ignored(each: _Class) -> bool:
        if trained and each not in rest:
            return False
        known = each.ink in voids or any(_is_like(ink, other) for ink in each.held for other in was_ignored)
        return known or any(map(each.is_called, asked))

    idle = _unmatched(asked, [*classes, *rest])
    ignored = list(filter(is_ignored, (*classes, *rest)))
    if not options.renumber:  # An ignored index keeps its output, unless it is the last.
        kept = [at for at, each in enumerate(classes) if each not in ignored]
        classes = [_Class(each.name, each.ink) if each in ignored else each for each in classes[: max(kept or [0]) + 1]]
    classes, rest = ([each for each in part if each not in ignored] for part in (classes, rest))
    black = next((each for each in rest if each.ink == BLACK and _share([each], pixels) > _FEW), None)
    if adds_background := black and not trained and all(each.held for each in classes):
        assert black
        rest.remove(black)
        classes.insert(0, _Class("background", BLACK, black.held))
    _require_few(rest, pixels, bool(trained))
    _require_usable(classes)

    form = _form(classes, pixels)
    inks = [(ink, index) for index, each in enumerate(classes) for ink in each.held]
    inks += [(ink, IGNORED) for each in ignored for ink in each.held or [each.ink]]
    written = tuple(_written(each, form) for each in classes)
    legend = Legend(inks=tuple(sorted(inks, key=lambda pair: in_order(pair[0]))), written=written, form=form)
    rule = _rule(classes, ignored, is_default)
    if asked and (kept_voids := [each.ink for each in classes if each.ink in usual_voids]):
        rule += f" That key replaces the default, so {listing(kept_voids)} is a class: add it there to ignore it too."
    rule += " The classes lack 0, so that is `background`." * bool(adds_background)
    rule += f" No mask holds {listing(idle)} of `data.ignore_label`." * bool(idle)
    repeats = Counter(each.name for each in classes)
    names = tuple(each.name if repeats[each.name] == 1 else f"{each.name} ({each.ink})" for each in classes)
    return MaskClasses(names, legend, rule, frozenset(ink for each in rest for ink in each.held))


def _is_like(ink: Ink, other: Ink) -> bool:
    return ink.plain == other.plain or (ink.value is not None and ink.value == other.value and ink.form != other.form)


def _voids(meanings: Sequence[Ink]) -> set[Ink]:
    """Negative values; and 255 or 65535 beside small indices."""
    negative = {each for each in meanings if (each.value or 0) < 0}
    whites = {each for each in meanings if each.value in (255, 65535)}
    others = [each.value for each in meanings if each not in negative | whites]
    values = [value for value in others if value is not None]
    are_indices = len(others) == len(values) > 1 and max(values) <= max(_SMALL_INDEX, 2 * len(values))
    return negative | whites if are_indices else negative


def _with_values(names: Sequence[NamedInk], groups: Mapping[Ink, list[Ink]]) -> list[NamedInk]:
    """Names alone go by their places in the list."""
    voids = set() if len(groups) == len(names) else _voids(list(groups))
    meanings = [each for each in groups if each not in voids]
    values = [each.value for each in meanings if each.value is not None]
    has_order = len(values) == len(meanings) or (len(meanings) == 2 and BLACK in meanings)
    if has_order and len(meanings) == len(names):
        inks = meanings
    elif has_order and max(values, default=0) < len(names):
        inks = list(map(Ink, range(len(names))))
    elif has_order and meanings[0] == BLACK and len(meanings) == len(names) + 1:
        inks = meanings[1:]
    else:
        message = f"there are {len(names)} names, and it is not clear which is which of {listing(meanings, 12)}"
        fix = "write each name beside its value or its colour, as in `road,3` or `road,110,193,228`"
        raise InputError(Problem(message, fix, key=_CLASSES_KEY))
    return [NamedInk(each.name, ink) for each, ink in zip(names, inks, strict=True)]


def _matched(
    listed: Sequence[NamedInk], groups: Mapping[Ink, list[Ink]], trained: Legend | None
) -> tuple[list[_Class], list[_Class]]:
    """The listed classes with their inks, and the meanings that are none of them."""
    classes, rest = [_Class(name, ink or BLACK) for name, ink in listed], []
    by_colour = {each.ink.colour: each for each in classes if each.ink.colour is not None}
    by_meaning = {each.ink.plain: each for each in classes} | {Ink(each.ink.value): each for each in classes}
    exact = {ink: classes[index] for ink, index in trained.inks if index != IGNORED} if trained else {}
    if len(by_colour) < sum(each.ink.colour is not None for each in classes):
        by_colour = {}
    are_rows = all(each.ink.value is None for each in classes) and any(
        ink.form == "values" and 0 < (ink.value or 0) < len(classes) and ink not in by_meaning
        for inks in groups.values()
        for ink in inks
    )
    for meaning, inks in groups.items():
        known = [*map(exact.get, inks), *(by_colour.get(ink.colour or 0) for ink in inks if ink.colour is not None)]
        found = next(filter(None, known), None)
        if (
            are_rows
            and not trained
            and not found
            and inks[0].form == "values"
            and 0 <= (meaning.value or 0) < len(classes)
        ):
            found = classes[meaning.value or 0]
        if found := found or by_meaning.get(meaning):
            found.held += inks
        else:
            rest.append(_Class(str(meaning), meaning, inks))
    return _by_rank(classes, rest, bool(trained))


def _by_rank(classes: list[_Class], rest: list[_Class], is_trained: bool) -> tuple[list[_Class], list[_Class]]:
    """Classes that are numbered 0, 1, 2 for masks of 0, 128, 255; or 0 and 255 for masks of 0 and 1."""
    empty = [each for each in classes if not each.held]
    is_binary = len(classes) == 2 and any(each.ink.plain == BLACK for each in classes)
    if is_binary and len(empty) == len(rest) == 1 and rest[0].ink in WHITES and empty[0].ink.plain != BLACK:
        empty[0].held = rest[0].held
        return classes, []
    are_counted = [each.ink for each in classes] == list(map(Ink, range(len(classes))))
    are_greys = all(each.ink.form == "values" and (each.ink.value or 0) > _SMALL_INDEX for each in rest)
    if are_counted and are_greys and not is_trained and empty == classes[1:] and len(rest) == len(empty):
        return [classes[0], *(_Class(own.name, each.ink, each.held) for own, each in zip(empty, rest, strict=True))], []
    return classes, rest


def _refuse_two_forms(groups: Mapping[Ink, list[Ink]]) -> None:
    colours = [meaning for meaning in groups if meaning.value is None]
    indices = [
        meaning
        for meaning, inks in groups.items()
        if 0 < (meaning.value or 0) <= _SMALL_INDEX and all(ink.form == "values" for ink in inks)
    ]
    if colours and indices:
        message = (
            f"some masks hold indices ({listing(indices)}) and others colours ({listing(colours)}), "
            "and nothing says which is which"
        )
        fix = "name a file in `data.classes` with a line for each class, such as `road,3,110,193,228`"
        raise InputError(Problem(message, fix, key=("data", "train")))


def _unmatched(asked: Sequence[str], classes: Sequence[_Class]) -> list[str]:
    """A value may be in none of the masks. A name must be a class's."""
    idle = [word for word in asked if not any(each.is_called(word) for each in classes)]
    if name := next((word for word in idle if whole_in(word) is None and colour_in(word) is None), None):
        fix = did_you_mean(name, [each.name for each in classes]) + " `data.classes` gives them names"
        raise InputError(Problem(f"no class of the masks is called `{name}`", fix, key=_IGNORE_KEY))
    return idle


def _share(classes: Sequence[_Class], pixels: Mapping[Ink, int]) -> float:
    return sum(pixels[ink] for each in classes for ink in each.held) / max(1, sum(pixels.values()))


def _require_few(rest: Sequence[_Class], pixels: Mapping[Ink, int], is_trained: bool) -> None:
    rest = sorted(rest, key=lambda each: -_share([each], pixels))
    if _share(rest[:1], pixels) > _FEW or _share(rest, pixels) > _FEW_IN_ALL:
        found = listing(f"{each.name} ({_share([each], pixels):.1%} of the pixels)" for each in rest)
        if is_trained:
            raise InputError(Problem(f"the masks hold {found}, unlike the model's", "give masks like training's"))
        fix = "add a line for each, or name in `data.ignore_label` what has no class"
        raise InputError(Problem(f"the masks hold {found}, which the classes lack", fix, key=_CLASSES_KEY))


def _require_usable(classes: Sequence[_Class]) -> None:
    if len(classes) < 2:
        message = f"the masks have {f'only the class {classes[0].name}' if classes else 'no class'} that is not ignored"
        raise InputError(Problem(message, "check the masks, and `data.ignore_label`", key=("data", "train")))
    if len(classes) > IGNORED:
        message = f"the masks hold {len(classes):,} values or colours, and {IGNORED} classes are the most"
        fix = "give masks with one value for each class, not for each object"
        raise InputError(Problem(message, fix, key=("data", "train")))
    if odd := next((each for each in classes if not 0 <= (each.ink.value or 0) < 2**16), None):
        message = f"the masks hold {odd.ink}, and a class's value is from 0 to 65535"
        raise InputError(Problem(message, "name it in `data.ignore_label`", key=("data", "train")))


def _form(classes: Sequence[_Class], pixels: Mapping[Ink, int]) -> Form:
    """The commonest of those in which every class can be written."""
    counts = Counter[Form]()
    for ink in (ink for each in classes for ink in each.held):
        counts[ink.form] += pixels[ink]
    for form, _ in counts.most_common():
        inks = [_written(each, form) for each in classes]
        has_values = all(ink.value is not None for ink in inks) and len({ink.value for ink in inks}) == len(inks)
        if has_values and form == "values":
            return form
        if has_values and form == "palette" and all((ink.value or 0) < 256 for ink in inks):
            indices = [{ink.value for ink in each.held if ink.form == form} for each in classes]
            if all(len(own) < 2 for own in indices):
                return form
        if form != "values" and len({ink.rgb for ink in inks}) == len(inks):
            return "values" if all(Ink(ink.value) == ink.plain for ink in inks) else "colours"
    return "values" if all(_written(each, "values").value is not None for each in classes) else "colours"


def _written(each: _Class, form: Form) -> Ink:
    """Its value and its colour, as far as it has them. Those of masks in this form come first."""
    inks = [*sorted(each.held, key=lambda ink: ink.form != form), each.ink]
    colour = next((ink.colour for ink in inks if ink.colour is not None), None)
    values = [ink.value for ink in inks if form == "palette" or ink.form == "values" or ink is each.ink]
    values = [inks[0].plain.value, *values] if form == "colours" and inks[0].form == form else values
    return Ink(next((value for value in values if value is not None), None), colour)


def _rule(classes: Sequence[_Class], ignored: Sequence[_Class], is_default: bool) -> str:
    def called(each: _Class) -> str:
        inks = " and ".join(
            dict.fromkeys(str(each.ink if ink.form == "palette" or ink == each.ink else ink.plain) for ink in each.held)
        )
        return each.name if inks in ("", each.name) else f"{inks} as {each.name}"

    palettes = [{ink.value for ink in each.held if ink.form == "palette"} for each in classes]
    disagree = sum(map(len, palettes)) > len(set[int | None]().union(*palettes)) or max(map(len, palettes)) > 1
    rule = "The masks' palettes disagree, so their colours are read: " if disagree else "The masks hold "
    rule += f"{listing(map(called, classes), 10)}."
    if not is_default:
        return f"{rule} Ignored: {listing(map(called, ignored)) or 'nothing'}."
    if ignored:
        return f"{rule} Beside those, {listing(map(called, ignored))} is ignored; `data.ignore_label` changes that."
    if len(classes) == 2 and any(each.ink in WHITES[1:] for each in classes):
        return f"{rule} So there are two classes, and none of them is ignored (`data.ignore_label`)."
    return f"{rule} None of them is ignored (`data.ignore_label`)."
