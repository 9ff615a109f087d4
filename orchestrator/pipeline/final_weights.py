"""Whether a plan's training is done, and which of its weights are the run's."""

from orchestrator.errors import InputError
from orchestrator.inference.model import Model
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.stage import result_stages
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.files import read_stored
from orchestrator.workspace.records import FinalWeights, TrainingResult, result_path
from orchestrator.workspace.snapshots import Arrays, read_snapshot, snapshot_path, weights_sha256


def snapshot_weights(plan: Plan, iteration: int) -> Arrays:
    return read_snapshot(snapshot_path(plan.train_folder, iteration)).weights


def read_final_weights(plan: Plan) -> FinalWeights | None:
    """None until training has reached this run's end."""
    if not (result := read_stored(result_path(plan.train_folder, plan.stop_key), TrainingResult)):
        return None
    best = result.best_iteration
    if not plan.pipeline.solver.ends_with_best or best is None or best == result.iterations:
        return FinalWeights(result, result.iterations, result.weights_sha256)
    return FinalWeights(result, best, result.best_sha256 or weights_sha256(snapshot_weights(plan, best)))


def finished(plan: Plan, *, needs_weights: bool = False) -> FinalWeights | None:
    """The training, if the later stages can be had from it without more."""
    try:
        plan = plan.with_final_weights(read_final_weights(plan))
        if plan.trained and (needs_weights or not all(stage.is_sound(plan) for stage in result_stages())):
            final_weights(plan)
    except (InputError, FileNotFoundError):
        return None
    return plan.trained


def exported(plan: Plan) -> Model | None:
    """None unless the export stage holds just the final weights."""
    folder = plan.folder("export")
    try:
        return Model.load(folder, sha256=plan.final.sha256) if is_whole(folder) else None
    except InputError:
        return None


def final_weights(plan: Plan) -> Arrays:
    """The snapshot and the export each stand in for the other."""
    try:
        return snapshot_weights(plan, plan.final.iteration)
    except (InputError, FileNotFoundError):
        if model := exported(plan):
            return dict(model.weights)
        raise
