"""Whether a plan's training is done, and which of its weights are the run's."""

from orchestrator.errors import InputError
from orchestrator.model.folder import Model
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.stage import result_stages
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.endings import Ending, Trained, ending_path
from orchestrator.workspace.files import read_stored
from orchestrator.workspace.snapshots import Arrays, read_snapshot, snapshot_path, weights_sha256


def snapshot_weights(plan: Plan, iteration: int) -> Arrays:
    return read_snapshot(snapshot_path(plan.train_folder, iteration)).weights


def read_result(plan: Plan) -> Trained | None:
    """None until training has reached this run's end."""
    if not (ending := read_stored(ending_path(plan.train_folder, plan.ending_key), Ending)):
        return None
    best = ending.best_iteration
    if not plan.pipeline.solver.ends_with_best or best is None or best == ending.iterations:
        return Trained(ending, ending.iterations, ending.weights_sha256)
    return Trained(ending, best, ending.best_sha256 or weights_sha256(snapshot_weights(plan, best)))


def finished(plan: Plan, *, needs_weights: bool = False) -> Trained | None:
    """The training, if the later stages can be had from it without more."""
    try:
        plan = plan.with_result(read_result(plan))
        if plan.trained and (needs_weights or not all(stage.is_sound(plan) for stage in result_stages())):
            final_weights(plan)
    except (InputError, FileNotFoundError):
        return None
    return plan.trained


def exported(plan: Plan) -> Model | None:
    """None unless the export stage holds just the final weights."""
    folder = plan.folder("export")
    try:
        return Model.load(folder, sha256=plan.result.sha256) if is_whole(folder) else None
    except InputError:
        return None


def final_weights(plan: Plan) -> Arrays:
    """The snapshot and the export each stand in for the other."""
    try:
        return snapshot_weights(plan, plan.result.iteration)
    except (InputError, FileNotFoundError):
        if model := exported(plan):
            return dict(model.weights)
        raise
