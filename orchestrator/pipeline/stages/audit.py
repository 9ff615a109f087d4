"""audit: near copies among the stored pictures, and labels that the kept features speak against."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.audit.deep import DeepAudit
from orchestrator.data.audit.near_copies import SMALLEST_SIDE, Copies, find_copies
from orchestrator.data.audit.pool import Pool
from orchestrator.data.audit.suspects import MOST_CLASSES, NO_SUSPECTS, Suspects, by_features
from orchestrator.data.columns import digest_of
from orchestrator.data.convert import open_datasets, stored_as
from orchestrator.errors import Finding
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.features import FEATURES, feeds_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.pipeline.summary import Summary
from orchestrator.workspace.observer import Observer

AUDIT = "audit"
_FINDINGS, _ARRAYS = "findings.json", "audit.npz"
_FEWEST_FOR_A_PROBE = 20


@STAGES.register(AUDIT)
class AuditStage(Stage):
    doing = "Auditing the samples"
    inputs = ("convert", "mean", FEATURES)
    by_content = uses_device = True  # It reads the features, which a cluster's trials compute.

    def applies(self, plan: Plan) -> bool:
        return _has_pictures(plan) or _has_features(plan)

    def settings(self, plan: Plan) -> list[Any]:
        folds = None if plan.scan.folds is None else digest_of(plan.scan.folds).hex()
        return [plan.key("convert"), folds, [plan.key(FEATURES), plan.labels.in_key()] if _has_features(plan) else None]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        with _pool(plan) as pool:
            copies = None
            if _has_pictures(plan):
                with context.observer.progress("Looking for near copies", len(pool)) as advance:
                    copies = find_copies(pool, advance)
            suspects, accuracy = _probed(plan, pool) if _has_features(plan) else (NO_SUSPECTS, 0.0)
            arrays: dict[str, Any] = suspects._asdict() | (copies._asdict() if copies else {})
            np.savez_compressed(folder / _ARRAYS, **arrays, accuracy=accuracy)
            write_audit(_audit(plan, pool, copies, suspects), folder)

    def adopt(self, plan: Plan) -> Plan:
        return with_findings_of(plan, plan.folder(self.name))

    def summarise(self, plan: Plan, summary: Summary, observer: Observer) -> None:
        if plan.deep_findings:
            observer.note_once(f"The audit's lists are in {plan.folder(self.name)}")


def write_audit(audit: DeepAudit, folder: Path) -> None:
    audit.write_lists(folder)
    (folder / _FINDINGS).write_text(json.dumps([asdict(each) for each in audit.findings()], indent=1), encoding="utf-8")


def with_findings_of(plan: Plan, folder: Path) -> Plan:
    """Those that `write_audit` has left there, in place of any earlier ones."""
    stored = json.loads((folder / _FINDINGS).read_bytes())
    return replace(plan, deep_findings=tuple(Finding(**each | {"files": tuple(each["files"])}) for each in stored))


@contextmanager
def audit_of(plan: Plan) -> Iterator[tuple[DeepAudit, float]]:
    """What the stage has found, and the accuracy of its probe. Nothing and 0 for a run without the stage."""
    stored: dict[str, np.ndarray] = {}
    if AUDIT in plan.data_keys:
        with np.load(plan.folder(AUDIT) / _ARRAYS) as arrays:
            stored = dict(arrays)
    copies = Copies(*map(stored.__getitem__, Copies._fields)) if "same" in stored else None
    suspects = Suspects(*map(stored.__getitem__, Suspects._fields)) if stored else NO_SUSPECTS
    with _pool(plan) as pool:
        yield _audit(plan, pool, copies, suspects), float(stored.get("accuracy", 0))


def numbers_in(pool: Pool, plan: Plan, split: str) -> np.ndarray:
    """Of the samples that this run has in a split. A fold's train and val both lie in the pool's train."""
    stored = stored_as(plan.folder("convert"), split, plan.scan.parts)
    return np.asarray(pool.numbers(stored.home)[stored.records])


def _has_pictures(plan: Plan) -> bool:
    """Beside another input, one picture may rightly be in many samples."""
    fields = plan.manifest.fields
    is_picture = plan.manifest.kinds["data"].is_image and len(shape := fields["data"].shape) == 3
    return is_picture and min(shape[1:]) >= SMALLEST_SIDE and fields.keys() <= {"data", "label"}


def _has_features(plan: Plan) -> bool:
    part, is_enough = plan.keeping.part, sum(plan.scan.counts.values()) >= _FEWEST_FOR_A_PROBE
    has_classes = plan.task.has_one_class and 1 < len(plan.labels.names) <= MOST_CLASSES
    return part is not None and is_enough and has_classes and plan.network.test.inputs.keys() <= {"data", "label"}


@contextmanager
def _pool(plan: Plan) -> Iterator[Pool]:
    with open_datasets(plan.scan.stored, plan.pipeline.convert, plan.folder("convert")) as datasets:
        yield Pool(datasets)


def _audit(plan: Plan, pool: Pool, copies: Copies | None, suspects: Suspects) -> DeepAudit:
    folds = None if plan.scan.folds is None else plan.scan.folds[stored_as(plan.folder("convert"), "train", {}).kept]
    return DeepAudit(pool, copies, suspects, list(plan.labels.names), folds)


def _probed(plan: Plan, pool: Pool) -> tuple[Suspects, float]:
    """Over train and val together. A test set is left alone, or it would be mended to suit the model."""
    assert plan.keeping.part
    outputs = plan.keeping.part.graph.outputs
    with datasets_of(plan) as datasets:
        splits = {name: feed.dataset for name, feed in feeds_of(plan, datasets).items() if name != "test"}
        numbers = np.concatenate([numbers_in(pool, plan, name) for name in splits])
        labels = np.concatenate([np.asarray(split.labels) for split in splits.values()])

        def features(samples: np.ndarray) -> np.ndarray:
            """Of ascending samples."""
            trained = len(splits["train"])
            parts = {"train": samples[samples < trained], "val": samples[samples >= trained] - trained}
            batches = [splits[name].take(own) for name, own in parts.items() if len(own)]
            return np.hstack([_pooled(np.concatenate([batch[name] for batch in batches])) for name in outputs])

        suspects, accuracy = by_features(features, labels, len(plan.labels.names))
    return suspects.numbered(numbers), accuracy


def _pooled(features: np.ndarray) -> np.ndarray:
    """The mean over a map's places, or over tokens."""
    return np.asarray(features.mean(axis=(2, 3) if features.ndim == 4 else tuple(range(1, features.ndim - 1))))
