"""evaluate: the final weights on validation and test, and the report."""

import json
from pathlib import Path

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.data.order import sample_indices
from orchestrator.engine.devices import open_devices
from orchestrator.engine.scoring import Scorer
from orchestrator.pipeline.plan import Plan
from orchestrator.randomness import Randomness
from orchestrator.report.write import Report
from orchestrator.stages.convert import datasets_of
from orchestrator.stages.endings import Trained, final_weights
from orchestrator.stages.mean import preprocessing_of
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tf import tf
from orchestrator.training.failures import explaining_device_errors
from orchestrator.transform.preprocessing import Preprocessing
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.journal import read_events
from orchestrator.workspace.observer import Observer

_METRICS = "metrics.json"
_SAMPLES_SHOWN = 32


def run(plan: Plan, trained: Trained, device: str, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        from orchestrator.report.write import write_report

        preprocessing = preprocessing_of(plan)
        with tf.device(open_devices(device).local[0]), datasets_of(plan) as splits:
            scored = _score(plan, trained, preprocessing, splits, observer)
            labels = splits["train"].labels
            report = Report(
                plan.name,
                plan.task,
                scored,
                events=read_events(plan.train_folder, trained.ending.iterations),
                findings=plan.findings,
                network=plan.network.summary(),
                samples=_as_the_network_sees(plan, preprocessing_of(plan, training=True), splits["train"]),
                class_counts=None if labels is None else np.bincount(labels, minlength=len(plan.labels.names)).tolist(),
                settings=plan.settings(),
                monitor=plan.monitor,
                best_iteration=trained.ending.best_iteration,
                final_iteration=trained.iteration,
            )
            write_report(folder, report)
        metrics = {
            f"{name}/{metric}": value for name, split in scored.items() for metric, value in split.metrics.items()
        }
        (folder / _METRICS).write_text(json.dumps(metrics, indent=1), encoding="utf-8")

    key = plan.result_key("evaluate", trained.sha256)
    return ensure(plan.workspace, "evaluate", key, build, observer, force=force)


def read_metrics(folder: Path) -> dict[str, float]:
    return dict(json.loads((folder / _METRICS).read_bytes()))


def _score(
    plan: Plan, trained: Trained, preprocessing: Preprocessing, splits: dict[str, Dataset], observer: Observer
) -> dict[str, ScoredSplit]:
    solver = plan.pipeline.solver
    scorer, weights = Scorer(plan.network, preprocessing), final_weights(plan, trained)
    scored: dict[str, ScoredSplit] = {}
    for name in (name for name in ("val", "test") if name in splits):
        split = splits[name]
        labelled = name == "val" or plan.scan.labelled(name)
        with (
            explaining_device_errors(solver.batch_size, solver.iter_size),
            observer.progress(f"Scoring {name}", len(split)) as advance,
        ):
            scored[name] = scorer.score(
                weights,
                plan.task,
                split,
                solver.test_batch_size or solver.batch_size,
                labelled=labelled,
                advance=advance,
            )
    return scored


def _as_the_network_sees(plan: Plan, preprocessing: Preprocessing, split: Dataset) -> np.ndarray | None:
    if not preprocessing.takes_images:
        return None
    seed = plan.pipeline.seed
    batch = split.take(sample_indices(len(split), seed, shuffle=True)(0, min(_SAMPLES_SHOWN, len(split))))
    return np.asarray(preprocessing.apply(tf.constant(batch["data"]), Randomness(seed, tf.constant(0, tf.int64))))
