"""Lists of `image mask`, tables with a column of each, and arrays whose labels are pictures of a few values."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator.data.columns import Field, FileColumn, read_item
from orchestrator.data.masks.pairing import is_array, is_flat, mask_words
from orchestrator.data.options import Location, SplitName
from orchestrator.data.readers.reader import read_samples
from orchestrator.data.tables.roles import assign_roles
from orchestrator.data.tables.titles import words_in
from orchestrator.errors import InputError
from orchestrator.formats.array_files import open_npy
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import is_plain_folder, sources_in, split_of

_TRIED, _MOST_VALUES = 5, 40
_SMALLEST_SIDE = 5
"""A table of points or boxes has fewer columns."""


@layout(20)
def arrays_beside_masks(draft: Draft) -> None:
    """images.npy and masks.npy, X_train.npy and y_train.npy, or images_lmdb and labels_lmdb."""
    found: dict[SplitName, dict[str, Path]] = {}
    for path in [] if draft.train or not draft.may_be_masks else sources_in(draft.folder):
        if is_array(path.name) or path.is_dir():
            field = "label" if mask_words(path.stem) or "y" in words_in(path.stem) else "data"
            found.setdefault(split_of(path) or "train", {})[field] = path
    if len(found.get("train", ())) == 2:
        if all(is_array(path.name) for path in found["train"].values()):
            draft.settle_layout(*(open_npy(found["train"][field]).shape for field in ("data", "label")))
        if lists_masks(draft, found["train"]):
            for split, files in found.items():
                if len(files) == 2 or (split == "test" and "data" in files):
                    draft.take(split, files if len(files) == 2 else files["data"])
            draft.settle_on_masks()


@layout(48)
def masks_listed_in_full(draft: Draft) -> None:
    """Before a column of ids is taken for the images' names."""
    if draft.may_be_masks and _train_lists_masks(draft):
        _settle(draft)


@layout(52)
def listed_masks(draft: Draft) -> None:
    """Where they were asked for, or their paths start from a root that has been found since."""
    if draft.may_be_masks and (draft.task or ("train" in draft.roots and _train_lists_masks(draft))):
        _settle(draft)


def _train_lists_masks(draft: Draft) -> bool:
    return not is_plain_folder(train := draft.sources["train"]) and lists_masks(draft, train)


def _settle(draft: Draft) -> None:
    if sheet := draft.sheet(draft.train):
        roles = assign_roles(sheet, draft.request("train", draft.mask_task))
        named = {"path": roles.path, "label": next(iter(roles.labels), None), "split": roles.split}
        draft.columns |= {key: sheet.titles[column] for key, column in named.items() if column is not None}
    draft.settle_on_masks()


def lists_masks(draft: Draft, source: Location) -> bool:
    with suppress(InputError):
        request = draft.request("train", draft.mask_task)
        if isinstance(source, Path) and (sheet := draft.sheet(source)) and len(sheet.titles) < 2:
            return False
        samples = read_samples(source, request)
        images, masks = samples.columns["data"], samples.columns.get("label")
        if masks is None or "label" not in samples.parts.get("val", samples).columns:
            return False
        if masks.field and not _lies_over(masks.field.shape, images.field):
            return False
        rows = np.unique(np.linspace(0, len(samples) - 1, _TRIED).astype(int))
        flat = 0
        for item in masks.items(rows):
            with suppress(InputError):
                content = read_item(item)
                flat += is_flat(content) and (isinstance(masks, FileColumn) or not _has_amounts(content))
        samples.close()
        return 2 * flat > len(rows)
    return False


def _has_amounts(content: bytes | np.ndarray) -> bool:
    """As a density or a depth has. A blurred mask has many values too, but its ends are the commonest."""
    if isinstance(content, bytes):
        return False
    values, counts = np.unique(np.nan_to_num(content), return_counts=True)
    return bool((values % 1).any() or (len(values) > _MOST_VALUES and counts[-1] < counts[1:].max()))


def _lies_over(mask: tuple[int, ...], image: Field | None) -> bool:
    size = image.shape[1:] if image and len(image.shape) == 3 else ()
    return bool(size) and min(size) >= _SMALLEST_SIDE and size in (mask[:2], mask[-2:])
