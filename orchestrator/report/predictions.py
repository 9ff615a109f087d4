"""predictions.csv: a row for each scored sample."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from orchestrator.engine.decisions import as_cell, confidence, decide, in_words, shortest
from orchestrator.formats.spreadsheet import csv_writer
from orchestrator.labels import LabelMap
from orchestrator.report.content import ScoredSplit
from orchestrator.report.measures import target_names
from orchestrator.rows import in_blocks


def write_predictions(path: Path, labels: LabelMap, splits: Mapping[str, ScoredSplit]) -> None:
    # A name that is not valid UTF-8 keeps its bytes, so that it still names its file.
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv_writer(file)
        writer.writerow(["split", "input", *_header(labels)])
        for name, split in splits.items():
            writer.writerows([name, *row] for row in _rows(labels, split))


def _targets(labels: LabelMap) -> list[str]:
    return target_names(labels, int(np.prod(labels.shape)))


def _header(labels: LabelMap) -> list[str]:
    if labels.task == "custom":
        return ["label", "predicted"]
    if labels.task != "regress":
        return ["label", "predicted", "confidence", "correct"]
    targets = _targets(labels)
    if len(targets) == 1:
        return ["label", "predicted", "error"]
    return [*(f"{kind} {target}" for target in targets for kind in ("label", "predicted")), "error"]


def _rows(labels: LabelMap, split: ScoredSplit) -> Iterator[list[object]]:
    if split.scores is None:
        return
    names = iter(split.names)
    for scores, *truth in in_blocks(split.scores, *([] if split.truth is None else [split.truth])):
        columns = (_target_columns if labels.task == "regress" else _label_columns)(labels, scores, *truth)
        yield from ([next(names), *cells] for cells in zip(*columns, strict=True))


def _label_columns(labels: LabelMap, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
    decided, blank = decide(labels, scores), [""] * len(scores)
    columns = [blank if values is None else list(map(as_cell, in_words(labels, values))) for values in (truth, decided)]
    if labels.task == "custom":
        return columns
    right = None if truth is None else (truth.reshape(decided.shape) == decided).reshape(len(truth), -1).all(1)
    return [*columns, shortest(confidence(labels, scores)), blank if right is None else right.astype(int).tolist()]


def _target_columns(labels: LabelMap, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
    predicted = scores.reshape(len(scores), -1)
    true = np.full_like(predicted, np.nan) if truth is None else truth.reshape(predicted.shape)
    errors = np.ma.masked_invalid(np.abs(predicted - true)).mean(axis=1).astype(np.float32).filled(np.nan)
    columns = [values[:, target] for target in range(len(_targets(labels))) for values in (true, predicted)]
    return [["" if np.isnan(value) else value for value in shortest(column)] for column in (*columns, errors)]
