"""Which masks are blurred, as resizing, anti-aliasing and JPEG leave them, and which two classes they were."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator.data.masks.class_file import NamedInk
from orchestrator.data.masks.meanings import BLACK, NEARLY
from orchestrator.data.masks.survey import Survey
from orchestrator.data.options import SplitName
from orchestrator.formats.masks import Ink, ink_of

Surveys = Mapping[SplitName, Survey]
SplitRows = Mapping[SplitName, np.ndarray]
_THIN, _BETWEEN = 0.1, 0.6
"""An ink with a smaller share of inner pixels is thin. It is a blend if such a share lies between others."""
MOST_THIN = 32
_APART = 32
"""In levels of 255: the least between two classes that can be snapped to."""
_WHITE = Ink(255)
_SMEARED, _PLAINLY_SMEARED, _FEWEST_AT_EDGES = 0.1, 1 / 3, 100
"""Shares of the pixels at edges. In crisp masks of aerial photos the median is 0.02, and the most 0.24."""


def blurred_masks(surveys: Surveys, listed: Sequence[NamedInk]) -> SplitRows:
    """The masks that are noisy, or have inks that are found only along the edges between others.

    One such ink alone is taken for an outline's class."""
    codes, pixels, inner, between = _totals(surveys)
    named = {each for _, ink in listed if ink for each in (Ink(ink.value), Ink(None, ink.colour))} - {Ink()}
    is_thin = inner < _THIN * pixels
    for at in np.flatnonzero(is_thin).tolist() if named else ():
        ink = ink_of(int(codes[at]))
        is_thin[at] = named.isdisjoint([Ink(ink.value), Ink(None, ink.colour), ink.plain])
    blends = codes[is_thin & (between >= _BETWEEN * pixels)]
    are_named = sum(ink is None for _, ink in listed) >= len(codes)
    blends = blends if len(blends) > 1 and not are_named else blends[:0]

    def rows_of(survey: Survey) -> np.ndarray:
        def count(among: np.ndarray) -> np.ndarray:
            own = survey.tallies
            return np.bincount(own["row"][np.isin(own["code"], among)], minlength=len(survey.samples))

        has_blends = (count(blends) > 0) & (count(codes[~is_thin]) > 0)
        return np.flatnonzero(survey.is_noisy | has_blends | (count(codes[is_thin]) > MOST_THIN))

    return {name: rows_of(survey) for name, survey in surveys.items()}


def outlines(surveys: Surveys) -> list[Ink]:
    """The inks that are found only along the edges between others."""
    codes, pixels, inner, between = _totals(surveys)
    return list(map(ink_of, codes[(inner < _THIN * pixels) & (between >= _BETWEEN * pixels)].tolist()))


def smeared(surveys: Surveys) -> SplitRows:
    """The masks whose blends are classes too, as where indices were resized: 1 then lines the edge of 0 and 2."""
    codes, pixels, inner, _ = _totals(surveys)
    areas, shares = codes[inner > pixels / 2], {}
    for name, survey in surveys.items():
        own = survey.tallies
        between, at_edges = (
            np.bincount(own["row"], counts, len(survey.samples))
            for counts in (own["between"] * np.isin(own["code"], areas), own["pixels"] - own["inner"])
        )
        shares[name] = between / np.maximum(at_edges, _FEWEST_AT_EDGES)
    least = _SMEARED / 2 if np.median(np.concatenate([*shares.values()])) > _SMEARED else _PLAINLY_SMEARED
    return {name: np.flatnonzero(own > least) for name, own in shares.items()}


def _totals(surveys: Surveys) -> tuple[np.ndarray, ...]:
    """Of the masks that are not noisy: each ink's code, and its pixels, inner pixels and pixels between others."""
    tallies = np.concatenate([survey.tallies[~survey.is_noisy[survey.tallies["row"]]] for survey in surveys.values()])
    codes, places = np.unique(tallies["code"], return_inverse=True)
    return codes, *(np.bincount(places, tallies[name], len(codes)) for name in ("pixels", "inner", "between"))


def two_classes(surveys: Surveys) -> list[Ink]:
    """The two classes of masks that are all blurred: the ink that fills most, and the next that is unlike it."""
    filled = Counter[Ink]()
    for survey in surveys.values():
        for _, code, _, inner, _ in survey.tallies.tolist():
            rgb = (ink := ink_of(code)).rgb
            filled[BLACK if max(rgb) <= NEARLY else _WHITE if min(rgb) >= 255 - NEARLY else ink.plain] += inner
    first, *others = (ink for ink, _ in filled.most_common())
    # Thin lines fill nothing, and may never reach their own ink.
    return [
        first,
        next((ink for ink in others if filled[ink] and are_apart(ink, first)), _WHITE if first == BLACK else BLACK),
    ]


def are_apart(first: Ink, second: Ink) -> bool:
    return bool(np.abs(np.subtract(first.rgb, second.rgb)).max() >= _APART)


def can_snap(surveys: Surveys, classes: Sequence[Ink]) -> bool:
    """A JPEG of small indices looks black, and would become all background."""
    if len(classes) != 2 or not are_apart(*classes):
        return False
    codes = np.unique(np.concatenate([survey.tallies["code"] for survey in surveys.values()])).tolist()
    return all(any(are_apart(ink_of(code), ink) for code in codes) for ink in classes)
