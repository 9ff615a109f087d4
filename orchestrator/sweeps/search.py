"""A guided search: each round of trials is drawn from how the earlier ones did, and is held to their standard."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.config.overrides import Override
from orchestrator.errors import InputError, Problem, counted
from orchestrator.pipeline.stages.stage import TRAIN
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.names import numbered_title
from orchestrator.sweeps.planning import Planned, Planner
from orchestrator.sweeps.pruning import SearchPruner
from orchestrator.sweeps.running import NumberedTrial, TrialRunner
from orchestrator.sweeps.sampling import Sampler, Standing, Values
from orchestrator.sweeps.trials import (
    Axis,
    Candidate,
    Result,
    Space,
    interval_of,
    is_swept,
    require_few_enough,
)
from orchestrator.tracking import contents
from orchestrator.workspace.files import content_key, read_stored, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import read_run
from orchestrator.workspace.standings import REPEATS

_FILE = "search.json"
_UNEVEN = 0.4321
"""A place in an interval whose value is no round number, and so shows a key that takes whole ones."""


class Draws(BaseModel):
    """What a search has drawn. It is saved before a round runs, so that a kill loses no trial's values."""

    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    rounds: list[list[Values]] = []
    """The trials of a round run side by side, and know of the earlier rounds only."""


class Search:
    def __init__(self, space: Space, planner: Planner) -> None:
        self._space, self._planner, self._wanted = space, planner, space.options.trials or 1
        self._searched = {axis[0].key: axis for axis in space.axes if is_swept(axis) and axis[0].key not in REPEATS}
        repeated = [list({str(each): each for each in axis}.values()) for axis in space.axes if axis[0].key in REPEATS]
        self._repeats = list(itertools.islice(itertools.product(*repeated), 10**6))
        require_few_enough(self._wanted * len(self._repeats))
        self._dimensions = {key: interval_of(axis) or sorted({*map(str, axis)}) for key, axis in self._searched.items()}
        self._check()
        self.key = content_key(self.plan.key, {key: str(each) for key, each in self._dimensions.items()})
        self.name = f"search of {', '.join(key.rpartition('.')[2] for key in self._searched)}"
        first = self.plan.trials[0]
        self._sampler, self._pruner = Sampler(self._dimensions, first.seed), SearchPruner(first.monitor, first.maximise)

    def _check(self) -> None:
        """Each interval at its ends, each choice and each repeat, while the other keys stay the same."""
        inside: Values = {}
        others: list[Values] = []
        for key, axis in self._searched.items():
            values: Sequence[float | str]
            if interval := interval_of(axis):
                inside[key], *values = *map(interval.at, (0.5, 0, 1)), interval.exactly_at(_UNEVEN)
            else:
                inside[key], *values = sorted({*map(str, axis)})
            others += [{key: value} for value in values]
        settings = [self._candidate(inside | each, self._repeats[0]) for each in ({}, *others)]
        repeats = [self._candidate(inside, each) for each in self._repeats[1:]]
        each_run = f", each run {len(self._repeats)} times" * (len(self._repeats) > 1)
        headline = f"A search of {counted(self._wanted, 'trial')}{each_run}. For example, with {settings[0].name}:"
        try:
            self.plan = self._planner.check([*settings, *repeats], headline)
        except InputError as error:
            raise InputError(*self._at_their_intervals(error.problems, inside)) from None
        first, *rest = self.plan.trials[: len(settings)]
        for trial in rest:
            if (trial.monitor, trial.validation) != (first.monitor, first.validation):
                differing = [each for each in trial.candidate.varied if each not in first.candidate.varied]
                message = "a search must compare its trials, but this changes their validation samples or their metric"
                fix = "search with each value on its own; or name one `data.val` and one `solver.monitor` for all"
                raise InputError(Problem(message, fix, differing[0].place))

    def _at_their_intervals(self, problems: Sequence[Problem], inside: Values) -> list[Problem]:
        """One for each, since the user typed that, and not the values that were tried."""
        found: dict[object, Problem] = {}
        for problem in problems:
            axis = self._searched.get(key := _key_of(problem))
            if not axis or not (interval := interval_of(axis)):
                found[problem] = problem
            elif key not in found:
                if not interval.whole and self._takes_only_whole(key, inside):
                    whole = Override(key, replace(interval, whole=True))
                    problem = Problem("this key takes whole numbers", f"write '{whole}'")
                found[key] = replace(problem, place=axis[0].place)
        return list(found.values())

    def _takes_only_whole(self, key: str, inside: Values) -> bool:
        """By trying, since a layer, a size and a count of iterations each say so in their own words."""

        def takes(value: float) -> bool:
            try:
                self._planner.plan(self._candidate(inside | {key: value}, self._repeats[0]))
            except InputError as error:
                return key not in map(_key_of, error.problems)
            return True

        whole = round(float(inside[key]))
        return takes(whole) and not takes(whole - 0.25) and not takes(whole + 0.25)

    def _candidate(self, values: Values, repeat: Sequence[Override]) -> Candidate:
        repeated = {each.key: each for each in repeat}

        def chosen(axis: Axis) -> Override:
            if not is_swept(axis):  # It may share its key with one that is, as `solver={...}` does with the group.
                return axis[0]
            if (key := axis[0].key) in repeated:
                return repeated[key]
            if interval_of(axis):
                return Override(key, values[key])
            return next(each for each in axis if str(each) == values[key])

        return self._space.candidate([chosen(axis) for axis in self._space.axes])

    def first_trials(self) -> list[Planned]:
        """Those that are known before any has run."""
        drawn = self._draw(min(self._wanted, self._sampler.spread))
        if (later := self._wanted - len(drawn)) > 0:
            self._planner.observer.note(f"These trials come first. Their results decide the other {later}.")
        return [self._planner.plan(self._candidate(values, each)) for values in drawn for each in self._repeats]

    def _draw(self, count: int) -> list[Values]:
        drawn: list[Values] = []
        while len(drawn) < count and (values := self._sampler.propose()):
            self._sampler.begin(values)
            drawn.append(values)
        return drawn

    def run(self, runner: TrialRunner) -> list[Result]:
        results: list[Result] = []
        standings: list[Standing] = []
        for drawn, total in self._rounds(runner):
            rivals = self._pruner.after(standings, self._sampler.spread)
            settings = self._run_round(runner, dict(enumerate(drawn, len(standings) + 1)), total, rivals)
            for values, runs in zip(drawn, settings, strict=True):
                standings.append(self._standing([summary for _, summary in runs]))
                self._sampler.tell(values, standings[-1])
                results += runs
        return results

    def _rounds(self, runner: TrialRunner) -> Iterator[tuple[list[Values], int]]:
        """Those of earlier commands, and then new ones. Each comes with the number of all trials."""
        path = runner.record.folder(runner.store.workspace) / _FILE
        draws = read_stored(path, Draws) or Draws()
        count = sum(map(len, draws.rounds))
        if count > self._wanted:
            runner.observer.note(f"This search already has {count} trials, and keeps them all.")
        total = max(count, self._wanted)
        for drawn in draws.rounds:
            for values in drawn:
                self._sampler.begin(values)
            yield drawn, total
        while count < total:
            if not (drawn := self._draw(min(runner.launch.width(self._space.options.device, total), total - count))):
                runner.observer.note(f"The search ends after {count} trials: it finds no values that it has not tried.")
                return
            if not count and len(drawn) > max(2, total / 2):
                runner.observer.warn(
                    f"{len(drawn)} of the {total} trials run at once, so none of those is pruned or guided by another. "
                    "To spare that work, run fewer at a time: hydra.launcher.n_jobs or hydra.sweeper.max_batch_size."
                )
            draws.rounds.append(drawn)
            write_text(path, draws.model_dump_json())
            count += len(drawn)
            yield drawn, total

    def _run_round(
        self, runner: TrialRunner, drawn: dict[int, Values], total: int, rivals: SearchPruner
    ) -> list[list[Result]]:
        """A setting's first run may be pruned. Only one that is not gets its other seeds and folds."""
        runs: dict[int, list[Result]] = {number: [] for number in drawn}
        for repeats, pruner in ((self._repeats[:1], rivals), (self._repeats[1:], None)):
            entries = []
            going_on = [number for number, done in runs.items() if all(each.is_trained for _, each in done)]
            for number, repeat in itertools.product(going_on, repeats):
                candidate = self._candidate(drawn[number], repeat)
                try:
                    planned = self._planner.plan(candidate)
                except InputError as error:  # Values that are fine alone need not be so together.
                    runner.observer.warn(f"Trial {number} failed: {error}")
                    runs[number].append((candidate, _refused(candidate, error)))
                else:
                    entries.append(NumberedTrial(planned, number, numbered_title(number, candidate), pruner))
            done = runner.run(entries, total, _is_final, side_by_side=total)
            for entry, result in zip(entries, done, strict=True):
                runs[entry.number].append(result)
        return list(runs.values())

    def _standing(self, runs: Sequence[Summary]) -> Standing:
        workspace, first = Workspace.at(self._space.options.workspace), runs[0]
        record = read_run(workspace, first.run_key) if first.run_key else None
        if record is None:
            return Standing()
        cost = Standing(spent=sum(each.iterations or 0 for each in runs), length=record.max_iter * len(self._repeats))
        if any(each.status == "failed" for each in runs):
            return cost
        score = (
            None if first.status == "pruned" else statistics.fmean(self._pruner.score(each.metrics) for each in runs)
        )
        events = contents.events(workspace, record)  # `Summary.events` would keep every trial's journal in memory.
        return replace(cost, score=score, checks=self._pruner.scores(record.max_iter, events))


def _key_of(problem: Problem) -> str:
    """That of the override which it is at."""
    return str(problem.place).partition("=")[0]


def _refused(trial: Candidate, error: InputError) -> Summary:
    return Summary(pipeline=trial.document.name, trial=trial.name, status="failed", reason=error.problems[0].message)


def _is_final(job: TrialJob) -> bool:
    summary = job.summary()
    return summary is not None and (summary.status == "pruned" or summary.diverged) and not job.options.forces(TRAIN)
