"""A run in words: what will be trained on what, what looks doubtful, its figures, and what to type next."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from orchestrator.data.cells import whole_in
from orchestrator.errors import Finding, counted, listing, rounded
from orchestrator.options import shown
from orchestrator.pipeline.estimates import memory_bytes, value_count
from orchestrator.pipeline.input_scale import input_notes
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.summary import Summary
from orchestrator.resources import memory_limit
from orchestrator.system import command_line
from orchestrator.tracking.store import Store
from orchestrator.training.depths import fine_tuning_doubts, fine_tuning_notes
from orchestrator.training.options import idle_keys
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.metric_names import main_figures
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.outputs import REPORT

_NAMES_SHOWN = 10
_FILES_SHOWN = 3
_MEMORY_SHARE = 0.8
"""TensorFlow and the system need the rest."""
_SOLVER_DETAILS = {"momentum2", "delta", "display", "snapshot", "test_interval", "test_batch_size", "precision"}
"""Left to the dry run, like the values below."""
_USUAL_SOLVER = {
    "iter_size": 1,
    "regularization_type": "L2",
    "warmup": 0,
    "shuffle": True,
    "balance": False,
    "rand_skip": 0,
    "test_initialization": False,
    "head_first": 0,
    "layer_decay": 1,
    "ema": 0,
    "final_weights": "last",
}


def _pairs(settings: Mapping[str, Any]) -> str:
    shown = {key: f"{value:g}" if isinstance(value, float) else str(value) for key, value in settings.items()}
    return ", ".join(f"{key} {value.lower() if value in ('True', 'False') else value}" for key, value in shown.items())


def _in_short(layers: list[str]) -> str:
    return f"{len(layers):,} layers, {layers[0]} to {layers[-1]}" if layers[_NAMES_SHOWN:] else ", ".join(layers)


def describe(plan: Plan, observer: Observer, *, in_full: bool) -> None:
    labels, schedule, settings = plan.labels, plan.schedule, plan.settings()
    samples = ", ".join(f"{count:,} {split}" for split, count in plan.counts.items())
    field = plan.manifest.fields["data"]
    outputs = f"; {plan.task.described()}" if labels.names else ""
    observer.note(f"Data: {samples} samples of {shown(field.shape)} {field.dtype}{outputs}")
    if fold := plan.pipeline.data.fold:
        observer.note(
            f"Folds take the place of data.val, which is not used: fold {fold} validates on its part of data.train, "
            "and trains on the rest."
        )
    transform = {key: value for key, value in settings["transform"].items() if value}
    is_given = settings["mean"].keys() & {"file", "values"}
    mean = {key: value for key, value in settings["mean"].items() if key != "kind" or not is_given}
    mean = {key: value for key, value in mean.items() if in_full or value}
    if in_full or (mean, transform) != ({"kind": "none"}, {"scale": 1}):
        observer.note(f"Mean: {_pairs(mean)}. Transform: {_pairs(transform)}")

    rows = plan.network.summary()
    if in_full:
        cells = [[name, kind, shown(shape), f"{count:,}" if count else ""] for name, kind, shape, count in rows]
        observer.table("Layers", ["layer", "type", "output", "parameters"], cells)
    parameters = plan.network.parameters.values()
    total, trained = value_count(p.shape for p in parameters), value_count(p.shape for p in parameters if p.trained)
    of_them = f", {trained:,} trained" if trained < total else ""
    observer.note(f"Network: {counted(len(rows), 'layer')}, {total:,} parameters{of_them}")
    if pretrained := plan.start.pretrained:
        for revision in plan.start.revisions.values():
            observer.note(f"Weights: {revision.repo} from the Hugging Face Hub, at revision {revision.commit}")
        # A fresh layer may be one whose name was mistyped, so those are always named.
        fresh = listing(pretrained.fresh, _NAMES_SHOWN) or "none"
        observer.note(f"Weights: loaded {_in_short(pretrained.loaded)}; fresh: {fresh}")
        for note in [*pretrained.class_notes(), *input_notes(pretrained, plan.manifest.kinds["data"], plan.pipeline)]:
            observer.note(note)
        if pretrained.unused:
            observer.note(f"Weights: not used, since no layer has their name: {listing(pretrained.unused)}")
    elif plan.pipeline.network.weights:
        observer.note(f"Weights: {plan.pipeline.network.weights} is yet to be downloaded")

    if plan.keeping.note:
        observer.note(plan.keeping.note)

    hidden = {*idle_keys(plan.pipeline.solver), "max_iter", "epochs"}
    if not in_full:
        hidden |= _SOLVER_DETAILS | {
            key for key, usual in _USUAL_SOLVER.items() if settings["solver"].get(key) == usual
        }
    solver = {key: value for key, value in settings["solver"].items() if key not in hidden}
    epochs = schedule.max_iter / schedule.iterations_per_epoch
    observer.note(f"Solver: {counted(schedule.max_iter, 'iteration')} ({epochs:,.1f} epochs); {_pairs(solver)}")
    if in_full:
        observer.note(f"Memory: about {decimal(needed := memory_bytes(plan))}, beside TensorFlow's own")
        if needed > _MEMORY_SHARE * (limit := memory_limit()):
            observer.warn(f"This machine has {decimal(limit)} of memory. A smaller `solver.batch_size` needs less.")
    for note in (*fine_tuning_notes(plan.network, plan.depths, schedule), *plan.network.notes):
        observer.note(note)


def tell_findings(findings: Iterable[Finding], plan: Plan, observer: Observer, *, in_full: bool) -> None:
    """Every set of class folders is sorted and has its names numbered, so only the dry run says that."""
    are_names = not any(whole_in(label) is not None for label in plan.labels.labels)
    usual = {"sorted", *["renumbered"] * are_names} & plan.notes
    for finding in (each for each in findings if in_full or each.kind not in usual):
        more = ", ..." if max(finding.count, len(finding.files)) > _FILES_SHOWN else ""
        files = f" ({', '.join(finding.files[:_FILES_SHOWN])}{more})" if finding.unnamed_files else ""
        tell = observer.note_once if finding.kind in plan.notes else observer.warn
        tell(f"{finding.kind}: {finding.message}{files}")


def doubts(plan: Plan) -> Iterator[str]:
    """About the settings, as the findings are about the data."""
    pipeline, document = plan.pipeline, plan.document
    yield from document.warnings
    if not pipeline.solver.shuffle and any(finding.kind == "sorted" for finding in plan.findings):
        yield (
            "The data is sorted by class and solver.shuffle is false, so each batch holds one class and the "
            "network will not learn. Set solver.shuffle=true."
        )
    if plan.task.amounts and pipeline.transform.moves_pixels and "label" not in plan.pictures:
        yield f"Under `{plan.labels.task}`, crops and flips move the pixels, but the targets do not move with them."
    if plan.task.per_pixel and pipeline.convert.fit == "crop":
        yield "Under `convert.fit: crop` a long image's ends are not seen, yet all its mask is scored. Try `pad`."
    yield from fine_tuning_doubts(plan.depths, plan.schedule, pretrained=plan.start.identity is not None)
    written, choices = document.content.get("solver", {}), [("solver", "type"), ("solver", "lr_policy")]
    for key in sorted(idle_keys(pipeline.solver) & written.keys()):
        # A key was not idle where it was written, if an override or a later file made the choice.
        is_left = any(each in document.overridden or document.is_below(("solver", key), each) for each in choices)
        if written[key] and not is_left:
            yield f"solver.{key} has no effect under {pipeline.solver.type} with lr_policy {pipeline.solver.lr_policy}."


def tell_result(summary: Summary, observer: Observer) -> None:
    figures = ", ".join(f"{name} {rounded(value)}" for name, value in main_figures(summary.metrics).items())
    reason = f" ({summary.reason})" if summary.reason else ""
    after = f"After {summary.iterations:,} iteration{'s' * (summary.iterations != 1)}{reason}"
    if summary.final_iteration != summary.iterations:
        after += f", with the best weights, of iteration {summary.final_iteration:,}"
    observer.note(f"{after}: {figures}")
    is_best = summary.final_iteration == summary.best_iteration
    if not is_best and summary.best_value not in (None, summary.metrics.get(summary.monitor or "")):
        best = f"{summary.monitor} {rounded(summary.best_value or 0)} at iteration {summary.best_iteration:,}"
        observer.note(f"Best: {best}; `--snapshot best` uses those weights")


def tell_next_steps(summary: Summary, store: Store, observer: Observer, plugins: Iterable[PathLike[str]] = ()) -> None:
    for verdict in summary.verdicts:
        observer.note(verdict)
    if "evaluate" in summary.stages:
        observer.note(f"Report: {Path(str(summary.stages['evaluate'].path), REPORT)}")
    if summary.run_id:
        tell_where(f"run {summary.run_id}", store, observer)
    if "export" in summary.stages:
        tell_how_to_predict(summary, store, observer, plugins)


def tell_where(run: str, store: Store, observer: Observer) -> None:
    where = f"open it with: orchestrator ui{_flag(store)}" if store.is_local else f"it is at {store.shown}"
    observer.note(f"MLflow: {run}; {where}")


def tell_how_to_predict(
    summary: Summary, store: Store, observer: Observer, plugins: Iterable[PathLike[str]] = ()
) -> None:
    flags = _flag(store) + "".join(f" --plugins {command_line(fspath(each))}" for each in plugins)
    observer.note(f"Predict: orchestrator predict {summary.run_id or summary.run_key!s:.8} INPUT{flags}")


def _flag(store: Store) -> str:
    workspace = store.workspace
    return "" if workspace == Workspace.at("workspace") else f" --workspace {command_line(workspace.root)}"
