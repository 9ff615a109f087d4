"""Whether a plan's training is done, and which of its weights are the run's."""

from dataclasses import dataclass

from orchestrator.errors import InputError
from orchestrator.model.folder import Model
from orchestrator.pipeline.plan import Plan
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.endings import Ending, ending_path
from orchestrator.workspace.files import read_stored
from orchestrator.workspace.layout import Stage
from orchestrator.workspace.snapshots import Arrays, read_snapshot, snapshot_path, weights_sha256

RESULTS: tuple[Stage, ...] = ("evaluate", "export")
_MANNER = ("display", "snapshot", "test_interval", "test_initialization", "average_loss", "xla", "deterministic")


@dataclass(frozen=True)
class Trained:
    ending: Ending
    iteration: int
    """Of the final weights: the last or the best."""
    sha256: str


def manner_of(plan: Plan) -> dict[str, bool | int | str | None]:
    """The solver's settings that matter only while it trains, and so are in no key."""
    solver = plan.settings()["solver"]
    return {name: solver.get(name) for name in _MANNER}


def snapshot_weights(plan: Plan, iteration: int) -> Arrays:
    return read_snapshot(snapshot_path(plan.train_folder, iteration)).weights


def chosen(plan: Plan, ending: Ending) -> Trained:
    best = ending.best_iteration
    if not plan.pipeline.solver.ends_with_best or best is None or best == ending.iterations:
        return Trained(ending, ending.iterations, ending.weights_sha256)
    return Trained(ending, best, ending.best_sha256 or weights_sha256(snapshot_weights(plan, best)))


def finished(plan: Plan, *, needs_weights: bool = False) -> Trained | None:
    """The training, if the later stages can be had from it without more."""
    if not (ending := read_stored(ending_path(plan.train_folder, plan.ending_key), Ending)):
        return None
    try:
        trained = chosen(plan, ending)
        if needs_weights or not (is_whole(plan.result_folder("evaluate", trained.sha256)) and exported(plan, trained)):
            final_weights(plan, trained)
    except (InputError, FileNotFoundError):
        return None
    return trained


def exported(plan: Plan, trained: Trained) -> Model | None:
    """None unless the export stage holds just these weights."""
    folder = plan.result_folder("export", trained.sha256)
    try:
        return Model.load(folder, sha256=trained.sha256) if is_whole(folder) else None
    except InputError:
        return None


def final_weights(plan: Plan, trained: Trained) -> Arrays:
    """The snapshot and the export each stand in for the other."""
    try:
        return snapshot_weights(plan, trained.iteration)
    except (InputError, FileNotFoundError):
        if model := exported(plan, trained):
            return dict(model.weights)
        raise
