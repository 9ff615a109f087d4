"""All splits' masks, read by one rule: blurred ones are snapped or refused, and the others give the classes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.data.columns import Faults, its_mask
from orchestrator.data.findings import MASK_VALUES
from orchestrator.data.labelling import Splits
from orchestrator.data.masks.class_file import NamedInk, read_mask_classes
from orchestrator.data.masks.classes import MaskClasses, mask_classes
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.data.masks.meanings import BLACK
from orchestrator.data.masks.survey import Survey, snapped_pixels
from orchestrator.data.options import DataOptions, SplitName
from orchestrator.data.samples import MAX_FILES
from orchestrator.errors import Finding, InputError, counted, listing
from orchestrator.formats.masks import Ink, ink_of
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

_THIN, _BETWEEN = 0.1, 0.6
"""An ink with a smaller share of inner pixels is thin. It is a blend if such a share lies between others."""
_MOST_THIN = 32
_APART, _NEARLY = 32, 8
"""In levels of 255: the least between two classes that can be snapped to; the most from black or white."""
_RARE = 0.0002
"""Of all pixels."""
Rows = Mapping[SplitName, np.ndarray]


@dataclass(frozen=True)
class ReadMasks:
    names: tuple[str, ...]
    legend: Legend
    usual_size: tuple[int, int]
    faults: Mapping[SplitName, Faults]
    findings: list[Finding]


def read_masks(
    splits: Splits,
    options: DataOptions,
    trained: tuple[Sequence[str], Legend] | None,
    hashes: FileHashes,
    observer: Observer,
) -> ReadMasks:
    """`trained` are a model's classes, which these masks are matched to."""
    surveys = {name: Survey.of(samples, hashes, observer) for name, samples in splits.items()}
    listed = list(map(NamedInk, trained[0], trained[1].written)) if trained else read_mask_classes(options)
    blurred, faults = _blurred(surveys, listed), {name: dict(survey.faults) for name, survey in surveys.items()}
    held, pixels = _crisp_inks(surveys, blurred)
    has_blur = any(map(len, blurred.values()))
    if has_blur and len({ink.rgb for ink in pixels}) < 2:
        ends = _ends(surveys)
        held, pixels = {*held, frozenset(ends)}, pixels + Counter(ends)
    if not pixels:
        raise InputError(*(each for name, own in faults.items() for each in splits[name].problems(own, "mend them")))
    classes = mask_classes(held, pixels, listed, options, trained and trained[1])
    legend, snapped = classes.legend, dict[SplitName, np.ndarray]()
    ends_apart = len(legend.written) == 2 and _are_apart(*legend.written)
    for name, rows in blurred.items():
        counts = np.full(len(rows), -1)
        if len(rows) and ends_apart:
            counts = snapped_pixels(splits[name], rows, legend, hashes, observer)
        faults[name] |= {row: _why_refused(splits, surveys, name, row) for row in rows[counts < 0].tolist()}
        snapped[name] = np.zeros(len(splits[name]), np.int64)
        snapped[name][rows] = counts.clip(0)
    legend = legend.model_copy(update={"snaps": bool(has_blur and ends_apart)})
    findings = [
        Finding(MASK_VALUES, len(classes.names), classes.rule),
        *_snapped_finding(splits, snapped, legend),
        *_stray_finding(splits, surveys, blurred, classes),
        *([] if trained else _lacking_classes(surveys, blurred, replace(classes, legend=legend), bool(listed))),
    ]
    sizes = (first := next(iter(surveys.values()))).samples[first.pixels > 0]
    height, width = (int(np.median(sizes[side])) if len(sizes) else 0 for side in ("height", "width"))
    return ReadMasks(classes.names, legend, (height, width), faults, findings)


def _blurred(surveys: Mapping[SplitName, Survey], listed: Sequence[NamedInk]) -> Rows:
    """The masks that are noisy, or have inks that are found only along the edges between others.

    One such ink alone is taken for an outline's class."""
    tallies = np.concatenate([survey.tallies[~survey.is_noisy[survey.tallies["row"]]] for survey in surveys.values()])
    codes, places = np.unique(tallies["code"], return_inverse=True)
    pixels, inner, between = (np.bincount(places, tallies[name], len(codes)) for name in ("pixels", "inner", "between"))
    named = {each for _, ink in listed if ink for each in (Ink(ink.value), Ink(None, ink.colour))} - {Ink()}
    is_thin = inner < _THIN * pixels
    for at in np.flatnonzero(is_thin).tolist() if named else ():
        value, colour = ink_of(int(codes[at]))
        is_thin[at] = named.isdisjoint(
            [Ink(value), Ink(None, colour), Ink() if colour is None else Ink.of_colour(colour)]
        )
    blends = codes[is_thin & (between >= _BETWEEN * pixels)]
    are_named = sum(ink is None for _, ink in listed) >= len(codes)
    blends = blends if len(blends) > 1 and not are_named else blends[:0]

    def rows_of(survey: Survey) -> np.ndarray:
        def count(among: np.ndarray) -> np.ndarray:
            own = survey.tallies
            return np.bincount(own["row"][np.isin(own["code"], among)], minlength=len(survey.samples))

        has_blends = (count(blends) > 0) & (count(codes[~is_thin]) > 0)
        return np.flatnonzero(survey.is_noisy | has_blends | (count(codes[is_thin]) > _MOST_THIN))

    return {name: rows_of(survey) for name, survey in surveys.items()}


def _crisp(survey: Survey, blurred: np.ndarray) -> np.ndarray:
    return np.asarray(survey.tallies[~np.isin(survey.tallies["row"], blurred)])


def _crisp_inks(surveys: Mapping[SplitName, Survey], blurred: Rows) -> tuple[set[frozenset[Ink]], Counter[Ink]]:
    """Those of each mask, and the pixels of each."""
    masks, pixels = defaultdict(set), Counter[int]()
    for name, survey in surveys.items():
        for row, code, count, *_ in _crisp(survey, blurred[name]).tolist():
            masks[name, row].add(code)
            pixels[code] += count
    held = {frozenset(map(ink_of, codes)) for codes in set(map(frozenset, masks.values()))}
    return held, Counter({ink_of(code): count for code, count in pixels.items()})


def _ends(surveys: Mapping[SplitName, Survey]) -> list[Ink]:
    """The two classes of masks that are all blurred: the commonest ink, and the commonest that is unlike it."""
    pixels = Counter[Ink]()
    for survey in surveys.values():
        for _, code, count, *_ in survey.tallies.tolist():
            ink = ink_of(code)
            rgb = np.array(ink.rgb)
            plain = ink if ink.colour is None else Ink.of_colour(ink.colour)
            pixels[BLACK if rgb.max() <= _NEARLY else Ink(255) if rgb.min() >= 255 - _NEARLY else plain] += count
    first, *others = (ink for ink, _ in pixels.most_common())
    unlike = [ink for ink in others if _are_apart(ink, first)]
    # Thin lines may never reach their own ink.
    is_grey = all(ink.form == "values" for ink in (first, *unlike[:1]))
    is_rare = not unlike or pixels[unlike[0]] < 3 * sum(pixels[ink] for ink in unlike[1:2]) or Ink(255) in unlike
    if is_grey and first in (BLACK, Ink(255)) and is_rare and unlike:
        return [BLACK, Ink(255)]
    return [first, *(unlike or others or [Ink(255) if first == BLACK else BLACK])[:1]]


def _are_apart(first: Ink, second: Ink) -> bool:
    return bool(np.abs(np.subtract(first.rgb, second.rgb)).max() >= _APART)


def _why_refused(splits: Splits, surveys: Mapping[SplitName, Survey], name: SplitName, row: int) -> str:
    (mask,), look = splits[name].columns["label"].items(np.array([row])), surveys[name].samples[row]
    cause = "is a JPEG, with" if look["lossy"] else "is blurred or anti-aliased, with"
    listing_helps = "; if all those are classes, list them in `data.classes`" * bool(look["inks"] <= _MOST_THIN)
    return (
        f"{its_mask(mask)} {cause} {look['inks']:,} values that cannot be snapped to two classes; save it as a PNG "
        f"from its source, and resize it only by nearest neighbour{listing_helps}"
    )


def _snapped_finding(splits: Splits, snapped: Rows, legend: Legend) -> Iterator[Finding]:
    files = [each for name, own in snapped.items() for each in splits[name].names.at_rows(np.flatnonzero(own).tolist())]
    if files:
        total = int(sum(own.sum() for own in snapped.values()))
        message = (
            f"{counted(len(files), 'mask is a JPEG or is', 'masks are JPEGs or are')} blurred, with nearly two values: "
            f"{total:,} pixels are snapped to {' or '.join(map(str, legend.written))}."
        )
        yield Finding("snapped", total, message, tuple(files[:MAX_FILES]))


def _stray_finding(
    splits: Splits, surveys: Mapping[SplitName, Survey], blurred: Rows, classes: MaskClasses
) -> Iterator[Finding]:
    files, pixels = list[str](), Counter[str]()
    for name, survey in surveys.items() if classes.strays else ():
        rows = Counter[int]()
        for row, code, count, *_ in _crisp(survey, blurred[name]).tolist():
            if (ink := ink_of(code)) in classes.strays:
                rows[row] += count
                pixels[str(Ink(None, ink.colour) if ink.colour is not None else ink)] += count
        files += splits[name].names.at_rows(row for row, _ in rows.most_common())
    if files:
        share = pixels.total() / sum(survey.pixels.sum() for survey in surveys.values())
        message = (
            f"Ignored, as the classes lack {listing(ink for ink, _ in pixels.most_common())}: "
            f"{counted(pixels.total(), 'pixel')} ({share:.2%}) in {counted(len(files), 'mask')}."
        )
        yield Finding("unknown_label", pixels.total(), message, tuple(files[:MAX_FILES]))


def _lacking_classes(
    surveys: Mapping[SplitName, Survey], blurred: Rows, classes: MaskClasses, are_listed: bool
) -> Iterator[Finding]:
    if classes.legend.snaps:
        return
    index_of, names, absent = dict(classes.legend.inks), np.array(classes.names), set[str]()
    for name, consequence in (("train", "cannot be learned"), ("val", "will not be measured")):
        if survey := next((survey for own, survey in surveys.items() if own == name), None):
            tallies = _crisp(survey, next(rows for own, rows in blurred.items() if own == name))
            indices = [index_of.get(ink_of(code), IGNORED) for code in tallies["code"].tolist()]
            pixels = np.bincount(np.array(indices, int), tallies["pixels"], IGNORED + 1)[: len(names)]
            if lacking := [each for each in names[pixels == 0].tolist() if each not in absent]:
                message = f"No pixel in {name} is of {listing(lacking)}, which {consequence}."
                yield Finding("missing_class", len(lacking), message)
                absent.update(lacking)
            rare = names[(pixels > 0) & (pixels < _RARE * pixels.sum())].tolist()
            if rare and name == "train" and not are_listed:
                message = (
                    f"Hardly any pixel is of {listing(rare)}, yet each class counts alike in val/miou. "
                    "If that is a slip of the brush, name it in `data.ignore_label`."
                )
                yield Finding("imbalance", len(rare), message)
