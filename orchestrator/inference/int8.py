"""An export in int8: the quickest method for its network whose written file scores nearly as well as the model."""

import math
import shutil
import statistics
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from rich.filesize import decimal

from orchestrator.data.columns import digest_of
from orchestrator.data.dataset import Batch
from orchestrator.data.decoded import DecodedSplit
from orchestrator.data.options import SplitName
from orchestrator.errors import InputError, Problem, RunError, counted, figure
from orchestrator.formats.images import encode_image, read_pixels
from orchestrator.inference.deployed import Deployed
from orchestrator.inference.exports.format import Method, Quantizable, converting
from orchestrator.inference.main_score import MainScore
from orchestrator.options import Shape
from orchestrator.workspace.observer import Observer

MOST_LOST = 0.02
"""Of a score that rises; as a share of an error."""
CALIBRATION_SAMPLES = 100
_CALIBRATION_VALUES = 2**26
_BATCH = 16
"""Of images. Runtimes keep more between their steps than TensorFlow does, and gain little from more."""
_TIMED_SECONDS, _TIMED_CALLS = 1, range(5, 200)
_NO_FIXED_RANGE = {"Attention", "LayerNorm", "Swish", "HardSwish", "Embed"}
"""Networks with these have a few values far above the others, or indices, and lose much with calibrated ranges."""

NO_SAMPLES = "no samples"
"""The kind of problem where the command names none, and the model's run has none at hand."""
FindSplit = Callable[[SplitName, Mapping[str, Shape]], DecodedSplit]
"""A split with at least these fields."""


class Figures(NamedTuple):
    bytes: int
    milliseconds: float
    """For one sample, in the format's own runtime."""
    score: float


@dataclass(frozen=True)
class Quantized:
    method: Method
    metric: str
    validation_samples: int
    calibration_samples: int
    original: Figures
    int8: Figures

    def as_json(self) -> dict[str, Any]:
        figures = {"original": self.original._asdict(), "int8": self.int8._asdict()}
        return asdict(self) | {"method": self.method.name.lower(), **figures}

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """Its header and rows."""
        header = ["", "size", "ms a sample", self.metric]
        return header, [_row("float32", self.original), _row("int8", self.int8)]

    @property
    def summary(self) -> str:
        calibrated = f", calibrated on {counted(self.calibration_samples, 'training sample')}"
        return (
            f"It has {self.method.value}{calibrated * bool(self.calibration_samples)}, "
            f"and was scored on {counted(self.validation_samples, 'validation sample')}."
        )

    def note(self, file: str) -> str:
        """For the export's README."""
        header, rows = self.table
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
        return f"""
## int8

{file} is quantized, and still takes and gives float32. {self.summary}

{table}

The times are those of the machine that exported it. Only {file} is needed to run it: weights.safetensors holds the
float32 weights, which `orchestrator predict` and `evaluate` use.
"""


def _row(title: str, figures: Figures) -> list[str]:
    return [
        title,
        decimal(figures.bytes),
        f"{figures.milliseconds:.{2 if figures.milliseconds >= 1 else 3}f}",
        figure(figures.score),
    ]


def methods_for(export: Quantizable) -> list[Method]:
    """From the quickest to the gentlest."""
    layers = {node.layer.type for node in export.model.network.deploy.nodes}
    is_image = all(plain.is_image for plain in export.inputs.values())
    suits_static = is_image and layers.isdisjoint(_NO_FIXED_RANGE)
    return [method for method in Method if suits_static or method is not Method.STATIC]


class Quantizer:
    """Making one finds the samples, so that what is missing is said before any wait."""

    def __init__(self, export: Quantizable, name: str, find: FindSplit, observer: Observer) -> None:
        self._export, self._name, self._observer = export, name, observer
        self._deployed = Deployed(export.model)
        self._score, self._methods = MainScore(self._deployed), methods_for(export)
        self._shapes = {plain.field: plain.kind.shape for plain in export.inputs.values()}
        self._val = find("val", self._score.shapes | self._shapes)
        self._train: dict[frozenset[bytes], Batch] = {}
        """Samples to calibrate on, by their contents."""
        self._val_as_jpeg = False
        self._lack = Problem("every sample to calibrate on is also a validation sample", "name others with --train")
        if Method.STATIC in self._methods:
            try:
                train = find("train", self._shapes)
                self._train, self._val_as_jpeg = self._picked(train), train.recompressed > self._val.recompressed
            except InputError as error:
                if error.problems[0].kind != NO_SAMPLES:
                    raise
                self._lack = error.problems[0]

    def write(self) -> Quantized:
        """Leaves the format's file in its folder, or raises."""
        original = replace(self._export, folder=self._export.folder / "float32")
        original.folder.mkdir()
        score = self._original_score()
        self._observer.note(f"Converting to {self._name}.")
        with converting(self._name):
            original.write()
            before = self._figures(original, score)
        failures = []
        for method in self._methods:
            outcome = self._tried(method, original, before)
            if isinstance(outcome, Quantized):
                shutil.rmtree(original.folder)
                return outcome
            failures.append(f"{method.name.lower()}: {outcome}")
            self._observer.note(f"`{method.name.lower()}` is not kept: {outcome}")
        raise self._refusal(before, failures)

    def _tried(self, method: Method, original: Quantizable, before: Figures) -> Quantized | str:
        """Or else why not."""
        calibrated = len(self._train) if method is Method.STATIC else 0
        if method is Method.STATIC and not calibrated:
            return f"{self._lack.message}; {self._lack.fix}"
        self._observer.note(f"Trying {method.value}.")
        export = replace(self._export)  # With no runtime open on an earlier file.
        try:
            with converting(self._name), closing(self._calibration()) as calibration:
                export.write_int8(original, method, calibration)
                after = self._figures(export, self._scored("int8", lambda batch: export.run(self._by_input(batch))[-1]))
        except RunError as error:
            return error.problems[0].message
        lost = before.score - after.score if self._score.rises else after.score - before.score
        if lost <= MOST_LOST * (1 if self._score.rises else before.score) + 1e-12:  # One in 50 is not more than 0.02.
            return Quantized(method, self._score.name, self._val.count, calibrated, before, after)
        return self._described(after)

    def _described(self, figures: Figures) -> str:
        _, size, milliseconds, score = _row("", figures)
        return f"{self._score.name} {score}, {size}, {milliseconds} ms a sample"

    def _refusal(self, before: Figures, failures: list[str]) -> RunError:
        most = f"{MOST_LOST:g} of its" if self._score.rises else f"{MOST_LOST:.0%} in"
        samples = counted(self._val.count, "validation sample")
        headline = f"no int8 file was kept, since none came within {most} {self._score.name} on {samples}"
        fix = "export it without --quantize"
        if self._val.count < 10 / MOST_LOST:
            fix += "; or give --val more samples, since with so few one or two can decide"
        return RunError(Problem("\n  ".join([headline, f"float32: {self._described(before)}", *failures]), fix))

    def _picked(self, train: DecodedSplit) -> dict[frozenset[bytes], Batch]:
        """At random, since a store may be sorted by class. The same samples give the same file."""
        most = np.clip(_CALIBRATION_VALUES // math.prod(self._shapes["data"]), 1, CALIBRATION_SAMPLES)
        rows = np.sort(np.random.default_rng(0).choice(train.count, min(train.count, most), replace=False))
        picked, unread = {}, list[Problem]()
        with self._observer.progress("Reading training samples", len(rows)) as advance:
            for row in rows:
                try:
                    sample = train.takes["data"](np.array([row]))
                    picked[_contents(sample[0], self._val.recompressed > train.recompressed)] = {"data": sample}
                except InputError as error:
                    unread += error.problems
                advance(1)
        if unread and not picked:
            raise InputError(unread[0])
        if unread:
            self._observer.warn(f"Calibration leaves out {counted(len(unread), 'sample')}, such as {unread[0]}")
        return picked

    def _calibration(self) -> Generator[dict[str, np.ndarray], None, None]:
        with self._observer.progress("Calibrating", len(self._train)) as advance:
            for sample in self._train.values():
                yield self._export.plain_inputs(self._by_input(sample))
                advance(1)

    def _original_score(self) -> float:
        """By the trained model, so that a fault of the conversion counts as lost too."""

        def run(batch: Batch) -> np.ndarray:
            for sample in batch["data"] if self._train else ():  # Whatever was named, validation never calibrates.
                seen = _contents(sample, self._val_as_jpeg)
                self._train = {key: each for key, each in self._train.items() if key.isdisjoint(seen)}
            return self._deployed.run(self._by_input(batch), [self._deployed.output])[0]

        if math.isnan(score := self._scored("float32", run)):
            message = "the model gives infinity or NaN for a validation sample, so it has no score to keep"
            raise RunError(Problem(message, "export an earlier snapshot, with --snapshot"))
        return score

    def _scored(self, title: str, run: Callable[[Batch], np.ndarray]) -> float:
        count, size = self._val.count, self._deployed.rows_at_once(sum(map(math.prod, self._shapes.values())))
        size = min(size, _BATCH) if self._export.model.data.kind.is_image else size

        def predicted(first: int) -> tuple[Batch, np.ndarray]:
            batch = self._val.take(np.arange(first, min(first + size, count)))
            scores = run(batch)
            advance(len(batch["data"]))
            return batch, scores

        with self._observer.progress(f"Scoring {title}", count) as advance:
            return self._score.of(map(predicted, range(0, count, size)))

    def _by_input(self, batch: Batch) -> Batch:
        return {name: batch[plain.field] for name, plain in self._export.inputs.items()}

    def _figures(self, export: Quantizable, score: float) -> Figures:
        inputs = export.plain_inputs(self._by_input(self._val.take(np.arange(1))))
        export.run_plain(inputs)
        seconds: list[float] = []
        while len(seconds) < _TIMED_CALLS.start or (len(seconds) < _TIMED_CALLS.stop and sum(seconds) < _TIMED_SECONDS):
            began = time.perf_counter()
            export.run_plain(inputs)
            seconds.append(time.perf_counter() - began)
        return Figures(export.path.stat().st_size, 1000 * statistics.median(seconds), score)


def _contents(sample: np.ndarray, also_as_jpeg: bool) -> frozenset[bytes]:
    """The same from a store of bytes and from new data, which is decoded to floats. A store of JPEGs has the other."""
    forms = [sample]
    if also_as_jpeg:
        forms.append(read_pixels(encode_image(sample.astype(np.uint8), "jpg"), len(sample)).transpose(2, 0, 1))
    return frozenset(digest_of(np.ascontiguousarray(form, np.float32)) for form in forms)
