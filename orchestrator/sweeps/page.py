"""A sweep's results, as the data that `report/` makes its page from."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from orchestrator.config.overrides import Override
from orchestrator.passwords import hide_passwords
from orchestrator.report.curves import curves_of
from orchestrator.report.sweep_data import Outcome, Progress, SettingView, SweepReport, SweptKey, TrialView
from orchestrator.sweeps.interval import Interval
from orchestrator.sweeps.names import in_order, is_number, short_keys, short_values
from orchestrator.sweeps.ranking import Ranking, Setting, Tried
from orchestrator.sweeps.trials import Axis, interval_of
from orchestrator.tracking import contents
from orchestrator.workspace.files import write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.outputs import REPORT
from orchestrator.workspace.records import SweepRecord, read_run
from orchestrator.workspace.standings import REPEATS


def page_path(workspace: Workspace, record: SweepRecord) -> Path:
    return record.results(workspace) / REPORT


def linked_runs(ranking: Ranking) -> list[dict[str, str]]:
    """For `SweepRecord.runs`."""
    return [
        {
            summary.run_key: _name([each for each in varied if each.key in REPEATS])
            for varied, summary in _trials(setting)
            if summary.run_key
        }
        for setting in ranking.settings
    ]


def write_page(workspace: Workspace, record: SweepRecord, ranking: Ranking, axes: Sequence[Axis]) -> None:
    from orchestrator.report.sweep import sweep_page  # It loads matplotlib.

    tried = [varied for setting in ranking.settings for varied, _ in _trials(setting)]
    titles = short_keys(each.key for each in tried[0])
    intervals = {axis[0].key: interval_of(axis) for axis in axes}
    keys = [_swept_key(own, titles[own[0].key], intervals.get(own[0].key)) for own in zip(*tried, strict=True)]
    settings = [
        SettingView(
            _name(setting.varied) or record.pipeline,
            [_trial_view(workspace, record, each) for each in _trials(setting)],
            is_best=setting is ranking.best,
        )
        for setting in ranking.settings
    ]
    report = SweepReport(
        title=hide_passwords(record.name),
        monitor=record.monitor,
        maximise=record.maximise,
        overrides=record.overrides,
        remarks=record.remarks,
        commands=record.commands,
        ranked_by=ranking.title,
        settings=settings,
        rows=ranking.rows(),
        repeat_rows=ranking.repeat_rows(),
        keys=[each for each in keys if each.key not in REPEATS],
        repeats=[each for each in keys if each.key in REPEATS],
    )
    write_text(page_path(workspace, record), sweep_page(report))


def _trials(setting: Setting) -> list[Tried]:
    """In the order of their seeds and folds."""

    def order(trial: Tried) -> list[tuple[bool, float, str]]:
        return [in_order(each) for each in trial[0]]

    return sorted([*setting.scored, *setting.unscored], key=order)


def _name(varied: Sequence[Override]) -> str:
    keys = short_keys(each.key for each in varied)
    return " ".join(f"{keys[each.key]}={each.value_text}" for each in varied)


def _swept_key(axis: Sequence[Override], title: str, interval: Interval | None) -> SweptKey:
    key, short = axis[0].key, short_values(axis)
    values = {each.value_text: each for each in sorted(axis, key=in_order)}
    return SweptKey(
        key,
        title,
        labels={text: short[text] for text in values},
        numbers={text: each.value for text, each in values.items() if is_number(each)},
        searched=(interval.low, interval.high, interval.log) if interval else None,
    )


def _trial_view(workspace: Workspace, record: SweepRecord, trial: Tried) -> TrialView:
    varied, summary = trial
    outcome: Outcome = "pruned" if summary.status == "pruned" else "finished"
    if summary.status == "failed":
        outcome = "diverged" if summary.diverged else "failed"
    return TrialView(
        name=_name(varied) or summary.pipeline,
        values={each.key: each.value_text for each in varied},
        outcome=outcome,
        score=None if summary.status == "failed" else summary.metrics.get(record.monitor),
        iterations=summary.iterations or 0,
        reason=summary.reason and hide_passwords(summary.reason),
        progress=partial(_progress, workspace, summary.run_key),
    )


def _progress(workspace: Workspace, run_key: str | None) -> Progress | None:
    """Not from `Summary.events`, which would keep every trial's journal in memory."""
    run = read_run(workspace, run_key) if run_key else None
    if run is None or not (curves := curves_of(contents.events(workspace, run))):
        return None
    solver = run.settings["solver"]
    return Progress(curves, int(run.tags["data.samples.train"]) / (solver["batch_size"] * solver["iter_size"]))
