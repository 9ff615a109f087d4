"""Samples from folders of images and masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.masks.pairing import Pairing, are_flat, images_and_masks, paired
from orchestrator.data.names import PackedNames
from orchestrator.data.samples import MAX_FILES, Samples
from orchestrator.errors import Finding, InputError, Place, Problem, counted, listing, printable

UNPAIRED = "unpaired"
"""A kind of finding."""
TWO_FOLDERS = "name both folders, as in `train: {data: images, label: masks}`; or give a list with `image mask` lines"


def in_one_folder(root: Path, names: Sequence[str], may_lack_masks: bool) -> Samples:
    images, masks = images_and_masks(root, names)
    if not masks and may_lack_masks:
        packed = PackedNames.of(images)
        return Samples(root, packed, {"data": FileColumn(root, packed)})
    if not masks:
        message = "no folder or file here is named as masks are, such as masks/7.png or 7_mask.png"
        raise InputError(Problem(message, TWO_FOLDERS, Place(root)))
    return _samples(root, root, paired(images, masks))


def in_two_folders(images: FileColumn, masks: FileColumn) -> Samples:
    """One may lie inside the other."""
    names, others = (each.names.at_rows(range(len(each)), "surrogateescape") for each in (images, masks))
    if images.root == masks.root:
        return in_one_folder(images.root, names, may_lack_masks=False)
    names = [name for name in names if not _lies_in(masks.root, images.root, name)]
    others = [name for name in others if not _lies_in(images.root, masks.root, name)]
    return _samples(images.root, masks.root, paired(names, others))


def without_masks(samples: Samples) -> Samples:
    """Of a folder to predict."""
    if not samples.origin.is_dir() or not isinstance(column := samples.columns["data"], FileColumn):
        return samples
    images, masks = images_and_masks(column.root, column.names.at_rows(range(len(column)), "surrogateescape"))
    if 2 * len(paired(images, masks).pairs) <= min(len(images), len(masks)) or not are_flat(column.root, masks):
        return samples
    message = f"Left out of {printable(samples.origin.name)}, as masks: {counted(len(masks), 'file')}."
    findings, names = [Finding("ignored", len(masks), message)], PackedNames.of(images)
    return Samples(samples.origin, names, {"data": FileColumn(column.root, names)}, findings=findings)


def _lies_in(inner: Path, root: Path, name: str) -> bool:
    return inner.is_relative_to(root) and name.startswith(f"{inner.relative_to(root).as_posix()}/")


def _samples(root: Path, mask_root: Path, pairing: Pairing) -> Samples:
    if pairing.doubt:
        message = printable(f"it is not clear which two of {listing(pairing.doubt)} are an image and its mask")
        raise InputError(Problem(message, f"{TWO_FOLDERS}; or move the others away", Place(root)))
    if not pairing.pairs:
        examples = (listing(names, 2) or "none" for names in (pairing.lone_images, pairing.lone_masks))
        message = printable("no image has a mask of its name: the images are {}, and the masks {}".format(*examples))
        fix = (
            "give each pair one stem, with at most a common suffix such as `_mask`; or list them as `image mask` lines"
        )
        raise InputError(Problem(message, fix, Place(root)))
    images, masks = map(PackedNames.of, zip(*pairing.pairs, strict=True))
    samples = Samples(root, images, {"data": FileColumn(root, images), "label": FileColumn(mask_root, masks)})
    return replace(samples, findings=_unpaired(root, pairing))


def _unpaired(root: Path, pairing: Pairing) -> list[Finding]:
    lone = [
        (pairing.lone_images, "image", "without a mask"),
        (pairing.lone_masks, "mask", "without an image"),
        (pairing.spare_masks, "further mask", "of images that have one"),
    ]
    parts = [f"{counted(len(names), noun)} {why}" for names, noun, why in lone if names]
    files = tuple(printable(name) for names, *_ in lone for name in names[: MAX_FILES // len(parts or lone)])
    message = f"Left out of {printable(root.name)}: {' and '.join(parts)}."
    return [Finding(UNPAIRED, sum(len(names) for names, *_ in lone), message, files)] if parts else []
