"""What trials are called in MLflow's narrow column."""

from collections.abc import Sequence

from orchestrator.sweeps.trials import Candidate


def titles(trials: Sequence[Candidate]) -> list[str]:
    """Of a grid's trials."""
    return [each.name for each in trials]


def numbered_title(number: int, trial: Candidate) -> str:
    """Of a search's trial. The seeds and folds of one setting share its number."""
    return f"{number}: {trial.name}"
