"""A guided search: what it draws, whom it prunes, and how it goes on."""

import itertools
import json
import shutil
import subprocess
from contextlib import chdir

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestrator
from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.run_command import run_command
from orchestrator.errors import InputError, RunError
from orchestrator.sweeps.interval import Interval
from orchestrator.sweeps.pruning import SearchPruner
from orchestrator.sweeps.sampling import Sampler, Standing
from orchestrator.workspace.journal import Event
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run
from orchestrator.workspace.records import all_runs, all_sweeps
from tests.support import BIN, wait_until, write_project

VALUES = ["solver.momentum=interval(0,0.5)", "solver.base_lr=0,0.05,1e30"]
"""Trials that learn nothing, that learn, and that diverge."""
SEARCH = ["-m", "pipeline=job", "device=cpu", "summary=summary.json", "until=train", "seed=1", *VALUES]
"""This seed draws all three early."""


@given(st.floats(1e-9, 1e6), st.floats(1.001, 1e6), st.booleans(), st.floats(0, 1))
def test_a_drawn_value_lies_in_its_interval_and_both_can_be_typed_again(low, ratio, log, share):
    interval = Interval(float(f"{low:.6g}"), float(f"{low * ratio:.6g}"), log)
    value = interval.at(share)
    assert interval.low <= value < interval.high and interval.share_of(value) == pytest.approx(share, abs=0.01)
    assert [axis[0].value for axis in parse_overrides([f"a={interval}", f"b={value}"], True)[0]] == [interval, value]


def drawn(sampler, count, score, begun=()):
    """`score` gives None for a trial that diverges."""
    trials = []
    while len(trials) < count and (values := begun[len(trials)] if len(trials) < len(begun) else sampler.propose()):
        sampler.begin(values)
        sampler.tell(values, Standing(score(values)))
        trials.append(values)
    return trials


def test_draws_depend_on_the_seed_and_the_results_but_not_on_where_a_command_ended():
    dimensions = {"rate": Interval(1e-5, 1, log=True), "batch": ["16", "64"]}

    def draws(seed, begun=(), best=0.01):
        return drawn(Sampler(dimensions, seed), 14, lambda values: -abs(values["rate"] - best), begun)

    whole = draws(0)
    assert draws(0, whole[:3]) == draws(0, whole[:10]) == whole
    assert draws(1)[0] != whole[0] and draws(0, best=1)[8:] != whole[8:]


def test_the_sampler_keeps_away_from_where_trials_diverge():
    trials = drawn(Sampler({"x": Interval(0, 1)}, 0), 40, lambda values: None if values["x"] > 0.3 else 1.0)
    assert sum(values["x"] > 0.3 for values in trials[10:]) < 12  # By chance, 21.


def test_no_values_are_tried_twice_and_a_small_space_ends_the_search():
    sampler = Sampler({"width": Interval(1, 4, log=True, whole=True), "type": ["a", "b"]}, 0)
    trials = drawn(sampler, 20, lambda values: values["width"])
    assert sorted((each["width"], each["type"]) for each in trials) == [(n, t) for n in range(1, 5) for t in "ab"]


@pytest.mark.parametrize(
    ("maximise", "value", "loss", "is_behind"),
    [
        (True, 0.4, 1, True),
        (True, 0.9, 1, False),
        (False, 0.4, 1, False),
        (False, 0.9, 1, True),
        (True, 0.6, 2, True),
        (True, 0.6, 0.5, False),
    ],
)
def test_a_trial_is_compared_at_the_same_share_of_its_own_length(maximise, value, loss, is_behind):
    rivals = SearchPruner("val/score", maximise)

    def at_first_check(max_iter, value, loss):
        return [Event("val", rivals.checks(max_iter)[0], {"val/score": value, "val/loss": loss})]

    earlier = [rivals.scores(4000, at_first_check(4000, 0.6, 1))]
    assert SearchPruner("val/score", maximise, earlier).is_behind(90, at_first_check(90, value, loss)) == is_behind
    assert not rivals.is_behind(90, at_first_check(90, value, loss))


@pytest.mark.parametrize(("spent", "is_behind"), [(30, False), (50, True)])
def test_to_match_the_median_is_enough_until_the_search_is_over_its_budget(spent, is_behind):
    standings = [Standing(None, {1: score}, spent, length=100) for score in (0.1, 0.5, 0.9)]
    rivals = SearchPruner("val/score", True).after(standings, spread=3)
    assert rivals.is_behind(90, [Event("val", 10, {"val/score": 0.7})]) == is_behind


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("solver.base_lr=interval(0.1,1)", "add trials="),
        ("trials=4", "nothing to search"),
        ("solver.base_lr=0.1,0.01 trials=4", "nothing to search"),
        ("solver.base_lr=interval(0.1,1) trials=0", "at least 1"),
        ("solver.base_lr=interval(0.1,1) trials=600 seed=1,2", "the limit is 1,000"),
        ("solver.batch_size=interval(100,900) trials=4", "write 'solver.batch_size=int(interval(100,900))'"),
        ("network.layers.fc1.num_output=interval(4,64) trials=4", "num_output=int(interval(4,64))'"),
        ("solver.test_interval=interval(4,64) trials=4", "test_interval=int(interval(4,64))'"),
        ("solver.base_lr=interval(-1,1) solver=sgd,adam solver={max_iter:9} trials=4", "must be at least 0"),
        ("solver.momentum=interval(0.5,2) trials=4", "solver.momentum=interval(0.5,2): must be less than 1"),
        ("solver.base_lr=interval(0.1,1) solver.type=SGD,Adm trials=4", "did you mean `Adam`"),
        ("data.val=interval(0.1,0.5) trials=4", "changes their validation samples"),
        ("folds=3 data.fold=1/3", "keep one of them"),
    ],
)
def test_a_mistake_is_one_problem_before_any_work(tmp_path, overrides, words):
    write_project(tmp_path)
    with chdir(tmp_path), pytest.raises(InputError) as caught:
        run_command(["-m", "pipeline=job", *overrides.split()])
    assert words in str(caught.value) and len(caught.value.problems) == 1
    assert not (tmp_path / "workspace/convert").exists()


def search(folder, *overrides):
    with chdir(folder):
        run_command([*SEARCH, *overrides])
    return json.loads((folder / "summary.json").read_bytes())


def ends(trials):
    return [(each["status"], each["iterations"], each["weights_sha256"]) for each in trials]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    write_project(folder := tmp_path_factory.mktemp("search"))
    return folder, search(folder, "trials=4")


@pytest.fixture
def project(searched, tmp_path):
    return shutil.copytree(searched[0], tmp_path / "project")


@pytest.mark.slow
def test_trials_are_pruned_or_diverge_without_failing_the_search(searched):
    folder, trials = searched
    workspace, by_status = Workspace.at(folder / "workspace"), {each["status"]: each for each in trials}
    assert by_status.keys() == {"stopped", "pruned", "failed"}
    assert by_status["failed"]["diverged"] and 0 < by_status["pruned"]["iterations"] < 40
    (sweep,) = all_sweeps(workspace)
    assert sweep.status == "finished" and find_run(workspace, "job").iterations == 40
    assert [run.status for run in all_runs(workspace)] == [t["status"].replace("stopped", "finished") for t in trials]


@pytest.mark.slow
def test_a_pruned_trial_on_its_own_goes_on_to_the_weights_of_an_unbroken_run(searched, project):
    pruned = next(run for run in all_runs(Workspace.at(project / "workspace")) if run.status == "pruned")
    alone = {f"solver.{key}": pruned.settings["solver"][key] for key in ("base_lr", "momentum")}
    alone |= {"seed": 1, "device": "cpu", "until": "train"}
    with chdir(project):
        resumed, unbroken = (
            orchestrator.run("job.yaml", alone),
            orchestrator.run("job.yaml", alone | {"force": "train"}),
        )
    assert (resumed.resumed_from, unbroken.resumed_from) == (pruned.iterations, 0)
    assert resumed.weights_sha256 == unbroken.weights_sha256


@pytest.mark.slow
def test_given_again_it_does_nothing_and_with_more_trials_it_goes_on(searched, project):
    workspace = Workspace.at(project / "workspace")
    before = all_runs(workspace), all_sweeps(workspace)
    again = search(project, "trials=4")
    assert (all_runs(workspace), all_sweeps(workspace)) == before and ends(again) == ends(searched[1])
    stages = [stage for each in again for stage in each["stages"].values()]
    assert all(stage["cached"] and stage["path"].startswith(str(workspace.root)) for stage in stages)

    with chdir(project):
        values = {"solver.momentum": "interval(0,0.5)", "solver.base_lr": [1e30, 0.05, 0]}
        more = orchestrator.sweep("job.yaml", values, {"trials": 5, "seed": 1, "device": "cpu", "until": "train"})
    assert len(more) == len(all_runs(workspace)) == 5 and len(all_sweeps(workspace)) == 1
    assert {each["run_id"] for each in again} < {each.run_id for each in more}


@pytest.mark.slow
def test_cleaned_away_and_then_killed_under_a_launcher_it_ends_as_an_unbroken_search_does(searched, project):
    workspace = Workspace.at(project / "workspace")
    # The draws stay, in rounds of one, so the launcher's first trial has the same rivals and is pruned again.
    for run in itertools.dropwhile(lambda run: run.status != "pruned", all_runs(workspace)):
        shutil.rmtree(run.folder(workspace))
        shutil.rmtree(workspace.stage("train", run.stages["train"]))
    with subprocess.Popen([BIN / "run", *SEARCH, "trials=5", "hydra/launcher=joblib"], cwd=project) as process:
        wait_until(lambda: any(run.status == "pruned" for run in all_runs(workspace)), process)
        process.kill()
    trials = search(project, "trials=5")
    assert ends(trials[:4]) == ends(searched[1]) and len(all_sweeps(workspace)) == 1
    assert [each["run_key"] for each in trials] == [run.key for run in all_runs(workspace)]


@pytest.mark.slow
def test_only_a_setting_whose_first_run_is_not_pruned_gets_its_other_folds(project):
    trials = search(project, "trials=2", "folds=2", "seed=2", "solver.base_lr=0,0.05")
    assert [each["status"] for each in trials] == ["stopped", "stopped", "pruned"]
    assert len(all_sweeps(Workspace.at(project / "workspace"))[-1].table) == 2


@pytest.mark.slow
def test_a_search_in_which_every_trial_diverges_fails(project):
    with pytest.raises(RunError, match="diverged"):
        search(project, "trials=1", "solver.base_lr=1e30")
