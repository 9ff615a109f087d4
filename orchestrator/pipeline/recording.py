"""The run's record in the workspace, from which MLflow is kept up to date."""

import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from orchestrator import slurm
from orchestrator.config.yaml_writer import as_yaml
from orchestrator.inference.scoring import rising_metrics
from orchestrator.network.hub import SCHEME
from orchestrator.network.plugins.copies import keep_copy
from orchestrator.network.plugins.records import plugins_in
from orchestrator.options import as_list, each_text
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.cleaning import keys_in
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.mean import model_of
from orchestrator.pipeline.summary import Trial
from orchestrator.process import is_guest
from orchestrator.system import command_line
from orchestrator.training.options import AUTO
from orchestrator.workspace.files import content_key, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import API_COMMAND, RunRecord, all_runs, read_run
from orchestrator.workspace.snapshots import list_snapshots
from orchestrator.workspace.standings import VALIDATION_TAG

_AFTER_TRAINING = ("keep_snapshots", "final_weights")
"""The solver's keys that hold for a training that is already done."""
_MOST_ADVICE = 20
"""In lines."""
_LIBRARIES = ("orchestrator", "tensorflow", "numpy", "opencv-python-headless", "mlflow")


def run_key(plan: Plan, trial: Trial | None) -> str:
    """Of a command's first run."""
    return content_key(plan.run_identity, trial and [trial.sweep, trial.name])


def place_run(plan: Plan, trial: Trial | None, attempt: str | None = None) -> tuple[Plan, str]:
    """The plan with its train folder, and the key of its run: the latest that this command made, else a new one.

    An `attempt` trains again, beside all that is there. Trials that are given the same one share their folders.
    """
    first, runs = run_key(plan, trial), all_runs(plan.workspace)
    made = [run for run in runs if first in (run.key, run.repeats)]
    # A range test that is done again, as on another machine, may choose another rate. That is another run.
    own = [run for run in made if not plan.range_test or run.lineage == plan.lineage]
    fresh = content_key(first, plan.lineage) if made else first
    same_length = [run for run in runs if run.max_iter == plan.schedule.max_iter or not plan.schedule.spans_run]
    sharing = own or [run for run in same_length if run.lineage == plan.lineage]
    if attempt is None:
        training, key = sharing[-1].stages["train"] if sharing else None, own[-1].key if own else fresh
    else:
        training = content_key(plan.train_key, attempt) if sharing or plan.train_folder.exists() else None
        key = content_key(first, attempt) if own else fresh
    plan = replace(plan, other_training=training, is_trial=trial is not None)
    if earlier := next((run for run in own if run.key == key), None):
        return replace(plan, title=earlier.name, may_tune=earlier.tunes or "export" not in earlier.stages), key
    title = trial.title or trial.name if trial else plan.run_name or _name_from_overrides(plan)
    return replace(plan, title=title, may_tune=True), key


def was_begun_before_requeue(plan: Plan, trial: Trial | None) -> bool:
    """Whether an earlier start of this Slurm job made the run."""
    record = read_run(plan.workspace, place_run(plan, trial)[1]) if slurm.restarts() else None
    return record is not None and record.tags.get(slurm.JOB_TAG) == slurm.own_id()


def used_by(plan: Plan) -> set[str]:
    """The names of the other runs' folders that hold its inputs."""
    roots = (plan.pipeline.data.root_of(split) for split in plan.manifest.sources)
    return keys_in([*plan.inputs(images=False), *filter(None, roots)]) | {*plan.start.run_keys.values()}


def open_record(plan: Plan, key: str, trial: Trial | None, observer: Observer, *, trains: bool) -> RunRecord:
    """The record with this key, else a new one. The caller holds its lock."""
    settings, first = plan.settings(), run_key(plan, trial)
    earlier = read_run(plan.workspace, key)
    if earlier:
        record = earlier.model_copy(deep=True)
    else:
        record = RunRecord(
            key=key,
            pipeline=plan.name,
            experiment=plan.experiment,
            name=plan.title,
            tags=provenance(plan),
            monitor=plan.monitor,
            maximise=plan.maximise,
            settings=settings,
            max_iter=plan.schedule.max_iter,
            lineage=plan.lineage,
            sweep=trial.sweep if trial else None,
            trial=trial.name if trial else None,
            repeats=None if key == first else first,
            continued_from=_continued_from(plan, observer) if key == first else None,
        )
    if trains:  # Perhaps with another `display` than it began with.
        record.settings = settings
    record.settings["solver"] |= {name: value for name, value in settings["solver"].items() if name in _AFTER_TRAINING}
    record.settings["tracking"] = each_text(record.settings["tracking"], hide_passwords)  # Release 1.0 kept tokens.
    record.tags |= settings["tracking"]["tags"] | ({VALIDATION_TAG: plan.validation} if plan.validation else {})
    record.tags |= {"base_lr": AUTO} if plan.range_test else {}
    record.stages |= plan.stage_keys
    record.started_from, record.uses = plan.start.run_keys, sorted({*record.uses, *used_by(plan)})
    record.rising, record.tunes = rising_metrics(plan.network, plan.task), plan.tunes
    for plugin in plugins_in(plan.network.source.layers.values()):
        keep_copy(plugin, record.folder(plan.workspace))
    if trains or record != earlier:
        _save(record, plan, with_model=trains or not earlier)
    return record


def _save(record: RunRecord, plan: Plan, with_model: bool) -> None:
    folder, network = record.folder(plan.workspace), record.settings["network"]
    # A pipeline's name will mean another run one day, and an address other weights.
    if named := network.get("weights"):
        meant = record.started_from | {written: revision.address for written, revision in plan.start.revisions.items()}
        pinned = [each if Path(each).is_absolute() else meant.get(each, each) for each in as_list(named)]
        network = network | {"weights": pinned if isinstance(named, list) else pinned[0]}
    write_text(folder / "pipeline.yaml", as_yaml(record.settings | {"network": network}))
    if with_model:
        model_of(plan, {}).save(folder, with_weights=False)
    record.save(plan.workspace)


def _name_from_overrides(plan: Plan) -> str:
    """Such as `mytask base_lr=0.1`, so that runs can be told apart in a list."""
    settings = plan.settings()
    settings["solver"]["base_lr"] = plan.pipeline.solver.base_lr
    keys = sorted(key for key in plan.document.overridden if len(key) == 2 and key[0] not in ("data", "tracking"))
    values = ((key, settings.get(str(section), {}).get(key)) for section, key in keys)
    said = [f"{key}={value}" for key, value in values if isinstance(value, int | float | str) and "/" not in str(value)]
    return " ".join([plan.name, *plan.document.chosen, *said])[:120]


def _continued_from(plan: Plan, observer: Observer) -> str | None:
    max_iter = plan.schedule.max_iter
    shorter = [
        run
        for run in all_runs(plan.workspace)
        if run.lineage == plan.lineage and run.max_iter < max_iter and run.iterations is not None
    ]
    if not shorter:
        return None
    longest = max(shorter, key=lambda run: (run.stages["train"] == plan.train_folder.name, run.iterations))
    if plan.schedule.spans_run:
        observer.note(
            f"lr_policy {plan.pipeline.solver.lr_policy} spreads the rate over max_iter, so this run starts over "
            f"instead of going on from the earlier one of {longest.max_iter:,} iterations."
        )
        return None
    goes_on = longest.stages["train"] == plan.train_folder.name and list_snapshots(plan.train_folder)
    return longest.key if goes_on else None


@contextmanager
def at_work(record: RunRecord, workspace: Workspace, *, trains: bool) -> Iterator[None]:
    """Marks the record as running, and then with how the block ended. A new report does not move its end."""
    record.status, record.reason, record.ended = "running", None, None if trains else record.ended
    record.advice = []
    record.save(workspace)
    try:
        yield
        record.status = "finished" if record.status == "running" else record.status
    except KeyboardInterrupt:
        record.status, record.reason = "killed", "interrupted"
        raise
    except Exception as error:
        reason, *advice = map(str.strip, str(error).splitlines() or [""])
        record.status, record.reason, record.advice = "failed", reason or type(error).__name__, advice[:_MOST_ADVICE]
        raise
    finally:
        record.ended = record.ended or time.time()
        record.save(workspace)


def provenance(plan: Plan) -> dict[str, str]:
    """What tells a run apart from others, and lets it be made again."""
    tags = {"command": hide_passwords(_command()), "version.python": platform.python_version()}
    tags |= {f"version.{name}": version(name) for name in _LIBRARIES}
    tags |= {f"data.fingerprint.{split}": value for split, value in plan.scan.fingerprints.items()}
    tags |= {f"data.samples.{split}": str(count) for split, count in plan.counts.items()}
    if plugins := plugins_in(plan.network.source.layers.values()):
        tags["plugins"] = ", ".join(f"{plugin.name} {plugin.sha256[:12]}" for plugin in plugins)
    if revisions := plan.start.revisions.values():
        tags["weights.source"] = ", ".join(f"{SCHEME}{each.repo}" for each in revisions)
        tags["weights.revision"] = ", ".join(each.commit for each in revisions)
    if job := slurm.own_id():
        tags[slurm.JOB_TAG] = job
    beside = plan.document.path and _git_commit(plan.document.path.parent)
    if commit := beside or _git_commit(Path.cwd()):
        tags["mlflow.source.git.commit"] = commit
    return tags


def _command() -> str:
    """As it was typed. A calling program's arguments are its own."""
    if is_guest():
        return API_COMMAND
    program, *arguments = sys.orig_argv[1:] or sys.orig_argv
    return command_line(Path(program).name.removesuffix(".exe"), *arguments).encode(errors="backslashreplace").decode()


def _git_commit(folder: Path) -> str | None:
    if not shutil.which("git"):
        return None
    found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=False)
    return found.stdout.strip() if found.returncode == 0 else None
