"""A class for each pixel. The network predicts at its own size, and is scored and read at each image's."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.kinds.mask import Mask
from orchestrator.data.labelling import Access, Labelling, Splits
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.data.masks.reading import read_masks
from orchestrator.data.options import DataOptions
from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob
from orchestrator.network.head import Head
from orchestrator.network.layer import Layer
from orchestrator.options import is_map, shown
from orchestrator.rows import WIDE, Rows, SparseRows, for_each_row
from orchestrator.tasks.masks import MaskPainter
from orchestrator.tasks.section import (
    CLEARLY,
    Confusions,
    Example,
    Metric,
    PerClass,
    ScoredSplit,
    Section,
    Verdict,
    first_few,
    like_a_constant,
    ratio,
)
from orchestrator.tasks.task import TASKS, Counts, Task, shortest

_MOST_EXAMPLES = 12
_OWN_SIZE = """
Each pixel's class is its likeliest, once the scores have the image's own size:

```python
own_height, own_width = cv2.imread("photo.jpg").shape[:2]
{fitting}
planes = [cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR) for plane in planes]
classes = {classes}
mask = np.array({inks})[classes]  # {meaning}
```
"""
_BACK = {
    "squash": "planes, size = np.asarray(scores)[0], (own_width, own_height)",
    "pad": "planes, size = np.asarray(scores)[0, :, top : top + rows, left : left + columns], (own_width, own_height)",
    "crop": "planes, size = np.asarray(scores)[0], (columns, rows)",
}
_UNCROPPED = (
    'np.pad(np.argmax(planes, axis=0), [(top, own_height - rows - top), (left, own_width - columns - left)], "edge")'
)


@TASKS.register("segment")
class Segment(Task):
    """A label is 1 × height × width classes. The output is probabilities: classes × height × width.

    What is counted and kept of a sample is its confusion matrix, flat, and its true pixels of each class.
    """

    order, per_pixel = 3, True
    losses, activation = ("SoftmaxDiceLoss", "SoftmaxWithLoss"), "Softmax"
    layer_settings: ClassVar[Mapping[str, Any]] = {"ignore_label": IGNORED}
    meaning = "For each pixel, along axis 1, a probability for each line of labels.txt."

    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        for samples in splits.values():
            stored = samples.columns["label"].field if "label" in samples.columns else None
            if "label" not in samples.columns or (stored and not is_map(stored.shape)):
                fix = "give each image a mask, or set another `data.task`"
                raise InputError(Problem("the labels here are not masks", fix, Place(samples.origin)))
        read = read_masks(splits, options, (known.names, Segment(known)._legend) if known else None, *access)
        learned = {"legend": read.legend.model_dump(mode="json"), "usual_size": list(read.usual_size)}
        labels = LabelMap(task=self.labels.task, labels=tuple(map(str, read.legend.written)), names=read.names)
        labels = known or labels
        labels = labels.model_copy(update={"learned": labels.learned | learned})
        columns = {name: samples.columns["label"] for name, samples in splits.items()}
        return Labelling(labels, {}, columns, read.findings, read.faults)

    def beside(self, data: FieldKind) -> Self:
        if not data.is_image:
            fix = "give images, or set another `data.task`"
            raise InputError(Problem(f"masks are of images, and each sample is {shown(data.shape)} values", fix))
        fit = reading.fit if (reading := getattr(data, "reading", None)) else "squash"
        changes = {"shape": (1, *data.shape[1:]), "learned": self.labels.learned | {"fit": fit}}
        return replace(self, labels=self.labels.model_copy(update=changes))

    def label_kind(self) -> FieldKind:
        return Mask(shape=self.labels.shape, dtype="uint8", legend=self._legend, fitting=self.labels.learned["fit"])

    @property
    def ignored(self) -> str:
        return " ".join(str(ink) for ink, index in self._legend.inks if index == IGNORED)

    def is_one_label(self, words: Sequence[str]) -> bool:
        return True

    @functools.cached_property
    def _legend(self) -> Legend:
        return Legend(**self.labels.learned["legend"])

    @functools.cached_property
    def painter(self) -> MaskPainter:
        learned = self.labels.learned
        return MaskPainter(self.labels.names, self._legend, learned["fit"], tuple(learned["usual_size"]))

    # The head and the loss

    @property
    def _classes(self) -> int:
        return len(self.labels.labels)

    def width(self, layer: Layer) -> int:
        return self._classes

    def add_head(self, head: Head) -> None:
        self.require_own_loss_to_suit(head)
        assert head.end
        scores, size = head.binder.before(head.end, self.activation), head.label.shape[2:]
        sizing = head.sizing_layer(scores)
        if len(scores.shape) != 4 or math.prod(scores.shape[2:]) == 1 or scores.shape[1] < self._classes:
            message = f"leaves {shown(scores.shape[1:])} outputs, and each pixel needs one for each of {self._classes}"
            fix = "end in a Convolution with `num_output: classes`, or take `preset: unet` or a pretrained backbone"
            raise InputError(head.binder.source.problem(sizing.key, f"{message} classes", fix, "num_output"))
        if scores.shape[1] > self._classes:
            head.notes.append(
                f"`{sizing.key}` has {scores.shape[1]} outputs, but there are {self._classes} classes: predictions "
                "use only the first. `num_output: classes` gives just enough."
            )
            names = [head.binder.free_name("class_scores"), head.binder.free_name("spare_scores")]
            scores = head.add("class_scores", "Slice", scores, slice_point=self._classes, output=names)
        if scores.shape[2:] != size:
            scores = self._enlarged(head, scores)
        head.add_loss(self.losses[0], scores, ignore_label=IGNORED)
        head.predictions = [head.activated(scores, self.activation)]

    def _enlarged(self, head: Head, scores: Blob) -> Blob:
        """Only by a whole stride. Any other size comes from unpadded layers, whose pixels would be shifted."""
        own, size = scores.shape[2:], head.label.shape[2:]
        strides = range(2, max(size))
        if not any(
            all(part in (side // step, -(-side // step)) for part, side in zip(own, size, strict=True))
            for step in strides
        ):
            message = f"leaves scores for {shown(own)} pixels, which do not lie over the masks' {shown(size)}"
            fix = "give its convolutions a `pad` that keeps their size; or end in a Crop or an Upsample, with `data`"
            raise InputError(head.binder.source.problem(head.sizing_layer(scores).key, message, fix))
        data = head.binder.find("data")
        assert data
        return head.add("pixel_scores", "Upsample", scores, data, mode="bilinear")

    # Metrics

    @property
    def metrics(self) -> dict[str, Metric]:
        titles = {"miou": "Mean IoU", "dice": "Mean Dice", "pixel_accuracy": "Pixel accuracy"}
        return {name: Metric(title, True, True) for name, title in titles.items()}

    def compared(
        self, scores: np.ndarray, truth: np.ndarray | None, whole: Callable[[], Sequence[np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Without masks, every pixel counts as rightly predicted."""
        size, rows = self._classes, []
        for own, true in zip(scores, [None] * len(scores) if truth is None else whole(), strict=True):
            said = self.painter.classes(own, own.shape[1:] if true is None else true.shape)
            true = said if true is None else true
            rows.append(np.bincount((true.astype(np.uint16) * size + said).ravel(), minlength=size**2)[: size**2])
        matrices = np.array(rows)
        return matrices, None if truth is None else matrices.reshape(-1, size, size).sum(axis=2)

    def count(self, scores: np.ndarray, truth: np.ndarray) -> Counts:
        return {"confusion": scores.sum(axis=0).reshape(self._classes, self._classes)}

    def conclude(self, counts: Counts) -> dict[str, float]:
        """The means are over the classes that some pixel has or is given, as scikit-learn's are."""
        each = self._each_class(counts["confusion"])
        if not each.actual.any():
            return dict.fromkeys(self.metrics, 0.0)
        right = each.hits.sum() / each.actual.sum()
        return {"miou": float(np.nanmean(each.iou)), "dice": float(np.nanmean(each.f1)), "pixel_accuracy": right}

    def details(self, counts: Counts) -> dict[str, float]:
        each = self._each_class(counts["confusion"])
        names = (name.replace("/", "_") for name in each.names)
        return {f"iou/{name}": iou for name, iou in zip(names, each.iou.tolist(), strict=True) if not math.isnan(iou)}

    def _each_class(self, matrix: np.ndarray) -> PerClass:
        return PerClass(list(self.labels.names), matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0))

    def _own_miou(self, rows: np.ndarray) -> np.ndarray:
        """Of each sample, over the classes in its mask, so that a stray pixel does not halve it. NaN if it has none."""
        matrices = rows.reshape(len(rows), self._classes, self._classes)
        hits = matrices.diagonal(axis1=1, axis2=2)
        actual = matrices.sum(axis=2)
        return ratio((hits / np.maximum(actual + matrices.sum(axis=1) - hits, 1)).sum(axis=1), (actual > 0).sum(axis=1))

    def compact(self, scores: np.ndarray, truth: np.ndarray | None, network: Network) -> tuple[Rows, Rows | None]:
        return SparseRows(scores) if scores.shape[1] > WIDE else scores, truth

    # From scores to answers

    def exported_lines(self) -> str:
        fit, colours = self.painter.fit, self._legend.form == "colours"
        inks = [list(ink.rgb) if colours else ink.value for ink in self._legend.written]
        classes = _UNCROPPED if fit == "crop" else "np.argmax(planes, axis=0)"
        meaning = f"The {'RGB colours' if colours else 'values'} of the training masks."
        return _OWN_SIZE.format(fitting=_BACK[fit], classes=classes, inks=inks, meaning=meaning)

    # The report

    @property
    def facts(self) -> list[str]:
        return [*super().facts, f"{self._classes:,} classes"]

    @property
    def comparison_titles(self) -> list[str]:
        return ["label", "predicted", "miou"]

    def comparison_cells(self, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
        predicted = [";".join(self.painter.present(own)) for own in self._predicted(scores)]
        if truth is None:
            return [[""] * len(scores), predicted, [""] * len(scores)]
        mious = ["" if math.isnan(each) else each for each in shortest(self._own_miou(scores).astype(np.float32))]
        return [[";".join(self.painter.present(own)) for own in truth], predicted, mious]

    def _predicted(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows.reshape(len(rows), self._classes, self._classes).sum(axis=1))

    def section(self, split: ScoredSplit) -> Section:
        overall = {name: value for name, value in split.metrics.items() if "/" not in name}
        section, rows = super().section(replace(split, metrics=overall)), split.scores
        section.legend = list(zip(self.labels.names, self.painter.shown_colours, strict=True))
        if rows is None or not len(rows):
            return section
        if split.truth is None:
            section.examples_title = "The first predictions"
            section.examples = [Example(at, "", "", "") for at in range(min(len(rows), _MOST_EXAMPLES))]
            return section
        self._measure(section, self.count_all(rows, split.truth)["confusion"])
        mious = for_each_row(self._own_miou, rows)
        worst = first_few(np.flatnonzero(~np.isnan(mious)), mious)[:_MOST_EXAMPLES].tolist()
        section.examples_title = "The worst predictions"
        section.examples = [Example(at, f"Mean IoU {mious[at]:.1%}", "", self._main_mistake(rows, at)) for at in worst]
        return section

    def _main_mistake(self, rows: Rows, at: int) -> str:
        matrix, names = rows[np.array([at])].reshape(self._classes, self._classes), self.labels.names
        wrong = matrix - np.diag(matrix.diagonal())
        true, said = np.unravel_index(wrong.argmax(), wrong.shape)
        return f"{wrong.max() / matrix.sum():.1%} is {names[true]}, taken for {names[said]}" if wrong.any() else ""

    def _measure(self, section: Section, matrix: np.ndarray) -> None:
        section.classes = each = self._each_class(matrix)
        cells = np.argsort(-matrix, axis=None, kind="stable")[: np.count_nonzero(matrix)]
        section.confusions = Confusions(*np.divmod(cells, self._classes), matrix.ravel()[cells])
        if not (present := int(np.count_nonzero(each.actual))):
            section.like_a_constant = Verdict("bad", "Nothing is measured", "Every pixel of these masks is ignored.")
            return
        if never := [each.names[at] for at in np.flatnonzero((each.actual > 0) & (each.predicted == 0))]:
            evidence = f"No pixel is taken for {listing(never, 10)}, though some are labelled so."
            advice = "Add masks with such a class, train for longer, or for small things raise `convert.resize`."
            section.remarks.append(Verdict("bad", "Never predicted", evidence, advice))
        miou, constant = np.nanmean(each.iou), each.actual.max() / each.actual.sum() / present
        section.is_compared = present > 1
        if section.is_compared and CLEARLY * miou <= constant:
            evidence = f"Its mean IoU is {miou:.1%}, and the commonest class everywhere would score {constant:.1%}."
            section.like_a_constant = like_a_constant(evidence)
