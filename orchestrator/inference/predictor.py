"""Prediction with a trained model, for the command line, Python and MLflow's server."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Number, Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from orchestrator.data.columns import read_item
from orchestrator.data.kinds.image import Image
from orchestrator.data.new_data import Settings
from orchestrator.data.samples import MAX_FILES
from orchestrator.errors import Finding, InputError, Place, Problem, Problems, counted
from orchestrator.formats.images import read_pixels, upright_size
from orchestrator.formats.pillow import is_pillow_image
from orchestrator.inference.deployed import Deployed
from orchestrator.inference.feed import input_among
from orchestrator.inference.inputs import Read, Sample, SampleReader
from orchestrator.inference.model import Model
from orchestrator.inference.overlays import HeatMapFolder
from orchestrator.inference.predictions import Predictions, joined_predictions, joined_values
from orchestrator.inference.sources import as_frame, lists_images
from orchestrator.inference.tiles import in_tiles
from orchestrator.options import shown
from orchestrator.process import as_guest
from orchestrator.tasks.masks import MaskPainter
from orchestrator.tasks.task import Label, Task, in_few_words

if TYPE_CHECKING:
    import PIL.Image

Input: TypeAlias = "str | os.PathLike[str] | bytes | PIL.Image.Image | np.ndarray | Mapping[str, Any]"
Inputs: TypeAlias = "Input | Iterable[Input]"
Report: TypeAlias = Callable[[Problem | Finding], None]
Scored: TypeAlias = tuple[list[Sample], dict[str, np.ndarray]]
_FAR_LARGER = 4
"""Times the pixels."""


class Predictor:
    """A trained model. It prepares each input exactly as validation did."""

    def __init__(self, model: Model, arrays_as_they_are: bool = False, settings: Settings | None = None) -> None:
        self._deployed = Deployed(model)
        self._reader = SampleReader(self._deployed, arrays_as_they_are, settings or {})
        self.task = self._deployed.task
        self.outputs = self._deployed.outputs
        """The network's outputs by name. The last one gives `scores`."""
        self.output_shape = self._deployed.shape_of(self._deployed.output)

    def __repr__(self) -> str:
        return (
            f"<Predictor: {self.task.labels.task}, {self._deployed.model.preprocessing.shape} to {self.output_shape}>"
        )

    @property
    def classes(self) -> list[str]:
        """The name of each column of `scores`."""
        return self.task.output_names(self.output_shape[0] if self.output_shape else 1)

    @as_guest()
    def predict(
        self,
        inputs: Inputs,
        *,
        on_error: Literal["fail", "skip"] = "fail",
        threshold: float | None = None,
        tiles: bool = False,
    ) -> Predictions:
        """Predicts one input or several.

        An input is the path of an image, folder, list, store or array file; an image file's content; a PIL image;
        or an array of one sample or a batch. Images in arrays are RGB from 0 to 255, of any size, with channels first
        or last. A model of a table also takes a data frame, or rows as dicts.
        `threshold` fills a classifier's `unsure`, and takes the place of a multilabel model's own thresholds.
        `tiles` predicts a large image's mask in overlapping parts, at the scale of training, and keeps no `scores`.
        Raises `InputError` with every input that cannot be read, unless `on_error` is "skip".
        """
        if on_error not in ("fail", "skip"):
            raise InputError(Problem(f"`on_error` is `{on_error}`", 'use "fail" or "skip"'))
        task, told = self.deciding_at(threshold), list[Problem | Finding]()
        batches = list(self.stream(inputs, told.append, task, tiles=tiles))
        problems = Problems(each for each in told if isinstance(each, Problem))
        if on_error == "fail":
            problems.raise_any()
        return replace(
            joined_predictions(batches, self.output_shape),
            skipped=tuple(problems.found),
            findings=tuple(each for each in told if isinstance(each, Finding)),
        )

    @as_guest()
    def features(self, inputs: Inputs, layer: str) -> np.ndarray:
        """A layer's or blob's values: a row for each sample, with channels first."""
        told, shape = list[Problem | Finding](), self._deployed.shape_of(layer)
        parts = [(names[0], values[layer]) for names, values in self.stream_layers(inputs, [layer], told.append)]
        Problems(each for each in told if isinstance(each, Problem)).raise_any()
        return joined_values(parts, shape)

    def deciding_at(self, threshold: float | None) -> Task:
        if threshold is None:
            return self.task
        if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise InputError(Problem(f"the threshold is `{threshold}`", "give a probability from 0 to 1, such as 0.8"))
        return self.task.at_threshold(float(threshold))

    def stream(
        self,
        inputs: Inputs,
        report: Report,
        task: Task | None = None,
        maps: HeatMapFolder | None = None,
        tiles: bool = False,
    ) -> Iterator[Predictions]:
        """A batch at a time, so that memory does not grow. `report` is told of each input that cannot be read."""
        if maps:
            self._deployed.require_heat_maps()
        task = task or self.task
        if task.painter:
            yield from self._masks(inputs, report, task.painter, tiles)
            return
        if tiles:
            raise InputError(Problem("tiles are for a model that predicts masks", "leave them out"))
        for batch, values in self._stream(inputs, self.outputs[-1:], report):
            scores = values[self._deployed.output]
            found = _predictions(batch, task.in_words(task.decide(scores)), scores, unsure=task.unsure(scores))
            if maps:
                self._explain(batch, found, maps)
            yield found

    def _masks(self, inputs: Inputs, report: Report, painter: MaskPainter, tiles: bool) -> Iterator[Predictions]:
        """One at a time, since each has its image's size."""
        deployed, large = self._deployed, list[str]()
        kind = deployed.model.data.kind.for_new_data()
        assert isinstance(kind, Image)
        for batch, values in self._stream(inputs, [] if tiles else self.outputs[-1:], report):
            no_scores = np.empty((len(batch), len(painter.names), 0, 0), np.float32)
            for sample, scores in zip(batch, values.get(deployed.output, no_scores), strict=True):
                content = (
                    sample.values[input_among(sample.values)] if sample.source is None else read_item(sample.source)
                )
                if tiles:
                    classes = in_tiles(deployed, kind, painter, content)
                else:
                    size = upright_size(content) if isinstance(content, bytes) else content.shape[-2:]
                    classes = painter.classes(scores, size)
                    large += [sample.name] * (classes.size >= _FAR_LARGER * math.prod(painter.usual_size))
                counts = painter.counts(classes)
                shares = dict(zip(painter.names, (counts / classes.size).tolist(), strict=True))
                masks, labels = [painter.painted(classes)], list[Label]([painter.present(counts)])
                yield _predictions([sample], labels, scores[None], masks=masks, shares=[shares])
        if large:
            message = (
                f"{counted(len(large), 'image is', 'images are')} far larger than training's "
                f"{shown(painter.usual_size)}, and so shrunk far more. If things in them have as many pixels as in "
                "training, predict them with --tiles."
            )
            report(Finding("large", len(large), message, tuple(large[:MAX_FILES])))

    def _explain(self, batch: list[Sample], found: Predictions, maps: HeatMapFolder) -> None:
        heat, reading = self._deployed.heat(_stacked(batch), batch[0].as_is), self._deployed.model.data.reading
        for sample, label, own in zip(batch, found.labels, heat, strict=True):
            decoded = sample.values[input_among(sample.values)]
            if isinstance(content := decoded if sample.source is None else read_item(sample.source), bytes):
                pixels = read_pixels(content, whole=bool(reading and reading.whole))
            else:
                pixels = np.moveaxis(content if content.ndim == 3 else decoded, 0, -1)
            maps.add(sample.name, in_few_words(label), pixels, own, reading.fit if reading else "squash")

    def stream_layers(
        self, inputs: Inputs, layers: Sequence[str], report: Report
    ) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
        """For each batch, the samples' names and these layers' values."""
        return (([sample.name for sample in batch], values) for batch, values in self._stream(inputs, layers, report))

    def _stream(self, inputs: Inputs, layers: Sequence[str], report: Report) -> Iterator[Scored]:
        for layer in layers:  # A wrong name is refused before anything is read.
            self._deployed.shape_of(layer)
        with closing(self._reader.read(_named(inputs, has_columns=bool(self._deployed.model.data.titles)))) as read:
            for batch in self._batches(_reporting(read, report)):
                try:
                    values = self._deployed.run(_stacked(batch), layers, batch[0].as_is)
                except InputError as error:  # The network cannot take this size.
                    if error.problems[0].place:  # A plugin's own fault, and not each sample's.
                        raise
                    for sample, problem in itertools.product(batch, error.problems):
                        report(Problem(problem.message, problem.fix, Place(sample.name)))
                else:
                    yield batch, dict(zip(layers, values, strict=True))

    def _batches(self, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
        def kind(sample: Sample) -> tuple:
            return sample.as_is, [values.shape for values in sample.values.values()]

        for _, alike in itertools.groupby(samples, kind):
            for first in alike:
                rows = self._deployed.rows_at_once(sum(values.size for values in first.values.values()))
                yield [first, *itertools.islice(alike, rows - 1)]  # noqa: B031


def _stacked(batch: list[Sample]) -> dict[str, np.ndarray]:
    return {field: np.stack([sample.values[field] for sample in batch]) for field in batch[0].values}


def _predictions(batch: list[Sample], labels: list[Label], scores: np.ndarray, **more: Any) -> Predictions:
    return Predictions([each.name for each in batch], labels, scores, rows=tuple(each.row for each in batch), **more)


def _reporting(results: Iterable[Read], report: Report) -> Iterator[Sample]:
    for result in results:
        if isinstance(result, Sample):
            yield result
        else:
            report(result)


def _named(inputs: Any, name: str = "inputs", has_columns: bool = False) -> Iterator[tuple[str, Any]]:
    """Each single input, by its path or else by its place in what was given."""
    if isinstance(inputs, str | os.PathLike):
        yield os.fspath(inputs), inputs
    elif (has_columns or lists_images(inputs)) and (frame := as_frame(inputs)) is not None:
        yield name, frame
    elif isinstance(inputs, bytes | Mapping) or is_pillow_image(inputs):
        yield name, inputs
    elif hasattr(inputs, "__array__") or _starts_with_a_number(inputs):
        try:
            array = np.asarray(inputs)
        except ValueError:
            raise InputError(Problem("these rows differ in length", "give each every value", Place(name))) from None
        array = (
            array.astype(float)
            if array.dtype == object and all(isinstance(each, Number | None) for each in array.flat)
            else array
        )
        # A column of a data frame may hold paths.
        yield from _named(iter(array.ravel()), name) if array.dtype.kind in "OU" else [(name, array)]
    elif isinstance(inputs, Iterable):
        for index, item in enumerate(inputs):
            yield from _named(item, f"{name}[{index}]", has_columns)
    else:
        fix = "give a path, an image file's content, a PIL image, a NumPy array, or a list of them"
        raise InputError(Problem(f"this {type(inputs).__name__} cannot be predicted", fix, Place(name)))


def _starts_with_a_number(inputs: Any) -> bool:
    while isinstance(inputs, list | tuple) and inputs:
        inputs = inputs[0]
        if isinstance(inputs, Number):
            return True
    return False
