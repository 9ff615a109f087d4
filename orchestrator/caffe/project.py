"""A solver with its nets, or a net alone, as a pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.caffe.feed import Feed, net_of, read_feed
from orchestrator.caffe.paths import Finder
from orchestrator.caffe.recurrent_faults import solver_faults
from orchestrator.caffe.solver import solver_places, solver_section, solver_warnings
from orchestrator.config.document import Document
from orchestrator.data.kinds.image import SIZES_DIFFER
from orchestrator.data.readers.arrays import NO_SUCH_ARRAY
from orchestrator.data.unreadable import UNREADABLE, WRONG_ROOT
from orchestrator.errors import InputError, Key, Place, Problem, Problems
from orchestrator.formats.prototxt import Block
from orchestrator.network.build import NO_LOSS
from orchestrator.network.prototxt import CaffeNet, Selection

_FIXES: dict[Key, str] = {
    ("mean", "file"): "make the mean from this data: orchestrator caffe compute_image_mean DB MEAN.binaryproto",
    ("transform", "crop_size"): "lower `crop_size`, or store larger images",
}
_RESIZING = (
    "`new_height` and `new_width` in `image_data_param`, or convert_imageset's --resize_height and --resize_width"
)
_FIXES_OF_KINDS = {
    SIZES_DIFFER: f"give all images one size, with {_RESIZING}",
    NO_LOSS: "add a loss layer; a deploy net is for `orchestrator predict`",
    NO_SUCH_ARRAY: "name each top of the HDF5Data layer after an array of the file",
    UNREADABLE: "mend or remove these samples, or correct `root_folder`",
    WRONG_ROOT: "correct the line; its path starts from the current folder",
}
"""In place of fixes that speak of a pipeline file."""


@dataclass(frozen=True)
class Project:
    solver: Block | None
    train: Feed
    tests: list[Feed]
    val_number: int | None
    """The test net that is the pipeline's validation. The others are scored on the side."""

    @classmethod
    def of(cls, solver: Block | None, train: Selection, tests: Sequence[Selection], finder: Finder) -> "Project":
        problems, feeds = Problems(), []
        for selection in (train, *tests):
            with problems.gather():
                feeds.append(read_feed(selection, finder))
        problems.raise_any()
        first, *others = feeds
        fitting = [number for number, feed in enumerate(others) if _can_validate(first, feed)]
        unseen = [number for number in fitting if others[number].main.path != first.main.path]
        return cls(solver, first, others, next(iter(unseen or fitting), None))

    @property
    def val(self) -> Feed | None:
        return None if self.val_number is None else self.tests[self.val_number]

    @property
    def side_tests(self) -> dict[int, Feed]:
        return {number: feed for number, feed in enumerate(self.tests) if number != self.val_number}

    def net(self, keep_in_place: bool = True) -> CaffeNet:
        return net_of(self.train, self.val, keep_in_place)

    def document(self, net: CaffeNet, shuffle: bool, folder: Path, program_data: bool = False) -> Document:
        """`folder` takes the arrays that no store holds. With `program_data`, Input layers read files there."""
        train, val, solver = self.train, self.val, self.solver

        def location(feed: Feed, split: str) -> Path | dict[str, Path]:
            return feed.location(folder, folder / f"{split}.npz" if program_data else None)

        data = data_section(train, location(train, "train"))
        data = {"train": data.pop("train"), "val": location(val, "val") if val else 0, **data}
        if val and val.root != train.root and val.root:
            data["val_root"] = val.root
        seed = solver.message.random_seed if solver else -1
        content = {
            **({"seed": seed} if seed > 0 else {}),
            "data": data,
            **{name: dict(section) for name, section in train.sections.items() if section},
            "network": {"layers": net.layers},
            "solver": self._solver_section(shuffle),
        }
        places = {("network",): Place(train.selection.net.file), **train.places("train")}
        places |= (val.places("val") if val else {}) | (solver_places(solver) if solver else {})
        places |= {("network", "layers", *key): place for key, place in net.places.items()}
        return Document.of((solver or train.selection.net).file.stem, content, places)

    def _solver_section(self, shuffle: bool) -> dict[str, Any]:
        train, val = self.train, self.val
        section = solver_section(self.solver) if self.solver else {}
        sizes = {"batch_size": train.batch_size}
        if val and val.batch_size != train.batch_size:
            sizes["test_batch_size"] = val.batch_size
        order: dict[str, Any] = {}
        if not (shuffle or self._shuffles_in_caffe):
            order["shuffle"] = False
        if train.main.layer.type == "ImageData" and train.main.layer.settings.rand_skip:
            order["rand_skip"] = train.main.layer.settings.rand_skip
        return {key: section.pop(key) for key in ("type",) if key in section} | sizes | section | order

    @property
    def _shuffles_in_caffe(self) -> bool:
        return getattr(self.train.main.layer.settings, "shuffle", False)

    def warnings(self) -> list[str]:
        feeds = (self.train, *self.tests)
        return [
            *(solver_warnings(self.solver) if self.solver else ()),
            *(note for feed in feeds for note in feed.notes),
        ]

    def faults_of_caffe(self) -> list[Problem]:
        """Those that would give other weights there."""
        clips = self.solver is not None and self.solver.message.clip_gradients >= 0
        return list(solver_faults(self.train.network(), clips)) if self.train.whole_batches else []

    def differences(self, shuffle: bool) -> Iterator[str]:
        """Each goes on from "Unlike Caffe: "."""
        train, val = self.train, self.val
        if shuffle and not self._shuffles_in_caffe:
            yield "training shuffles the samples for each epoch; --shuffle=false gives Caffe's order."
        if self.tests:
            yield "a test scores each sample exactly once, whatever `test_iter` says."
        if any(feed.sections["transform"].get("mirror") for feed in self.tests):
            yield "tests do not mirror images."
        if val and _normalisation(val) != _normalisation(train):
            place = val.main.layer.block.place("transform_param")
            yield f"tests use the mean and scale that the net is trained with, not those at {place}."
        if any(origin.is_random for feed in (train, *self.tests) for origin in feed.origins):
            yield "DummyData's random values are drawn once for each sample, not anew for each batch."


def _normalisation(feed: Feed) -> list[Any]:
    return [feed.sections["mean"], feed.sections["transform"]["scale"], feed.rescales]


def _can_validate(train: Feed, test: Feed) -> bool:
    """A pipeline reads both of its splits in one way."""
    if (train.fields, train.keys, train.sections["convert"]) != (test.fields, test.keys, test.sections["convert"]):
        return False
    if not (train.is_present and test.is_present):
        return True
    stored = [feed.stored_shapes for feed in (train, test)]
    if train.whole_batches or test.whole_batches:
        return train.whole_batches == test.whole_batches and stored[0] == stored[1]
    has_any_size = train.main.layer.type == "Data" and "crop_size" in train.sections["transform"]
    is_read_alike = stored[0] == stored[1] or (has_any_size and "file" not in train.sections["mean"])
    return is_read_alike and train.input_shapes == test.input_shapes


def data_section(feed: Feed, location: Path | dict[str, Path]) -> dict[str, Any]:
    """Labels and arrays reach the net as they are stored."""
    section: dict[str, Any] = {"train": location, **({"root": feed.root} if feed.root else {}), "task": "custom"}
    # Once there are `keys`, only `data` is read without being named.
    keys = {field: key for field, key in feed.keys.items() if (field, key) != ("data", "data")}
    if keys and keys != {"label": "label"}:
        section["keys"] = keys
    return section | ({"colour": "bgr", "layout": "nchw"} if feed.keys else {})


@contextmanager
def in_caffe_words(document: Document) -> Iterator[None]:
    """Puts the pipeline's problems at their prototxt lines, with fixes that can be made there."""

    def reworded(problem: Problem) -> Problem:
        fix = _FIXES_OF_KINDS.get(problem.kind, problem.fix)
        return replace(document.place(problem), fix=_FIXES.get(problem.key, fix))

    try:
        yield
    except InputError as error:
        raise InputError(*map(reworded, error.problems)) from None
