"""evaluate: the final weights on validation and test, and the report."""

import functools
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.columns import digest_of
from orchestrator.data.dataset import Dataset, sample_indices
from orchestrator.inference.devices import open_devices
from orchestrator.inference.scoring import Scorer
from orchestrator.inference.shares import SHARES, part_numbers, shares_of_rows
from orchestrator.pipeline.final_weights import final_weights
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.features import feeds_of
from orchestrator.pipeline.stages.mean import preprocessing_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.pipeline.summary import Summary
from orchestrator.randomness import Randomness
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tf import tf
from orchestrator.training.failures import explaining_device_errors
from orchestrator.workspace.journal import read_events
from orchestrator.workspace.observer import Observer

_METRICS = "metrics.json"
_SAMPLES_SHOWN = 32


@STAGES.register("evaluate")
class EvaluateStage(Stage):
    inputs = ("convert", "mean", "train")
    format = 3
    by_content = True

    def settings(self, plan: Plan) -> list[Any]:
        scored = [plan.key("convert"), plan.stop_key, plan.name]
        tested = [plan.range_test.model_dump()] if plan.range_test else []
        groups = plan.scan.splits.get("val", plan.scan.splits["train"]).samples.groups  # They decide `SHARES`.
        grouped = [] if groups is None else [digest_of(groups).hex()]
        return [plan.key("train"), plan.labels.in_key(), scored, plan.final.sha256, *tested, *grouped]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        from orchestrator.report.write import Report, write_report

        with tf.device(open_devices(context.device).local[0]), datasets_of(plan) as datasets:
            scored, labels, trained = (
                _score(plan, datasets, folder, context.observer),
                datasets["train"].labels,
                plan.final,
            )
            report = Report(
                plan.name,
                plan.task,
                scored,
                events=read_events(plan.train_folder, trained.result.iterations),
                findings=plan.findings,
                network=plan.network,
                samples=_as_the_network_sees(plan, datasets["train"]),
                class_counts=None if labels is None else np.bincount(labels, minlength=len(plan.labels.names)).tolist(),
                settings=plan.settings(),
                monitor=plan.monitor,
                best_iteration=trained.result.best_iteration,
                final_iteration=trained.iteration,
                range_test=plan.range_test,
            )
            write_report(folder, report)
        metrics = {
            f"{name}/{metric}": value for name, split in scored.items() for metric, value in split.metrics.items()
        }
        (folder / _METRICS).write_text(json.dumps(metrics, indent=1), encoding="utf-8")

    def summarise(self, plan: Plan, summary: Summary, observer: Observer) -> None:
        summary.metrics |= json.loads((plan.folder(self.name) / _METRICS).read_bytes())


def _score(plan: Plan, datasets: dict[str, Dataset], folder: Path, observer: Observer) -> dict[str, ScoredSplit]:
    """It also saves what a sweep compares runs by. That is of validation alone: a test set has no part in a choice."""
    solver, task, monitored = plan.pipeline.solver, plan.task, plan.monitor.partition("/")[2]
    batch_size = solver.test_batch_size or solver.batch_size
    feeds, weights = feeds_of(plan, datasets), final_weights(plan)
    scored: dict[str, ScoredSplit] = {}
    for name in (name for name in ("val", "test") if name in datasets):
        network, split, preprocessing = feeds[name]
        labelled = name == "val" or plan.scan.labelled(name)
        with (
            explaining_device_errors(solver.batch_size, solver.iter_size),
            observer.progress(f"Scoring {name}", len(split)) as advance,
        ):
            scorer = Scorer(network, preprocessing)
            scored[name] = scorer.score(weights, task, split, batch_size, labelled=labelled, advance=advance)
            if name == "val" and monitored in scored[name].metrics:
                parts = part_numbers(datasets[name].split, is_fold=plan.pipeline.data.fold is not None)
                shares = shares_of_rows(parts, scored[name], task, monitored)
                shares = shares or scorer.shares(weights, task, split, batch_size, parts)
                (folder / SHARES).write_text(shares.model_dump_json(), encoding="utf-8")
        scored[name] = replace(scored[name], pixels=functools.partial(_pixels, datasets[name]))
    return scored


def _pixels(split: Dataset, indices: np.ndarray) -> np.ndarray:
    return split.take(indices)["data"]


def _as_the_network_sees(plan: Plan, split: Dataset) -> np.ndarray | None:
    preprocessing = preprocessing_of(plan, training=True)
    if not preprocessing.takes_images:
        return None
    seed = plan.pipeline.seed
    batch = split.take(sample_indices(len(split), seed, shuffle=True)(0, min(_SAMPLES_SHOWN, len(split))))
    return np.asarray(preprocessing.apply(tf.constant(batch["data"]), Randomness(seed, tf.constant(0, tf.int64))))
