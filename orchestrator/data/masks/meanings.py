"""Which inks mean the same, when masks of several forms are in one set."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from orchestrator.formats.masks import Ink

Held = Collection[frozenset[Ink]]
"""The inks of each mask."""
Meanings = dict[Ink, Ink]
"""For each ink, the plain value or colour that it stands for."""
BLACK, WHITES = Ink(0), (Ink(1), Ink(255), Ink(65535))
_SIXTEEN_BITS = 257
NEARLY = 16
"""Levels of 255 from black or white."""
_SPECKS = 0.001
"""Of the white pixels."""


def readings(held: Held, pixels: Mapping[Ink, int], may_join_whites: bool) -> list[Meanings]:
    """A palette's pixels by their indices, and by their colours, as far as each can be right."""
    inks = {ink for own in held for ink in own}
    pairs = {ink for ink in inks if ink.form == "palette"}
    index_of = {ink.colour: ink.value for ink in pairs}
    by_colour = {ink: ink.plain for ink in inks}
    by_index = {
        ink: by_colour[ink]
        if (value := index_of.get(ink.colour) if ink.value is None else ink.value) is None
        else Ink(value)
        for ink in inks
    }
    if any(len({ink.colour for ink in own & pairs}) < len(own & pairs) for own in held):  # Colours tell nothing apart.
        found = [by_index]
    else:
        agree = len(pairs) == len(index_of) == len({ink.value for ink in pairs})
        found = [by_index, by_colour] if agree else [by_colour]
    found = list(map(_in_eight_bits, found))
    return [_with_one_white(_without_specks(each, pixels), held) for each in found] if may_join_whites else found


def _in_eight_bits(meanings: Meanings) -> Meanings:
    """A 16-bit copy of an 8-bit mask has 257 times its values."""
    deep = {Ink(each.value * _SIXTEEN_BITS): each for each in meanings.values() if each.value and each.value < 256}
    return {ink: deep.get(meaning, meaning) for ink, meaning in meanings.items()}


def _without_specks(meanings: Meanings, pixels: Mapping[Ink, int]) -> Meanings:
    """In masks of black and white, 254 is white, and a few pixels of 1 do not make them masks of indices."""
    values = {ink: each.value for ink, each in meanings.items() if each.value is not None and each != BLACK}
    specks = {ink: BLACK for ink, value in values.items() if 0 < value <= NEARLY}
    whites = {ink: WHITES[1] for ink, value in values.items() if 255 - NEARLY <= value <= 255}
    if {meanings[ink] for ink in meanings.keys() - {*specks, *whites}} != {BLACK} or WHITES[1] not in meanings.values():
        return meanings
    are_few = sum(map(pixels.__getitem__, specks)) < _SPECKS * sum(map(pixels.__getitem__, whites))
    return meanings | specks | whites if are_few else meanings


def _with_one_white(meanings: Meanings, held: Held) -> Meanings:
    """Some masks of 0 and 1, and others of 0 and 255. One that is all 255 may well be all ignored."""
    masks, whites = {frozenset(map(meanings.__getitem__, own)) for own in held}, set(meanings.values()) - {BLACK}
    if not whites <= set(WHITES) or any(len(own - {BLACK}) > 1 for own in masks):
        return meanings
    if not all(frozenset({BLACK, white}) in masks for white in whites):
        return meanings
    return {ink: BLACK if meaning == BLACK else max(whites) for ink, meaning in meanings.items()}


def grouped(meanings: Meanings, pixels: Mapping[Ink, int]) -> dict[Ink, list[Ink]]:
    """The inks of each meaning, the commonest first. Values come before colours, each in their order."""
    groups = defaultdict(list)
    for ink in sorted(meanings, key=lambda ink: (-pixels[ink], in_order(ink))):
        groups[meanings[ink]].append(ink)
    return {meaning: groups[meaning] for meaning in sorted(groups, key=in_order)}


def in_order(ink: Ink) -> tuple[bool, int, int]:
    return ink.value is None, ink.value or 0, -1 if ink.colour is None else ink.colour
