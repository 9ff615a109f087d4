"""train.csv, meta/train.txt, seg_train/: files and folders that are named after their splits."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.data.options import SplitName
from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.errors import listing
from orchestrator.options import matching
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import (
    folders_in,
    has_images,
    image_folders,
    is_plain_folder,
    sources_in,
    split_of,
    unwrapped,
    without_split,
)

_MOST_FOLDERS = 30
"""More are classes, and are not searched."""
_PREFERRED = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")


@layout(30)
def named_splits(draft: Draft) -> None:
    given = draft.train or draft.folder
    # The others lie beside the given one, or beside its folder.
    for own in (given, given.parent) if draft.train else (given,):
        if not draft.made and split_of(own) == "train" and (draft.train or _is_a_split(own, [])):
            beside = [path for path in _named_in(own.parent) if without_split(path) == without_split(own)]
            found = {split_of(path): path if own == given else path / given.name for path in beside}
            draft.sources = {split: path for split, path in found.items() if split and matching(path)} | {
                "train": given
            }
            return _unwrap(draft)
    if draft.train:
        return None
    homes = {home: named for home in _homes(draft.folder, 2) if "train" in map(split_of, named := _named_in(home))}
    with_files = [home for home, named in homes.items() if not is_plain_folder(_best(draft, named, "train"))]
    choices = [draft.folder] if draft.folder in (with_files or homes) else with_files or list(homes)
    if len(choices) > 1:
        raise draft.several("several folders here have a training set", [[home] for home in choices])
    for home in choices:
        train = _best(draft, homes[home], "train")
        named = [*homes[home], *(_named_in(draft.folder) if home != draft.folder else ())]
        for split in filter(set(map(split_of, named)).__contains__, SPLIT_WORDS):
            draft.sources[split] = train if split == "train" else _best(draft, named, split, train)
    return _unwrap(draft)


def _unwrap(draft: Draft) -> None:
    draft.sources = {split: unwrapped(path) if is_plain_folder(path) else path for split, path in draft.sources.items()}


def _homes(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    inner = folders_in(folder) if depth else []
    for path in inner if len(inner) <= _MOST_FOLDERS else ():
        yield from () if split_of(path) else _homes(path, depth - 1)


def _named_in(home: Path) -> list[Path]:
    folders = [path for path in folders_in(home) if has_images(path) or sources_in(path)]
    are_splits = all(_is_a_split(path, folders) for path in folders if split_of(path) == "train")
    return [path for path in (*sources_in(home), *(folders if are_splits else ())) if split_of(path)]


def _is_a_split(folder: Path, beside: list[Path]) -> bool:
    """A folder of pictures of trains is a class."""
    others = [path for path in beside if not split_of(path)]
    has_another = any(split_of(path) in ("val", "test") for path in beside)
    return len(others) <= has_another or bool(image_folders(folder) or sources_in(folder))


def _best(draft: Draft, named: list[Path], split: SplitName, train: Path | None = None) -> Path:
    """Files first: a folder beside a list of its name holds that list's images."""
    own = [path for path in named if split_of(path) == split]
    for is_better in (
        lambda path: not is_plain_folder(path),
        lambda path: train is not None and without_split(path) == without_split(train),
        lambda path: "trainval" not in path.name.lower(),
        lambda path: not is_plain_folder(path) or bool(image_folders(unwrapped(path))),
    ):
        own = [path for path in own if is_better(path)] or own
    if train is None and len({path.name.partition(".")[0] for path in own}) > 1:
        raise draft.several(
            f"each of {listing(path.name for path in own)} could be the training set", [[path] for path in own]
        )
    return min(own, key=lambda path: (*_PREFERRED, path.suffix).index(path.suffix))
