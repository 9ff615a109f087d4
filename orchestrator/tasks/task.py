"""What every task is. A new one is a file in this package with a subclass that registers itself."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.split import Split
from orchestrator.errors import InputError, Problem, counted, listing, rounded
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob, Graph
from orchestrator.network.head import Head, lies_over
from orchestrator.network.layer import LAYERS, Layer, Loss
from orchestrator.options import Shape, is_map, shown
from orchestrator.registry import Registry
from orchestrator.rows import Rows, in_blocks
from orchestrator.tasks.masks import MaskPainter
from orchestrator.tasks.section import Example, Figure, Metric, ScoredSplit, Section, Verdict

Label = str | float | list[str] | list[float] | None
"""A class; a target; several of either; or None where no few words can say it, as for a map of pixels."""
Counts = dict[str, np.ndarray]
CsvColumns = list[tuple[str, list]]
"""Each column's title and cells."""
ACCURACY, LOSS = Metric("Accuracy", True, True), Metric("Loss", False)
"""Also those of a network's own layers."""
_FEW_WORDS = 6


@dataclass(frozen=True)
class Task(LabelEncoder):
    """Only `encode` has no default. Those of the others suit labels that are plain numbers."""

    order: ClassVar[int] = 50
    """`init` takes the first task that suits the labels."""
    losses: ClassVar[tuple[str, ...]] = ("EuclideanLoss",)
    """The types of loss layer that a network may bring. Where it brings none, it gets the first."""
    layer_settings: ClassVar[Mapping[str, Any]] = {}
    """For every layer of the user's that has these keys."""
    activation: ClassVar[str | None] = None
    """The layer from the scores to the prediction. Default: that of the network's own loss, if it has one."""
    has_thresholds: ClassVar[bool] = False
    """Whether a model keeps those that `tuned` gives."""
    meaning: ClassVar[str] = "The network's output, with channels first as in Caffe."
    """For an export's README."""

    # Labels

    def is_plausible(self, samples: int) -> bool:
        """Whether labels that it could encode are likely meant for it."""
        return True

    @property
    def may_be_positions(self) -> bool:
        """Whether a label may be a picture or a place in the image, which a crop or a flip would have to move."""
        return math.prod(self.labels.shape) > 1

    @property
    def has_one_class(self) -> bool:
        return self.exclusive and not self.labels.shape

    def described(self) -> str:
        return f"{counted(len(self.labels.names), 'class', 'classes')}: {self._listed_names()}"

    def _listed_names(self) -> str:
        return listing((name if len(name) <= 40 else f"{name[:37]}..." for name in self.labels.names), 10)

    # The head and the loss

    @property
    def output_shape(self) -> Shape:
        return self.labels.shape

    def width(self, layer: Layer) -> int:
        """What `num_output: classes` means. With a label for each pixel, a convolution gives each pixel's share."""
        per_pixel = layer.type != "InnerProduct" and len(self.labels.shape) >= 2
        return math.prod(self.output_shape[:-2] if per_pixel else self.output_shape)

    def loss_settings(self) -> Mapping[str, Any]:
        """For the loss layer that it adds."""
        return {}

    def add_head(self, head: Head) -> None:
        binder, end, own, name = head.binder, head.end, head.label_loss, self.labels.task
        self.require_own_loss_to_suit(head)
        assert end
        if self.activation and any(
            binder.before(end, other) != end for other in {"Softmax", "Sigmoid"} - {self.activation}
        ):
            head.notes.append(
                f"The network ends in `{end.maker}`, which narrows the scores that `data.task: {name}` needs, "
                "so it will learn badly: remove that layer."
            )
        activation = self.activation or (own.layer.activation if own and isinstance(own.layer, Loss) else None)
        scores = binder.before(end, activation)
        scores = scores if scores.shape[1:] == self.output_shape else self.reshaped(head, scores)
        in_units = head.add_loss(self.losses[0], scores, **self.loss_settings())
        head.accuracy = self.add_accuracy(head, scores)
        head.predictions = [head.activated(in_units, activation)]

    def require_own_loss_to_suit(self, head: Head) -> None:
        if (own := head.label_loss) and not self._takes_loss(own.layer):
            message = f"is no loss for `data.task: {self.labels.task}`"
            fix = "remove the layer, or set `data.task` to suit it; `custom` leaves the loss and the labels to the net"
            raise InputError(head.binder.source.problem(own.key, message, fix, "type"))

    def _takes_loss(self, loss: Layer) -> bool:
        """A plugin's suits any task, unless its `activation` shows that it is for another."""
        if loss.plugin and isinstance(loss, Loss):
            return loss.activation in (None, *(getattr(LAYERS[kind], "activation", None) for kind in self.losses))
        return loss.type in self.losses

    def reshaped(self, head: Head, scores: Blob) -> Blob:
        """To `output_shape`."""
        wanted = self.output_shape
        if math.prod(scores.shape[1:]) != math.prod(wanted) or not lies_over(scores, wanted):
            raise head.wrong_size(scores, f"the labels are {shown(wanted)}", self)
        return head.add("values", "Reshape", scores, shape=[0, *wanted])

    def add_accuracy(self, head: Head, scores: Blob) -> str | None:
        """The blob behind train/accuracy."""
        return None

    def check_labels(self, network: Network, uses: Iterable[tuple[Graph, Split]]) -> None:
        """Raises where the network cannot take the labels of the samples that each graph will get."""

    # Metrics, from counts that add up over batches and workers, so that every sample weighs the same

    @property
    def metrics(self) -> dict[str, Metric]:
        """The first is the one to monitor by default."""
        return {}

    def compared(
        self, scores: np.ndarray, truth: np.ndarray | None, whole: Callable[[], Sequence[np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """What is counted and kept of a batch's outputs and labels. `whole` reads its masks at their own sizes."""
        return scores, truth

    def count(self, scores: np.ndarray, truth: np.ndarray) -> Counts:
        return {}

    def conclude(self, counts: Counts) -> dict[str, float]:
        """A value for each of `metrics`."""
        return {}

    def details(self, counts: Counts) -> dict[str, float]:
        """Further figures, such as each class's, which are logged and cannot be monitored. Their names have a `/`."""
        return {}

    def count_all(self, scores: Rows, truth: Rows) -> Counts:
        return added_up(self.count(*block) for block in in_blocks(scores, truth))

    def measure(self, scores: Rows, truth: Rows) -> dict[str, float]:
        concluded = self.conclude(self.count_all(scores, truth))
        return {name: float(concluded[name]) for name in self.metrics}

    @property
    def ranking_metrics(self) -> dict[str, Metric]:
        """Those that need all the scores at once, and so are measured only for the final weights."""
        return {}

    def measure_ranking(self, scores: Rows, truth: Rows) -> dict[str, float]:
        return {}

    def compact(self, scores: np.ndarray, truth: np.ndarray | None, network: Network) -> tuple[Rows, Rows | None]:
        """What the report needs of a batch, since it keeps that for every sample."""
        return scores, truth

    # From scores to answers

    def for_prediction(self, network: Network) -> "Task":
        """The task that this network's outputs are read by."""
        return self

    @property
    def painter(self) -> MaskPainter | None:
        """Where the answer is a mask, and not a label."""
        return None

    def tuned(self, scores: Rows, truth: Rows) -> tuple[float, ...]:
        """The thresholds that suit these samples. None of them where the usual ones do."""
        return ()

    def with_thresholds(self, thresholds: Sequence[float]) -> Self:
        return replace(self, labels=self.labels.model_copy(update={"thresholds": tuple(thresholds)}))

    def at_threshold(self, threshold: float) -> "Task":
        """As `predict --threshold` asks."""
        message = "a threshold is for the probabilities of classes, and this model predicts something else"
        raise InputError(Problem(message, "leave the threshold out"))

    def unsure(self, scores: np.ndarray) -> list[bool] | None:
        """For each sample, where a threshold sets answers aside."""
        return None

    def to_explain(self, scores: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        """How much each output counts in a heat map, before its activation: of the answer, or else of the mistake."""
        return np.ones_like(scores)

    def output_names(self, count: int) -> list[str]:
        """A network may have more outputs than the data has classes."""
        names = self.labels.names
        return [*names[:count], *(f"output {index}" for index in range(len(names), count))]

    def exported_names(self, shape: Shape) -> Sequence[str]:
        """The lines of an export's labels.txt. `shape` is of one sample's output."""
        return self.labels.names

    def exported_thresholds(self) -> Sequence[float]:
        """The lines of an export's thresholds.txt, where its user must compare the scores with them."""
        return ()

    def exported_lines(self) -> str:
        """For an export's README, where there is more to do with `scores`."""
        return ""

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """What a batch of outputs predicts, in the form of a dataset's `label` field."""
        return scores

    def in_words(self, values: np.ndarray) -> list[Label]:
        """A batch of true or decided labels, as the user's class names or numbers."""
        if is_map(values.shape[1:]):
            return [None] * len(values)
        return self.rows_in_words(values.reshape(len(values), -1))

    def rows_in_words(self, rows: np.ndarray) -> list[Label]:
        return [row[0] if len(row) == 1 else row for row in shortest(rows)]

    def ranks(self, shape: Shape) -> bool:
        """Whether outputs of this shape have a best few."""
        return False

    def fits_a_row(self, shape: Shape) -> bool:
        return not is_map(shape)

    def prediction_columns(self, scores: np.ndarray, top: int | None) -> CsvColumns:
        """Those of `predict`, after the input."""
        rows = scores.reshape(len(scores), -1)
        names = ["label"] if rows.shape[1] == 1 else self.output_names(rows.shape[1])
        return list(zip(names, shortest(rows.T), strict=True))

    @property
    def comparison_titles(self) -> list[str]:
        """Those of the report's predictions.csv, after the input."""
        return ["label", "predicted"]

    def comparison_cells(self, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
        true: list[Label] = [None] * len(scores) if truth is None else self.in_words(truth)
        return [list(map(as_cell, labels)) for labels in (true, self.in_words(self.decide(scores)))]

    # The report

    def for_report(self, splits: Sequence[ScoredSplit]) -> "Task":
        """The task that these scores are shown by."""
        return self

    @property
    def facts(self) -> list[str]:
        """For the head of the page."""
        return [self.labels.task]

    def section(self, split: ScoredSplit) -> Section:
        known = {"accuracy": ACCURACY, "loss": LOSS} | self.metrics | self.ranking_metrics
        section = Section()
        for name in sorted(split.metrics, key=lambda name: name == "loss"):
            metric = known.get(name) or Metric(name, False, is_share=name.endswith(("accuracy", "top5")))
            tuned = (
                f"tuned on these samples; {metric.shown(split.untuned[name])} untuned" if name in split.untuned else ""
            )
            section.figures[name] = Figure(metric.title, metric.shown(split.metrics[name]), tuned)
        leaks, rest = split.without_leaks or (0, {})
        for name, value in rest.items():
            metric, copies = known[name], counted(leaks, "validation sample is a copy", "validation samples are copies")
            evidence = (
                f"{copies} of training samples. Without leaks, the {metric.in_a_sentence} is {metric.shown(value)}, "
                f"and with them {metric.shown(split.metrics[name])}."
            )
            section.remarks.append(Verdict("bad", "Leaks", evidence, "Remove them from one side, and run again."))
        return section

    def examples(self, split: ScoredSplit, indices: np.ndarray, remarks: Iterable[str]) -> list[Example]:
        if split.scores is None or not len(indices):
            return []
        predicted = map(in_few_words, self.in_words(self.decide(split.scores[indices])))
        true = [""] * len(indices) if split.truth is None else map(in_few_words, self.in_words(split.truth[indices]))
        return list(map(Example, indices.tolist(), predicted, true, remarks))


TASKS: Registry[type[Task]] = Registry("orchestrator.tasks")


def task_names() -> list[str]:
    return sorted(TASKS, key=lambda name: TASKS[name].order)


def task_of(labels: LabelMap) -> Task:
    if labels.task not in TASKS:
        raise InputError(Problem(f"the task `{labels.task}` is not known here", "upgrade orchestrator"))
    return TASKS[labels.task](labels)


def task_named(name: str) -> Task:
    """Before it has seen any labels."""
    return task_of(LabelMap(task=name))


def added_up(counts: Iterable[Counts]) -> Counts:
    total: Counts = defaultdict(int)  # type: ignore[arg-type]
    for own in counts:
        for name, values in own.items():
            total[name] = total[name] + values
    return total


def shortest(values: np.ndarray) -> list:
    """Nested lists of numbers with no more digits than their type holds: 0.1, not 0.10000000149011612."""
    return list(values.astype(str).astype(float).tolist())


def as_cell(label: Label) -> str | float:
    """A label for one cell of a table."""
    if isinstance(label, list):
        return ";".join(map(str, label))
    return "" if label is None else label


def in_few_words(label: Label) -> str:
    if label is None:
        return ""
    if isinstance(label, list):
        return ", ".join(map(in_few_words, label[:_FEW_WORDS])) + ", …" * (len(label) > _FEW_WORDS) or "none"
    return label if isinstance(label, str) else "blank" if np.isnan(label) else rounded(label)
