"""One look at every mask: its inks, whether each fills areas or only lines their edges, and its size."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from orchestrator.data.columns import Faults, Item, its_mask, read_item
from orchestrator.data.masks.legend import Legend
from orchestrator.data.samples import Samples
from orchestrator.data.workers import Workers, ended_abruptly
from orchestrator.errors import InputError
from orchestrator.formats.decoders import opencv
from orchestrator.formats.images import LUMA_OF_BGR, upright_size
from orchestrator.formats.masks import MaskPixels, read_mask
from orchestrator.options import shown
from orchestrator.workspace.hashes import FileHashes, Index
from orchestrator.workspace.observer import Observer

_FORMAT = 1
_TASK_SAMPLES = 8
_MOST_INKS = 300
_TALLY = np.dtype([("row", "i8"), ("code", "i8"), ("pixels", "i8"), ("inner", "i8"), ("between", "i8")])
"""Of one ink in one mask. Inner pixels have it on all four sides; others may lie between a darker and a lighter."""
_SAMPLE = np.dtype([("height", "i8"), ("width", "i8"), ("inks", "i8"), ("lossy", "?")])
_NEAR, _HALFWAY, _FLAT = 0.06, 0.25, 0.35
"""Shares of the way between two classes; and how much an area may vary, for its distance from them, and be a third."""
_NEAR_IN_COLOUR = 0.2
"""JPEG lets colours run far beyond an edge."""


@dataclass(frozen=True)
class Survey:
    tallies: np.ndarray
    """A noisy mask has two: its commonest ink, and the commonest of those that are far from that."""
    samples: np.ndarray
    faults: Faults

    @classmethod
    def of(cls, samples: Samples, hashes: FileHashes, observer: Observer) -> Self:
        def build() -> Index:
            tallies, looks, faults = [np.zeros(0, _TALLY)], np.zeros(len(samples), _SAMPLE), Faults()
            for row, found in enumerate(_for_each(_look, samples, np.arange(len(samples)), observer)):
                if isinstance(found, str):
                    faults[row] = found
                else:
                    own, looks[row] = found
                    own["row"] = row
                    tallies.append(own)
            reasons = {"rows": np.array(list(faults), int), "reasons": np.array(list(faults.values()), str)}
            return {"tallies": np.concatenate(tallies), "samples": looks, **reasons}

        index = _remembered(samples, hashes, "inks", build)
        faults = dict(zip(index["rows"].tolist(), index["reasons"].tolist(), strict=True))
        return cls(index["tallies"], index["samples"], faults)

    @property
    def is_noisy(self) -> np.ndarray:
        return np.asarray(self.samples["lossy"] | (self.samples["inks"] > _MOST_INKS))

    @property
    def pixels(self) -> np.ndarray:
        return np.asarray(self.samples["height"] * self.samples["width"])


def snapped_pixels(
    samples: Samples, rows: np.ndarray, legend: Legend, hashes: FileHashes, observer: Observer
) -> np.ndarray:
    """How many pixels of each mask are not exactly one of the two classes; -1 where it shows a third."""

    def build() -> Index:
        return {"pixels": np.array(list(_for_each(functools.partial(_snapped, legend), samples, rows, observer)), int)}

    return _remembered(samples, hashes, [legend.written, rows.tolist()], build)["pixels"]


def _remembered(samples: Samples, hashes: FileHashes, purpose: Any, build: Callable[[], Index]) -> Index:
    columns = [samples.columns[field] for field in ("label", "data")]
    files = [file for column in columns for file in column.files()] if all(each.files() for each in columns) else []
    return hashes.index(files, f"masks {_FORMAT} {[each.identity for each in columns]} {purpose}", build)


def _for_each(look: Callable[[Item, Item], Any], samples: Samples, rows: np.ndarray, observer: Observer) -> Iterator:
    images, masks = samples.columns["data"], samples.columns["label"]
    batches = np.split(rows, range(_TASK_SAMPLES, len(rows), _TASK_SAMPLES))
    tasks, done = (list(zip(images.items(batch), masks.items(batch), strict=True)) for batch in batches), 0
    with Workers(len(batches)) as workers, observer.progress("Reading masks", len(rows)) as advance:
        try:
            for found in workers.map(functools.partial(_in_turn, look), tasks):
                yield from found
                done += len(found)
                advance(len(found))
        except BrokenExecutor:
            raise ended_abruptly(samples.names[rows[done]]) from None


def _in_turn(look: Callable[[Item, Item], Any], pairs: Sequence[tuple[Item, Item]]) -> list[Any]:
    return [look(*pair) for pair in pairs]


def _look(image: Item, mask: Item) -> tuple[np.ndarray, tuple] | str:
    """Or else why the pair cannot be used."""
    try:
        content = read_item(image)
        size = upright_size(content) if isinstance(content, bytes) else content.shape[-2:]
    except InputError as error:
        return error.problems[0].message
    try:
        pixels = read_mask(read_item(mask))
    except InputError as error:
        return f"{its_mask(mask)}: {error.problems[0].message}"
    if (own := pixels.places.shape) != size:
        turned = ", as if it was drawn before the image's EXIF rotation" * (own[::-1] == size)
        if not isinstance(content, bytes) and content.shape[:2] == own:
            turned = "; if the channels come last, set `data.layout: nhwc`"
        return f"{its_mask(mask)} is {shown(own)}, and the image {shown(size)}{turned}"
    return _tallies(pixels), (*size, len(pixels.codes), pixels.lossy)


def _tallies(mask: MaskPixels) -> np.ndarray:
    tallies, places = np.zeros(len(mask.codes), _TALLY), mask.places
    tallies["code"], tallies["pixels"] = mask.codes, np.bincount(places.ravel())
    if mask.lossy or len(tallies) > _MOST_INKS:
        return _two_ends(tallies, mask.rgb)
    around = np.pad(places, 1, "edge")
    sides = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    at_edge = np.logical_or.reduce([side != places for side in sides])
    tallies["inner"] = tallies["pixels"] - np.bincount(places[at_edge], minlength=len(tallies))
    if len(tallies) > 2:
        # By rank, since 16-bit values may look alike.
        ranks = np.argsort(np.lexsort((mask.codes, mask.rgb @ LUMA_OF_BGR[::-1]))).astype(np.uint16)[places]
        darkest, lightest = _extremes(ranks)
        tallies["between"] = np.bincount(places[(darkest < ranks) & (ranks < lightest)], minlength=len(tallies))
    return tallies


def _two_ends(tallies: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    away = np.abs(rgb - rgb[tallies["pixels"].argmax()]).max(axis=1)
    sides = [side for side in (tallies[away <= 0.6 * away.max()], tallies[away > 0.6 * away.max()]) if len(side)]
    ends = np.array([side[side["pixels"].argmax()] for side in sides])
    ends["pixels"] = ends["inner"] = [side["pixels"].sum() for side in sides]
    return ends


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each 3×3 pixels."""
    return opencv().erode(values, None), opencv().dilate(values, None)


def _snapped(legend: Legend, image: Item, mask: Item) -> int:
    pixels = read_mask(read_item(mask))
    distances = legend.distances(pixels).astype(np.float32)
    away = distances.min(axis=1)[pixels.places]
    varies = np.maximum(*(np.subtract(*_extremes(each[pixels.places])[::-1]) for each in distances.T))
    near = _NEAR_IN_COLOUR if np.ptp(pixels.rgb, axis=1).any() else _NEAR
    in_areas = np.count_nonzero((away > near) & (varies < _FLAT * away))
    has_a_third = in_areas > max(4, away.size / 2000) or np.mean(away > _HALFWAY) > 1 / 3
    return -1 if has_a_third else int(np.count_nonzero(away))
