"""What follows from one setting's folds: their out-of-fold predictions, and the run that trains on all the data."""

import bisect
import csv
import io
import statistics
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.overrides import Override
from orchestrator.data.manifest import UNUSED_VAL
from orchestrator.data.options import fold_numbers
from orchestrator.formats.text import CsvWriter
from orchestrator.sweeps.trials import Result
from orchestrator.training.options import SolverOptions
from orchestrator.training.schedule import Schedule
from orchestrator.workspace.files import replacing
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.outputs import PREDICTIONS
from orchestrator.workspace.records import RunRecord, read_run
from orchestrator.workspace.standings import FOLD

_NEED_VALIDATION = ("monitor", "early_stop", "final_weights")


def write_predictions(folder: Path, results: Sequence[Result]) -> None:
    """Each sample of train, as the fold that validated on it predicted it. A file that is right stays untouched."""
    path, sources = folder / PREDICTIONS, _predictions_by_fold(results)
    if not sources:
        path.unlink(missing_ok=True)
        return
    writer = CsvWriter(text := io.StringIO())
    for number, source in sources.items():
        # A name that is not valid UTF-8 keeps its bytes.
        with source.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            titles = next(rows := csv.reader(file))
            if number == 1:
                writer.writerow([*titles, "fold"])
            writer.writerows([*row, number] for row in rows if row[0] == "val")
    content = text.getvalue().encode(errors="surrogateescape")
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as partial:
            partial.write_bytes(content)


def _predictions_by_fold(results: Sequence[Result]) -> dict[int, Path]:
    """Of the first seed and split seed. Empty unless every one of those folds was scored."""
    cuts: dict[tuple[object, ...], dict[int, Path | None]] = {}
    for candidate, summary in results:
        if fold := next((each.value for each in candidate.varied if each.key == FOLD), None):
            (number, count), stage = fold_numbers(fold), summary.stages.get("evaluate")
            others = (str(each) for each in candidate.varied if each.key != FOLD)
            folds = cuts.setdefault((count, *others), dict.fromkeys(range(1, count + 1)))
            folds[number] = Path(stage.path, PREDICTIONS) if stage and stage.path else None
    first = next(iter(cuts.values()), {})
    found = {number: path for number, path in first.items() if path and path.is_file()}
    return found if len(found) == len(first) else {}


def on_all_data(workspace: Workspace, results: Sequence[Result]) -> list[Override]:
    """What to give in place of `folds`, to train the setting of these results on all of `data.train`."""
    trained = [(candidate, summary) for candidate, summary in results if summary.is_trained]
    records = (read_run(workspace, each.run_key) for _, each in trained if each.run_key)
    if not (runs := [run for run in records if run]):
        return []
    candidate, summary = trained[0]
    val = runs[0].settings["data"]["val"]
    has_val_rows = val != 0 and any(finding.kind == UNUSED_VAL for finding in summary.findings)
    if has_val_rows or not isinstance(val, int | float):  # These take nothing from train, so they can still validate.
        return []
    written = candidate.document.content.get("solver", {})
    needless = [Override(f"solver.{key}", None) for key in _NEED_VALIDATION if key in written]
    return [Override("data.val", 0), *needless, *_usual_length(runs, summary.samples["train"])]


def _usual_length(runs: Sequence[RunRecord], samples: int) -> list[Override]:
    """Where validation picked the folds' weights, a run without it goes as far as their median."""
    ends = [(run.iterations if run.final_iteration is None else run.final_iteration, run.max_iter) for run in runs]
    shares = [max(1, end) / most for end, most in ends if end is not None]
    if not shares or (share := statistics.median(shares)) == 1:
        return []
    most, solver = runs[0].max_iter, SolverOptions(**runs[0].settings["solver"] | {"base_lr": 1, "solverstate": None})
    length = _going_as_far(solver, samples, most, max(1, round(share * most)))
    if solver.epochs:
        return [Override("solver.epochs", float(f"{solver.epochs * length / most:.3g}"))]
    return [Override("solver.max_iter", length)]


def _going_as_far(solver: SolverOptions, samples: int, most: int, end: int) -> int:
    """A rate that falls over the run falls sooner in a shorter one, which needs more iterations for the same sum."""

    def travelled(length: int, iterations: int) -> float:
        schedule = Schedule.of(solver.model_copy(update={"max_iter": length, "epochs": None}), samples)
        return iterations * statistics.fmean(map(schedule.learning_rate, range(0, iterations, 1 + iterations // 1000)))

    return end + bisect.bisect_left(range(end, most), travelled(most, end), key=lambda each: travelled(each, each))
