"""Which files are masks, and which image each belongs to: by their stems and folders, never by their order."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator.data.tables.titles import SPLIT_WORDS, words_in
from orchestrator.errors import InputError
from orchestrator.formats.masks import read_mask

_MASK = r"masks?|labels?|annot(?:ations?)?|anno?s?|segmentations?|segs?|gts?|(?:ground.?)?truths?|trimaps?|targets?"
_MASK_WORD = re.compile(rf"(train|val|test)?(?:{_MASK}|outlines?|manual|segmaps?|labelmaps?)")
_AFFIX = re.compile(rf"[ _.-]?(?:{_MASK})$|[ _.-](?:[lm]|im(?:age|g))$|^(?:{_MASK}|im(?:age|g))[ _.-]?")
_NOT_CLASSES = re.compile(r"instances?|inst|objects?|colou?r(?:ed|s)?|vis|viz|visuali[sz]ations?|overlays?|previews?")
_NOT_PHOTOS = re.compile(r"depths?|disparity|overlays?|previews?")
_POSITION = re.compile(r"^\d{8}_(?=.*\.)")
"""Caffe's converter puts it before a file's name."""
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_TRIED, _FEW_VALUES = 5, 32
Key = Callable[[str], object]


class Pairing(NamedTuple):
    pairs: list[tuple[str, str]]
    """An image and its mask, in the images' order."""
    lone_images: list[str]
    lone_masks: list[str]
    spare_masks: list[str]
    """Further ones, of images that have a mask."""
    doubt: tuple[str, ...]
    """Three or more files, of which any two could be a pair."""


def mask_words(text: str) -> int:
    return sum(_MASK_WORD.fullmatch(word) is not None for word in words_in(text))


def images_and_masks(root: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of the files in one folder. Only a mask may be an array."""
    images, masks = _two_sides(root, names)
    return [name for name in images if not is_array(name)], masks


def is_array(name: str) -> bool:
    return name.lower().endswith(".npy")


def _two_sides(root: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """By their folders' names, else by their own, else by which kind has few values."""
    in_folder = functools.cache(mask_words)
    for count in (
        lambda name: in_folder(_folder(name)),
        lambda name: mask_words(_stem(name)),
        lambda name: _stem(name).endswith(("_l", "_m")),
    ):
        counts = list(map(count, names))
        if len(set(counts)) > 1:
            least = min(counts)
            masks = [name for name, own in zip(names, counts, strict=True) if own > least]
            return [name for name, own in zip(names, counts, strict=True) if own == least], masks
    for kind in (lambda name: _folder(name).rpartition("/")[2], lambda name: name.rpartition(".")[2].lower()):
        kinds = defaultdict(list)
        for name in names:
            kinds[kind(name)].append(name)
        if len(kinds) == 2 and {*map(_stem, (first := [*kinds.values()])[0])} & {*map(_stem, first[1])}:
            images, masks = sorted(first, key=lambda own: are_flat(root, own))
            if are_flat(root, masks) and not are_flat(root, images):
                return images, masks
    return list(names), []


def are_flat(root: Path, names: Sequence[str]) -> bool:
    """Whether, in most of a few, a few values cover nearly all."""
    tried, flat = names[:: max(1, len(names) // _TRIED)][:_TRIED], 0
    for name in tried:
        with suppress(InputError, OSError):
            flat += is_flat((root / name).read_bytes())
    return 2 * flat > len(tried)


def is_flat(content: bytes | np.ndarray) -> bool:
    counts = np.sort(np.bincount(read_mask(content).places.ravel()))
    return bool(counts[-_FEW_VALUES:].sum() >= 0.9 * counts.sum())


def paired(images: Sequence[str], masks: Sequence[str]) -> Pairing:
    """Both are paths with `/`. Masks of instances, previews and depths give way where they are in excess."""
    plain_images, plain_masks = (
        [name for name in names if not any(map(pattern.fullmatch, words_in(name)))]
        for names, pattern in ((images, _NOT_PHOTOS), (masks, _NOT_CLASSES))
    )
    pairs, doubt = _matches(images, masks)
    if len(plain_images) + len(plain_masks) < len(images) + len(masks):
        plain = _matches(plain_images or images, plain_masks or masks)
        pairs, doubt = plain if len(plain[0]) >= len(pairs) * (0.5 if doubt else 1) else (pairs, doubt)
    used, folders, stems = {*pairs.values()}, {*map(_folder, pairs.values())}, {*map(_stem, pairs)}
    rivals, _ = _matches([*pairs], [name for name in plain_masks if _folder(name) not in folders])
    if not doubt and 2 * len(rivals) > len(pairs):
        doubt = next((image, pairs[image], rival) for image, rival in rivals.items())
    lone_masks, spare, of_classes = list[str](), list[str](), {*(plain_masks or masks)}
    for name in (name for name in masks if name not in used):
        (lone_masks if name in of_classes and stems.isdisjoint(_starts(name)) else spare).append(name)
    return Pairing([*pairs.items()], [name for name in images if name not in pairs], lone_masks, spare, doubt)


def _matches(images: Sequence[str], masks: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Of the ways to compare stems, the strictest that gives the most pairs; and any doubt."""
    folder_of, pairs, doubt = _folder_keys(images, masks), dict[str, str](), list[str]()
    ways: tuple[Callable[[Sequence[str]], Key], ...] = (lambda _: _stem, lambda _: _bare, _without_common, _by_folder)
    for way in ways:
        if len(pairs) == min(len(images), len(masks)):
            break
        found: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((images, masks)):
            key = way(names)
            for name in names:
                found[folder_of(name), key(name)][side].append(name)
        matches = [(own, theirs) for own, theirs in found.values() if own and theirs]
        if len(matches) > len(pairs):
            pairs = {own[0]: theirs[0] for own, theirs in matches}
            doubt = next((own + theirs for own, theirs in matches if len(own + theirs) > 2), [])
    return pairs, tuple(doubt)


def out_of_step(images: Sequence[str], masks: Sequence[str]) -> tuple[str, str] | None:
    """Of two sources that are read in step: an image and the mask in its place, if their names say that another is."""
    own, theirs = ([_POSITION.sub("", name) for name in names] for names in (images, masks))
    pairs, doubt = ({}, ()) if own == theirs else _matches(own, theirs)
    rows = () if doubt or 2 * len(pairs) < len(own) else range(len(own))
    return next(((images[at], masks[at]) for at in rows if pairs.get(own[at], theirs[at]) != theirs[at]), None)


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _stem(name: str) -> str:
    last = name.rpartition("/")[2]
    return unicodedata.normalize("NFC", last.rpartition(".")[0] or last).casefold()


def _bare(name: str) -> str:
    return _AFFIX.sub("", _stem(name))


def _starts(name: str) -> list[str]:
    stem = _stem(name)
    return [stem[: found.start()] for found in re.finditer("[ _.-]|$", stem)]


def _by_folder(names: Sequence[str]) -> Key:
    """As `_without_common`, where each folder has its own suffix: `21_training` and `01_test`."""
    folders = defaultdict(list)
    for name in names:
        folders[_folder(name)].append(name)
    keys = {folder: _without_common(own) for folder, own in folders.items()}
    return lambda name: keys[_folder(name)](name)


def _without_common(names: Sequence[str]) -> Key:
    """A stem's words and numbers, without those that nearly all begin or end with, such as `_gtFine_labelIds`."""
    tokens = {name: [each.lstrip("0") or "0" for each in _TOKEN.findall(_stem(name))] for name in names}
    for end in (-1, 0) if len(names) > 1 else ():
        while ends := Counter(own[end] for own in tokens.values() if len(own) > 1).most_common(1):
            ((token, count),) = ends
            if count < 0.8 * len(names):
                break
            for own in (own for own in tokens.values() if len(own) > 1 and own[end] == token):
                del own[end]
    return lambda name: tuple(tokens[name])


def _plain_words(folder: str) -> list[str]:
    """`trainannot` has the masks of `train`."""
    words = (found[1] if (found := _MASK_WORD.fullmatch(word)) else word for word in words_in(folder))
    return list(filter(None, words))


def _split_in(folder: str) -> str | None:
    return next((split for word in _plain_words(folder) for split, own in SPLIT_WORDS.items() if word in own), None)


def _folder_keys(images: Sequence[str], masks: Sequence[str]) -> Key:
    """A file's folders, without the words that only say which side it is on: `tile 1/images` is `tile 1/masks`."""
    sides = [Counter(map(_folder, names)) for names in (images, masks)]
    if min(map(len, sides)) <= 1:  # One folder may serve several, but never those of another split.
        only = _split_in("".join(sides[len(sides[0]) > 1]))
        splits = {folder: only and (_split_in(folder) or only) for side in sides for folder in side}
        return lambda name: splits[_folder(name)]
    words, telling = {folder: _plain_words(folder) for side in sides for folder in side}, set[str]()
    counts = [Counter(word for folder in side for word in set(words[folder])) for side in sides]
    for side, own, other in zip(sides, counts, counts[::-1], strict=True):
        telling |= {word for word, count in own.items() if word not in other and 2 * count > len(side)}
    keys = {folder: tuple(word for word in own if word not in telling) for folder, own in words.items()}
    return lambda name: keys[_folder(name)]
