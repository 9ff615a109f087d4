"""images/1.jpg beside masks/1_mask.png: no classifier should learn to tell the two apart."""

import itertools
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.readers.paths import samples_below
from orchestrator.data.readers.reader import recognise
from orchestrator.errors import InputError, Place, Problem, printable
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.images import read_pixels
from orchestrator.scaffold.draft import Draft, layout, shortened
from orchestrator.scaffold.survey import is_plain_folder

_MASK = r"masks?|labels?|annotations?|anno?s?|segmentations?|segs?|gt|ground.?truth|trimaps?|targets?|outlines?"
_SUFFIX = re.compile(rf"[ _.-]?(?:{_MASK}|l|m)(?:_\d)?$|^(?:{_MASK})[ _.-]|^(?:im(?:age|g))[ _.-]", re.IGNORECASE)
_MOST_FILES, _PAIRS_TRIED = 50_000, 5
_FEW_VALUES = 32


@layout(45)
def masks(draft: Draft) -> None:
    if draft.train and is_plain_folder(draft.train):
        refuse_masks(draft.train)
    elif draft.train and recognise(draft.train) == "list":
        with draft.train.open("rb") as file:
            lines = file.read(4096).decode("latin-1").splitlines()[1:-1]
        named = [list(filter(is_sample_name, re.split(r"[\s,;\"]+", line))) for line in lines]
        if (
            named
            and not draft.columns.get("path")
            and all(len(two) == 2 and any(map(_is_named_so, two)) for two in named)
        ):
            raise _refusal(draft.train, *named[0])


def refuse_masks(folder: Path) -> None:
    by_stem = defaultdict(list)
    for name in itertools.islice(samples_below(folder), _MOST_FILES):
        by_stem[_SUFFIX.sub("", Path(name).stem)].append(name)
    pairs = [
        (image, mask)
        for names in by_stem.values()
        if (image := next((name for name in names if not _is_named_so(name)), None))
        and (mask := next(filter(_is_named_so, names), None))
    ]
    tried = pairs[:: max(1, len(pairs) // _PAIRS_TRIED)][:_PAIRS_TRIED]
    # Photos of faces may be in folders named mask and no_mask.
    if 4 * len(pairs) >= len(by_stem) and 2 * sum(_is_flat(folder / mask) for _, mask in tried) > len(tried):
        raise _refusal(folder, *pairs[0])


def _is_named_so(name: str) -> bool:
    return (
        re.search(
            rf"(?<![a-z])(?:{_MASK})(?![a-z])|_[lm]\.\w+$", " ".join(re.split("(?<=[a-z])(?=[A-Z])", name)).lower()
        )
        is not None
    )


def _is_flat(path: Path) -> bool:
    """Whether a few values cover nearly all of it."""
    with suppress(InputError, OSError), quiet_decoders():
        counts = np.unique(read_pixels(path.read_bytes(), 1), return_counts=True)[1]
        return bool(np.sort(counts)[-_FEW_VALUES:].sum() >= 0.97 * counts.sum())
    return False


def _refusal(place: Path, image: str, mask: str) -> InputError:
    message = printable(f"these look like images and their masks, such as {image} and {mask}")
    fix = "segmentation is not supported yet; to classify the images, give a list of them with their labels"
    return InputError(Problem(message, fix, Place(shortened(place))))
