"""images/1.jpg beside masks/1_mask.png, in folders for the splits or not."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from orchestrator.data.columns import FileColumn
from orchestrator.data.masks.pairing import Pairing, are_flat, images_and_masks, is_array, paired
from orchestrator.data.options import Location, SplitName
from orchestrator.data.readers.folders import walk
from orchestrator.data.readers.reader import read_samples
from orchestrator.data.samples import Samples
from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.errors import InputError, counted, listing
from orchestrator.formats.text import read_text
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.layouts.listed_masks import lists_masks
from orchestrator.scaffold.survey import folders_in, sources_in, split_of, without_split

Pairs = list[tuple[str, str]]
_FEWEST = 5
"""Fewer files are named as masks by chance."""


@layout(15)
def masks(draft: Draft) -> None:
    if draft.train or len(draft.labels) > 1 or not draft.may_be_masks:
        return
    folder, names, others = draft.folder, list[str](), list[str]()
    for name, is_sample in walk(folder):
        (names if is_sample or is_array(name) else others).append(name)
    images, masks = images_and_masks(folder, names)
    masks = [name for name in masks if all(f"/{chosen.strip('/')}/" in f"/{name}" for chosen in draft.labels)]
    # Photos of faces may be in folders named mask and no_mask.
    if not masks or not (draft.task or are_flat(folder, masks)):
        return
    pairing = paired(images, masks)
    if not draft.task and 4 * len(pairing.pairs) < len(masks) and (len(masks) < _FEWEST or are_flat(folder, images)):
        return
    sources = sources_in(folder)
    if any(lists_masks(draft, path) for path in sources):
        return
    asked = draft.task or draft.labels
    if not asked and (table := next((path for path in sources if _gives_classes(draft, path)), None)):
        draft.notes.append(
            f"{table.name} has the labels. To learn the masks in their place, add `--data task=segment`."
        )
        return
    if len(rivals := _rival_folders(sorted(set(pairing.doubt).intersection(masks)))) > 1:
        raise draft.several(f"each of {listing(rivals)} could hold the masks", [["--label", name] for name in rivals])
    draft.labels = ()
    if pairing.pairs and not pairing.doubt:
        _take(draft, pairing, others)
    else:
        draft.take("train", folder)  # The reader says what is wrong.
    draft.settle_on_masks()


def _gives_classes(draft: Draft, source: Path) -> bool:
    """Whether it lists images, each with one of a few labels."""
    with suppress(InputError):
        samples = read_samples(source, draft.request())
        samples.close()
        column = samples.columns["data"]
        are_files = isinstance(column, FileColumn) and Path(column.path(0)).is_file()
        return bool(are_files and samples.labels and 1 < len(samples.labels.values) <= len(samples) / 2)
    return False


def _rival_folders(masks: list[str]) -> list[str]:
    """The outermost in which their paths differ."""
    levels = zip(*(name.split("/")[:-1] for name in masks), strict=False)
    return next((list(dict.fromkeys(level)) for level in levels if len(set(level)) > 1), [])


def _take(draft: Draft, pairing: Pairing, others: list[str]) -> None:
    """`others` are the files that are not images."""
    folder, by_split = draft.folder, _by_folders(pairing.pairs)
    by_lists = {} if len(by_split) > 1 else _by_lists(draft, pairing.pairs, others)
    locations = {split: _location(draft, split, pairs) for split, pairs in by_split.items()}
    if not by_lists and all(locations.values()):
        for split, location in locations.items():
            draft.take(split, location or folder)
        _beside(draft)
        _to_predict(draft, pairing.lone_images)
    else:
        rows = [[*pair, split] for split, pairs in (by_lists or by_split).items() for pair in pairs]
        has_splits = len(by_lists or by_split) > 1
        titles = ["image", "mask", "split"][: 2 + has_splits]
        draft.make_table(titles, (row[: len(titles)] for row in rows), folder, "the folders of images and masks")
        draft.columns |= {"path": "image", "label": "mask"} | ({"split": "split"} if has_splits else {})
        if lone := [*pairing.lone_images, *pairing.lone_masks, *pairing.spare_masks]:
            draft.notes.append(f"Left out, as without a partner: {counted(len(lone), 'file')}: {listing(lone)}.")


def _split_of(name: str) -> SplitName | None:
    return next(filter(None, (split_of(Path(part)) for part in name.split("/")[:-1])), None)


def _by_folders(pairs: Pairs) -> dict[SplitName, Pairs]:
    found: dict[SplitName, Pairs] = defaultdict(list)
    for pair in pairs:
        found[_split_of(pair[0]) or "train"].append(pair)
    return found if "train" in found else {"train": pairs}


def _by_lists(draft: Draft, pairs: Pairs, files: list[str]) -> dict[SplitName, Pairs]:
    """As in Pascal VOC, where ImageSets/Segmentation/train.txt has a stem on each line."""
    by_stem, homes = {Path(pair[0]).stem: pair for pair in pairs}, defaultdict[Path, dict[SplitName, Pairs]](dict)
    lists = (draft.folder / name for name in files if name.lower().endswith(".txt") and len(by_stem) == len(pairs))
    for path in sorted(lists, key=lambda path: "trainval" not in path.name.lower()):
        if (split := split_of(path)) and not without_split(Path(path.stem)):
            lines = [line.split() for line in read_text(path, draft.keys.get("encoding")).splitlines()]
            stems = [stem for line in lines if line for stem in [line[0] if line[0] in by_stem else Path(line[0]).stem]]
            if 2 * len(own := [by_stem[stem] for stem in stems if stem in by_stem]) > len(stems):
                homes[path.parent][split] = own
                draft.used.add(path)
    found = max((own for own in homes.values() if "train" in own), key=lambda own: len(own["train"]), default={})
    held_out = {pair for split, own in found.items() if split != "train" for pair in own}
    return found and found | {"train": [pair for pair in found["train"] if pair not in held_out]}


def _location(draft: Draft, split: SplitName, pairs: Pairs) -> Location | None:
    """One folder, or else two, from which the reader gets just these pairs."""
    wanted = {(str(draft.folder / image), str(draft.folder / mask)) for image, mask in pairs}
    images, masks = (
        Path(os.path.commonpath([Path(name).parent for name in side])) for side in zip(*wanted, strict=True)
    )
    for location in (Path(os.path.commonpath([images, masks])), {"data": images, "label": masks}):
        if (samples := _read(draft, split, location)) and "label" in samples.columns:
            files = (map(str, samples.columns[field].files()) for field in ("data", "label"))
            has_other_splits = split != "test" and any(
                _split_of(name) not in (None, split) for finding in samples.findings for name in finding.files
            )
            if set(zip(*files, strict=True)) == wanted and not has_other_splits:
                return location
    return None


def _read(draft: Draft, split: SplitName, location: Location) -> Samples | None:
    with suppress(InputError):
        return read_samples(location, draft.request(split, draft.mask_task))
    return None


def _beside(draft: Draft) -> None:
    """Where the training folder itself was given."""
    given = draft.folder
    for path in folders_in(given.parent) if split_of(given) == "train" else ():
        split = split_of(path)
        if (
            split
            and split not in draft.sources
            and without_split(path) == without_split(given)
            and _read(draft, split, path)
        ):
            draft.take(split, path)


def _to_predict(draft: Draft, lone_images: list[str]) -> None:
    for split in list(SPLIT_WORDS)[:0:-1]:
        own = [(draft.folder / name).parent for name in lone_images if _split_of(name) == split]
        if own and {split, "test"}.isdisjoint(draft.sources):
            draft.take("test", Path(os.path.commonpath(own)))
