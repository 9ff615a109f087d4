"""evaluate: the final weights on validation and test, a model's thresholds, and the report."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.audit.deep import DeepAudit
from orchestrator.data.audit.suspects import Suspects, by_probabilities
from orchestrator.data.columns import digest_of
from orchestrator.data.dataset import Dataset, sample_indices
from orchestrator.inference.devices import open_devices
from orchestrator.inference.scoring import Scorer
from orchestrator.inference.shares import SHARES, part_numbers, shares_of_rows
from orchestrator.pipeline.explaining import explained
from orchestrator.pipeline.final_weights import final_weights
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.audit import audit_of, numbers_in, with_findings_of, write_audit
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.features import feeds_of
from orchestrator.pipeline.stages.mean import model_of, preprocessing_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.pipeline.summary import Summary
from orchestrator.randomness import Randomness
from orchestrator.rows import picked
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import Task
from orchestrator.tf import tf
from orchestrator.training.failures import explaining_device_errors
from orchestrator.workspace.journal import read_events
from orchestrator.workspace.metric_names import TUNED, WITHOUT_LEAKS
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import REVIEW, Review, read_review

_METRICS = "metrics.json"
_SAMPLES_SHOWN = 32
_CLEARLY_BETTER = 0.05


@STAGES.register("evaluate")
class EvaluateStage(Stage):
    doing = "Writing the report"
    inputs = ("convert", "mean", "audit", "train")
    format = 4
    by_content = True

    def settings(self, plan: Plan) -> list[Any]:
        scored = [plan.key("convert"), plan.data_keys.get("audit"), plan.stop_key, plan.name, plan.title]
        manner = [plan.tunes, _spares_heat_maps(plan)]
        tested = [plan.range_test.model_dump()] if plan.range_test else []
        groups = plan.scan.splits.get("val", plan.scan.splits["train"]).samples.groups  # They decide `SHARES`.
        grouped = [] if groups is None else [digest_of(groups).hex()]
        return [plan.key("train"), plan.labels.in_key(), scored, manner, plan.final.sha256, *tested, *grouped]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        from orchestrator.report.write import Report, write_report

        with (
            tf.device(open_devices(context.device).local[0]),
            datasets_of(plan) as datasets,
            audit_of(plan) as (audit, probe_accuracy),
        ):
            task, scored = _score(plan, datasets, folder, context.observer)
            if val := scored.get("val"):
                val = replace(val, without_leaks=_without_leaks(plan, task.for_report([val]), val, audit))
                scored["val"], audit = val, _with_suspects(plan, val, audit, probe_accuracy)
            write_audit(audit, folder)
            labels, trained = datasets["train"].labels, plan.final
            report = Report(
                plan.title if plan.title.startswith(plan.name) else f"{plan.title} · {plan.name}",
                task,
                scored,
                mark=plan.key(self.name)[:6],
                events=read_events(plan.train_folder, trained.result.iterations),
                findings=with_findings_of(plan, folder).findings,
                notes=plan.notes,
                exhibits=audit.exhibits(),
                network=plan.network,
                samples=_as_the_network_sees(plan, datasets["train"]),
                class_counts=None if labels is None else np.bincount(labels, minlength=len(plan.labels.names)).tolist(),
                settings=plan.settings(),
                monitor=plan.monitor,
                best_iteration=trained.result.best_iteration,
                final_iteration=trained.iteration,
                range_test=plan.range_test,
            )
            verdicts = write_report(folder, report)
        review = Review(verdicts=list(map(str, verdicts)), thresholds=task.labels.thresholds)
        (folder / REVIEW).write_text(review.model_dump_json(indent=1), encoding="utf-8")
        metrics = {
            f"{name}/{metric}": value for name, split in scored.items() for metric, value in _named(split).items()
        }
        (folder / _METRICS).write_text(json.dumps(metrics, indent=1), encoding="utf-8")

    def adopt(self, plan: Plan) -> Plan:
        return with_findings_of(plan, plan.folder(self.name))

    def summarise(self, plan: Plan, summary: Summary, observer: Observer) -> None:
        summary.metrics |= json.loads((plan.folder(self.name) / _METRICS).read_bytes())
        summary.verdicts = read_review(plan.folder(self.name)).verdicts


def _spares_heat_maps(plan: Plan) -> bool:
    """They would take about as long as the training."""
    return plan.is_trial and plan.keeping.part is not None


def _named(split: ScoredSplit) -> dict[str, float]:
    """A plain name keeps the meaning that it has in the curves."""
    tuned = {name + TUNED: split.metrics[name] for name in split.untuned}
    without = {name + WITHOUT_LEAKS: value for name, value in (split.without_leaks or (0, {}))[1].items()}
    return {**split.metrics, **split.untuned, **tuned, **without}


def _score(
    plan: Plan, datasets: dict[str, Dataset], folder: Path, observer: Observer
) -> tuple[Task, dict[str, ScoredSplit]]:
    """With the task as the model will have it.

    It also saves what a sweep compares runs by. That is of validation alone: a test set has no part in a choice.
    """
    solver, task, monitored = plan.pipeline.solver, plan.task, plan.monitor.partition("/")[2]
    batch_size, model = solver.test_batch_size or solver.batch_size, model_of(plan, final_weights(plan))
    feeds, weights, trained_on = (
        feeds_of(plan, datasets),
        model.weights,
        plan.final.result.iterations * solver.batch_size,
    )
    scored: dict[str, ScoredSplit] = {}
    for name in (name for name in ("val", "test") if name in datasets):
        network, split, preprocessing = feeds[name]
        labelled = name == "val" or plan.scan.labelled(name)
        with (
            explaining_device_errors(solver.batch_size, solver.iter_size),
            observer.progress(f"Scoring {name}", len(split)) as advance,
        ):
            scorer = Scorer(network, preprocessing)
            found = scorer.score(weights, task, split, batch_size, labelled=labelled, advance=advance)
            if name == "val" and monitored in found.metrics:
                parts = part_numbers(datasets[name].split, is_fold=plan.pipeline.data.fold is not None)
                shares = shares_of_rows(parts, found, task, monitored)
                shares = shares or scorer.shares(weights, task, split, batch_size, parts)
                (folder / SHARES).write_text(shares.model_dump_json(), encoding="utf-8")
        if name == "val":
            task, found = _tuned(plan, found)
        model = model.with_thresholds(task.labels.thresholds)
        scored[name] = explained(found, model, datasets[name], scorer, split, trained_on)
        if _spares_heat_maps(plan):
            scored[name] = replace(scored[name], heat=None)
    return task, scored


def _tuned(plan: Plan, val: ScoredSplit) -> tuple[Task, ScoredSplit]:
    if not plan.tunes or val.scores is None or val.truth is None:
        return plan.task, val
    task = plan.task.with_thresholds(plan.task.tuned(val.scores, val.truth))
    if not task.labels.thresholds:
        return task, val
    tuned = task.measure(val.scores, val.truth)
    return task, replace(val, metrics={**val.metrics, **tuned}, untuned={name: val.metrics[name] for name in tuned})


def _without_leaks(plan: Plan, task: Task, val: ScoredSplit, audit: DeepAudit) -> tuple[int, dict[str, float]] | None:
    leaked = audit.leaked(*(numbers_in(audit.pool, plan, name) for name in ("val", "train")))
    if val.scores is None or val.truth is None or not task.metrics or not 0 < leaked.sum() < len(leaked):
        return None
    rest, main = np.flatnonzero(~leaked), next(iter(task.metrics))
    return int(leaked.sum()), {main: task.measure(picked(val.scores, rest), picked(val.truth, rest))[main]}


def _with_suspects(plan: Plan, val: ScoredSplit, audit: DeepAudit, probe_accuracy: float) -> DeepAudit:
    """By the network's own predictions, where no probe has spoken, or only a much weaker one."""
    if val.scores is None or val.truth is None or not plan.task.has_one_class:
        return audit
    if val.metrics["accuracy"] < probe_accuracy + _CLEARLY_BETTER:
        return audit
    named = by_probabilities(val.scores, val.truth[:].ravel()).numbered(numbers_in(audit.pool, plan, "val"))
    return replace(audit, suspects=Suspects.joined([named, audit.suspects]))


def _as_the_network_sees(plan: Plan, split: Dataset) -> np.ndarray | None:
    preprocessing = preprocessing_of(plan, training=True)
    if not preprocessing.takes_images:
        return None
    seed = plan.pipeline.seed
    batch = split.take(sample_indices(len(split), seed, shuffle=True)(0, min(_SAMPLES_SHOWN, len(split))))
    return np.asarray(preprocessing.apply(tf.constant(batch["data"]), Randomness(seed, tf.constant(0, tf.int64))))
