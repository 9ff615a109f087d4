"""All splits' masks, read by one rule: blurred ones are snapped or refused, and the others give the classes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.data.columns import Faults, its_mask
from orchestrator.data.findings import MASK_VALUES
from orchestrator.data.labelling import Splits
from orchestrator.data.masks.blur import (
    MOST_THIN,
    SplitRows,
    Surveys,
    are_apart,
    blurred_masks,
    can_snap,
    outlines,
    smeared,
    two_classes,
)
from orchestrator.data.masks.class_file import NamedInk, read_mask_classes
from orchestrator.data.masks.classes import MaskClasses, mask_classes
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.data.masks.survey import Survey, snapped_pixels
from orchestrator.data.options import DataOptions, SplitName
from orchestrator.data.samples import MAX_FILES
from orchestrator.errors import Finding, InputError, counted, listing
from orchestrator.formats.masks import Ink, ink_of
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

_RARE = 0.0002
"""Of all pixels."""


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
    blurred, faults = blurred_masks(surveys, listed), {name: dict(survey.faults) for name, survey in surveys.items()}
    held, pixels = _crisp_inks(surveys, blurred)
    has_blur = any(map(len, blurred.values()))
    doubtful = {name: np.setdiff1d(rows, blurred[name]) for name, rows in smeared(surveys).items()}
    if has_blur and len({ink.rgb for ink in pixels}) < 2:
        ends = [ink.plain for _, ink in listed if ink]
        ends = ends if len(ends) > 2 or (len(ends) == 2 and are_apart(*ends)) else two_classes(surveys)
        held, pixels = {*held, frozenset(ends)}, pixels + Counter(ends)
    if not pixels:
        raise InputError(*(each for name, own in faults.items() for each in splits[name].problems(own, "mend them")))
    classes = mask_classes(held, pixels, listed, options, trained and trained[1])
    legend, snapped = classes.legend, dict[SplitName, np.ndarray]()
    snaps = has_blur and can_snap(surveys, legend.written)
    for name, rows in blurred.items():
        counts = np.full(len(rows), -1)
        if len(rows) and snaps:
            counts = snapped_pixels(splits[name], rows, legend, hashes, observer)
        refused = [*rows[counts < 0].tolist(), *([] if listed else doubtful[name].tolist())]
        faults[name] |= {row: _why_refused(splits, surveys, name, row) for row in refused}
        snapped[name] = np.zeros(len(splits[name]), np.int64)
        snapped[name][rows] = counts.clip(0)
    legend = legend.model_copy(update={"snaps": snaps})
    rule, index_of = classes.rule, dict(legend.inks)
    if lines := [ink for ink in outlines(surveys) if not listed and index_of.get(ink, IGNORED) != IGNORED]:
        rule += f" {listing(lines)} only lines the edges, and is a class. If it is blur, name it in that key."
    findings = [
        Finding(MASK_VALUES, len(classes.names), rule),
        *_snapped_finding(splits, snapped, legend),
        *(_smeared_finding(splits, doubtful) if listed else ()),
        *_stray_finding(splits, surveys, blurred, classes),
        *([] if trained or snaps else _lacking_classes(surveys, blurred, classes, bool(listed))),
    ]
    sizes = (first := next(iter(surveys.values()))).samples[first.pixels > 0]
    height, width = (int(np.median(sizes[side])) if len(sizes) else 0 for side in ("height", "width"))
    return ReadMasks(classes.names, legend, (height, width), faults, findings)


def _crisp(survey: Survey, blurred: np.ndarray) -> np.ndarray:
    return np.asarray(survey.tallies[~np.isin(survey.tallies["row"], blurred)])


def _crisp_inks(surveys: Surveys, blurred: SplitRows) -> tuple[set[frozenset[Ink]], Counter[Ink]]:
    """Those of each mask, and the pixels of each."""
    masks, pixels = defaultdict(set), Counter[int]()
    for name, survey in surveys.items():
        for row, code, count, *_ in _crisp(survey, blurred[name]).tolist():
            masks[name, row].add(code)
            pixels[code] += count
    held = {frozenset(map(ink_of, codes)) for codes in set(map(frozenset, masks.values()))}
    return held, Counter({ink_of(code): count for code, count in pixels.items()})


def _why_refused(splits: Splits, surveys: Surveys, name: SplitName, row: int) -> str:
    (mask,), look = splits[name].columns["label"].items(np.array([row])), surveys[name].samples[row]
    cause = "is a JPEG, with" if look["lossy"] else "is blurred or anti-aliased, with"
    listing_helps = "; if all those are classes, list them in `data.classes`" * bool(look["inks"] <= MOST_THIN)
    return (
        f"{its_mask(mask)} {cause} {look['inks']:,} values that cannot be snapped to two classes; save it as a PNG "
        f"from its source, and resize it only by nearest neighbour{listing_helps}"
    )


def _snapped_finding(splits: Splits, snapped: SplitRows, legend: Legend) -> Iterator[Finding]:
    files = [each for name, own in snapped.items() for each in splits[name].names.at_rows(np.flatnonzero(own).tolist())]
    if files:
        total = int(sum(own.sum() for own in snapped.values()))
        message = (
            f"{counted(len(files), 'mask is a JPEG or is', 'masks are JPEGs or are')} blurred, with nearly two values: "
            f"{total:,} pixels are snapped to {' or '.join(map(str, legend.written))}."
        )
        yield Finding("snapped", total, message, tuple(files[:MAX_FILES]))


def _smeared_finding(splits: Splits, doubtful: SplitRows) -> Iterator[Finding]:
    if files := [each for name, rows in doubtful.items() for each in splits[name].names.at_rows(rows.tolist())]:
        message = (
            f"In {counted(len(files), 'mask')}, many edges are lined with the classes whose values lie between, as "
            "if they had been resized with blending. If so, make them again by nearest neighbour."
        )
        yield Finding("blurred", len(files), message, tuple(files[:MAX_FILES]))


def _stray_finding(splits: Splits, surveys: Surveys, blurred: SplitRows, classes: MaskClasses) -> Iterator[Finding]:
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


def _lacking_classes(surveys: Surveys, blurred: SplitRows, classes: MaskClasses, are_listed: bool) -> Iterator[Finding]:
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
