"""What a reader of a ranking must know, in sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping

from orchestrator.errors import counted, listing, rounded
from orchestrator.sweeps.edges import Edge
from orchestrator.sweeps.ranking import Ranking, Setting
from orchestrator.sweeps.trials import interval_of
from orchestrator.workspace.standings import FOLD

_NAMED = 3


def of_search(ranking: Ranking) -> str:
    def end(setting: Setting) -> str:
        if "failed" not in setting.status:
            return "pruned" if setting.status == "pruned" else "finished"
        return "diverged" if all(summary.diverged for _, summary in setting.unscored) else "failed"

    ends = Counter(map(end, ranking.settings))
    counts = (f"{ends[name]:,} {name}" for name in ("finished", "pruned", "diverged", "failed") if ends[name])
    return f"Of {counted(len(ranking.settings), 'trial')}: {', '.join(counts)}."


def of_best(ranking: Ranking, best: Setting) -> Iterator[str]:
    done, lacking = len(best.scored), len(best.unscored)
    if ranking.over_splits:
        spread = f" ± {deviation:.2g}" if (deviation := best.deviation(ranking.monitor)) is not None else ""
        first = " ".join(str(each) for each in best.scored[0][0] if each.key in ranking.repeats)
        part = "fold" if FOLD in ranking.repeats else "split"
        yield (
            f"{best.name or best.shown.pipeline} has {ranking.monitor} "
            f"{rounded(best.mean(ranking.monitor) or 0)}{spread}, "
            f"the mean and standard deviation over {done} {ranking.noun}. The name `{best.shown.pipeline}` stands for "
            f"its first {part}, {first}."
        )
        if ranking.monitor.startswith("val/") and (unpicked := best.mean_unpicked(ranking.monitor)) is not None:
            yield (
                f"Each {part} kept the weights that did best on its own samples, which can flatter that mean. With "
                f"each stopped where the others did best, it is {rounded(unpicked)}: a fairer guide to new data."
            )
    if lacking:
        yield f"The best mean lacks {lacking} of {done + lacking} {ranking.noun}, which failed, so it may flatter."
    if rivals := [each for each in ranking.settings[1:] if each.rank and len(each.scored) == done]:
        yield _of_lead(ranking, best, rivals)


def _of_lead(ranking: Ranking, best: Setting, rivals: list[Setting]) -> str:
    if not ranking.monitor.startswith("val/"):
        return f"With no validation set, {ranking.monitor} shows only how well each trial fits its training samples."
    if not best.verdict:
        return f"The winner's lead is not tested against chance: {_why_untested([best, *rivals])}."
    equals = [each for each in rivals if each.verdict == "as good"]
    nearest = (equals or rivals)[0]
    lead = ranking.merit(nearest)[0] - ranking.merit(best)[0]
    basis = counted(best.shown.samples.get("val", 0), "validation sample")
    if ranking.repeats:
        basis = f"the validation samples of {len(best.scored)} {ranking.noun}"
    if not equals:
        return f"The winner's lead of {lead:.2g} over {nearest.name} is clear, by a paired comparison on {basis}."
    names = listing((each.name for each in equals), _NAMED)
    found = f"The winner's lead of {lead:.2g} is" if lead else "The winner leads only by a tie-break, which is"
    return f"{found} within the noise of {basis}. As good, by a paired comparison: {names}."


def _why_untested(settings: list[Setting]) -> str:
    summaries = [summary for setting in settings for _, summary in setting.scored]
    if not all("evaluate" in summary.stages for summary in summaries):
        return "that takes the evaluate stage, so give the command without `until`"
    if len({summary.monitor for summary in summaries}) > 1:
        return "the trials monitor different metrics"
    return "the trials' predictions do not pair up, as when `data.columns.group` differs"


def of_unranked(ranking: Ranking, meant: Mapping[str, str]) -> Iterator[str]:
    """`meant` has the trial that each pipeline's name stands for."""
    scored = [setting for setting in ranking.settings if setting.scored]
    if all(setting.unscored for setting in scored):
        yield (
            f"These settings are not ranked: each has failed in other {ranking.noun}, so their means are of "
            "different validation samples. Mend the failures, and give the command again."
        )
    else:
        sets = 1 + max(setting.validation for setting in scored)
        yield (
            f"These trials are not ranked: they were validated on {sets} different sets of samples, and the easiest "
            "would win. To compare them, name one `data.val` for all; or, if they share data.train, use folds=5."
        )
    for pipeline, trial in list(meant.items())[:_NAMED]:
        yield f"The name `{pipeline}` stands for {trial}, the best of those that are validated like its first trial."


def of_edge(edge: Edge) -> str:
    side = "upper" if edge.is_top else "lower"
    if interval := interval_of(edge.further):
        return f"The best value, {edge.best}, is at the {side} edge of its interval. Try {interval}."
    further = " and ".join(str(each.value) for each in edge.further)
    return f"The best value, {edge.best}, is at the {side} edge of those tried. Try {further} too."
