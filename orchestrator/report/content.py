"""What a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from orchestrator.errors import Finding
from orchestrator.labels import LabelMap
from orchestrator.options import Shape
from orchestrator.rows import Rows
from orchestrator.workspace.journal import Event


@dataclass(frozen=True)
class ScoredSplit:
    names: Sequence[str]
    metrics: Mapping[str, float]
    """Without the split's name: accuracy, loss."""
    scores: Rows | None
    """A row for each sample, as `LabelMap` describes the output. None if the network has no such output."""
    truth: Rows | None
    """A row for each sample, as `LabelMap` describes the label. None if the samples have none."""
    pixels: Callable[[np.ndarray], np.ndarray] | None = None
    """The `data` field of the samples at these indices, as a dataset gives it."""


@dataclass(frozen=True)
class Report:
    title: str
    labels: LabelMap
    splits: Mapping[str, ScoredSplit] = field(default_factory=dict)
    """Under `val` and `test`, as present."""
    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()
    network: Sequence[tuple[str, str, Shape, int]] = ()
    """For each layer: its name, type, output shape and count of parameters."""
    samples: np.ndarray | None = None
    """A training batch as the network sees it: N×H×W×C floats, colour as BGR."""
    class_counts: Sequence[int] | None = None
    """The training samples of each class, by output index."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The resolved pipeline file."""
    monitor: str | None = None
    best_iteration: int | None = None
    final_iteration: int | None = None
    """That of the weights which were scored."""
