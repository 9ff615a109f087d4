import pytest

from orchestrator.sweeps import remarks
from orchestrator.sweeps.ranking import rank
from orchestrator.sweeps.results import ranked
from orchestrator.sweeps.trials import Candidate
from orchestrator.tracking import listing
from orchestrator.tracking.store import Store
from orchestrator.workspace.journal import Event
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run
from orchestrator.workspace.standings import VALIDATION_TAG
from tests.sweeps.scores import MONITOR, evaluated, right_in, trial
from tests.tracking import records


def order(ranking):
    return [row["lr"] for row in ranking.rows()]


def test_the_direction_follows_the_metric_and_failed_trials_come_last():
    trials = [trial(None, lr=1), trial(0.2, lr=2), trial(0.9, lr=3)]
    assert order(rank(trials, "val/score", maximise=True)) == ["3", "2", "1"]
    assert order(rank(trials, "val/score", maximise=False)) == ["2", "3", "1"]


def test_a_tie_goes_to_the_lower_loss():
    assert order(rank([trial(1.0, 0.3, lr=1), trial(1.0, 0.1, lr=2)], "val/score", True)) == ["2", "1"]
    trials = [trial(0.1, 0.3, lr=1, seed=0), trial(0.2, 0.3, lr=1, seed=1)]
    trials += [trial(0.15, 0.1, lr=2, seed=seed) for seed in (0, 1)]
    assert order(rank(trials, "val/score", True)) == ["2", "1"]  # Though 0.1 + 0.2 > 0.3.


def test_seeds_are_ranked_by_their_mean_and_the_winner_is_the_best_run_of_the_best_setting():
    trials = [trial(1.0, lr=1, seed=0), trial(0.2, lr=1, seed=1), trial(0.7, lr=2, seed=0), trial(0.9, lr=2, seed=1)]
    ranking = rank(trials, "val/score", True)
    best = ranking.rows()[0]
    assert (best["lr"], best["seeds"]) == ("2", "2")
    assert [best["val/score"], best["deviation"]] == pytest.approx([0.8, 0.02**0.5])
    assert ranking.winner == trials[3]


def test_a_setting_that_diverged_with_one_seed_does_not_win_on_the_other():
    trials = [trial(1.0, lr=1, seed=0), trial(None, lr=1, seed=1), trial(0.5, lr=2, seed=0), trial(0.5, lr=2, seed=1)]
    assert [row["status"] for row in rank(trials, "val/score", True).rows()] == ["finished", "1 failed"]


def test_without_a_finished_trial_there_is_no_winner():
    assert rank([trial(None, lr=1)], "val/score", True).winner is None


def folds(lr, values, cut=(1, 2, 3)):
    """`cut` has the hash of each fold's samples."""
    return [
        trial(value, end={"validation": f"{samples:x}", "monitor": MONITOR}, lr=lr, fold=f"{number}/3")
        for number, (value, samples) in enumerate(zip(values, cut, strict=True), 1)
    ]


def test_over_folds_the_winner_is_the_best_settings_first_and_the_metrics_are_its_means():
    trials = [*folds(1, [0.5, 1.0, 0.3]), *folds(2, [0.6, 0.9, 0.75])[::-1], *folds(3, [0.9, None, 1.0])]
    ranking = rank(trials, MONITOR, True)
    assert order(ranking) == ["2", "1", "3"] and ranking.winner[1].metrics[MONITOR] == 0.6
    assert ranking.metrics() == pytest.approx({MONITOR: 0.75, f"{MONITOR}_std": 0.15, "val/loss": 1, "val/loss_std": 0})
    listed = ranked([(Candidate(varied, None, None), summary) for varied, summary in trials], [], [])
    assert [each.rank for each in listed] == [1, 1, 1, 2, 2, 2, 3, 3, None]


@pytest.mark.parametrize(("kept", "said"), [((10, 10, 30), ["0.5: a fairer guide to new data."]), ((30, 30, 30), [])])
def test_folds_that_picked_their_weights_are_also_scored_where_the_others_stopped(kept, said):
    trials = folds(1, (0.9, 0.9, 0.9))
    for (_, summary), lucky in zip(trials, kept, strict=True):
        summary.iterations, summary.final_iteration = 30, lucky
        curve = {10: 0.6, 20: 0.45, 30: 0.5, lucky: 0.9}
        summary.events = [Event("val", iteration, {MONITOR: value}) for iteration, value in curve.items()]
    ranking = rank(trials, MONITOR, True)
    assert [each.rpartition(" is ")[2] for each in remarks.of_best(ranking, ranking.best)][1:] == said


def test_one_settings_splits_are_shown_in_their_order_and_not_ranked():
    ranking = rank([trial(0.9, split_seed=10), trial(0.7, split_seed=9)], MONITOR, True)
    assert [(row["data.split_seed"], row[MONITOR]) for row in ranking.repeat_rows()] == [
        ("9", 0.7),
        ("10", 0.9),
        ("mean", pytest.approx(0.8)),
        ("deviation", pytest.approx(0.02**0.5)),
    ]


def test_folds_that_are_cut_otherwise_from_the_same_samples_are_comparable():
    assert rank([*folds(1, [0.5] * 3), *folds(2, [0.6] * 3, cut=(0, 2, 4))], MONITOR, True).winner


@pytest.mark.parametrize(
    ("trials", "reason"),
    [
        ([trial(0.5, end={"validation": "a"}, lr=1), trial(0.9, end={"validation": "b"}, lr=2)], "2 different sets"),
        ([*folds(1, [None, 0.5, 0.5]), *folds(2, [0.9, None, 0.9])], "each has failed in other folds"),
    ],
)
def test_settings_on_different_samples_have_no_rank_and_no_winner(trials, reason):
    ranking = rank(trials, MONITOR, True)
    assert (ranking.winner, ranking.metrics(), order(ranking)) == (None, {}, ["1", "2"])
    assert [row["rank"] for row in ranking.rows()] == [None, None]
    assert reason in next(remarks.of_unranked(ranking, {}))


def test_pruned_trials_follow_the_finished_by_how_far_they_came_and_never_win():
    def pruned(iterations, lr):
        return trial(0.99, end={"status": "pruned", "iterations": iterations, "monitor": MONITOR}, lr=lr)

    trials = [trial(None, end={"diverged": True}, lr=1), pruned(10, 2), pruned(50, 3), trial(0.4, lr=4)]
    ranking = rank(trials, MONITOR, True)
    rows = [(row["lr"], row["rank"], row["iterations"]) for row in ranking.rows()]
    assert rows == [("4", "1", None), ("3", None, "50"), ("2", None, "10"), ("1", None, None)]
    assert remarks.of_search(ranking) == "Of 4 trials: 1 finished, 2 pruned, 1 diverged."
    assert rank(trials[:3], MONITOR, True).winner is None
    listed = ranked([(Candidate(varied, None, None), summary) for varied, summary in trials], [], ["<said>"])
    assert [(each.settings["lr"], each.rank) for each in listed] == [(4, 1), (3, None), (2, None), (1, None)]
    assert repr(listed).endswith("\n<said>") and "&lt;said&gt;" in listed._repr_html_()


def said(trials):
    ranking = rank(trials, MONITOR, True)
    return [setting.verdict for setting in ranking.settings], " ".join(remarks.of_best(ranking, ranking.best))


def test_the_settings_that_are_as_good_as_the_winner_are_named(tmp_path):
    best, near, far = (evaluated(tmp_path, right_in(count), lr=count) for count in (90, 87, 70))
    verdicts, words = said([far, near, best])
    assert verdicts == ["best", "as good", "worse"]
    assert "0.03 is within the noise of 100 validation samples" in words and words.endswith(": lr=87.")
    assert said([far, best])[1].startswith("The winner's lead of 0.2 over lr=70 is clear")
    verdicts, words = said([best, trial(0.1, lr=1)])
    assert verdicts == [None, None] and "without `until`" in words


def stored(workspace, name, value, validation="a", **fields):
    """A trial whose test figure says the opposite."""
    metrics = {"val/accuracy": value, "val/loss": 1.0, "test/accuracy": 1 - value, "test/loss": value}
    tags, sweep = {VALIDATION_TAG: validation}, records.content_key("sweep")
    return records.finished(workspace, name, max_iter=10, sweep=sweep, trial=name, metrics=metrics, tags=tags, **fields)


def listed(workspace, by=None):
    (group,) = listing.rank(listing.entries(Store.resolve(workspace)), by=by)
    return [entry.name for entry in group.entries], group


def test_a_sweep_that_was_cut_off_stands_for_the_first_fold_of_its_best_whole_setting(tmp_path):
    workspace, values = Workspace.at(tmp_path), {1: [0.2, 0.95], 2: [0.6, 0.8], 3: [1.0]}
    for lr, own in values.items():
        for number, value in enumerate(own, 1):
            stored(workspace, f"lr={lr} data.fold={number}/2", value, str(number))
    assert find_run(workspace, "job").name == "lr=2 data.fold=1/2"
    names, group = listed(workspace)
    assert [name[3::12] for name in names] == ["21", "22", "11", "12", "31"]
    assert list(group.columns["mean"].values()) == ["0.7000"] * 2 + ["0.5750"] * 2


def test_an_unranked_sweep_stands_for_the_best_on_its_first_trials_samples(tmp_path):
    workspace = Workspace.at(tmp_path)
    for name, value in {"a 1": 0.5, "a 2": 0.6, "b 1": 0.99, "b 2": 0.4}.items():
        stored(workspace, name, value, name[0])
    names, group = listed(workspace)
    assert names == ["b 1", "b 2", "a 2", "a 1"] and "same validation samples" in group.remarks[0]
    later = records.finished(workspace, "later")
    records.sweep(workspace, status="finished", reported=later.ended + 1)
    assert find_run(workspace, "job").name == "a 2"


def test_a_test_set_decides_no_rank_no_tie_and_no_name(tmp_path):
    workspace = Workspace.at(tmp_path)
    runs = [stored(workspace, name, value) for name, value in {"lr=1": 0.9, "lr=2": 0.6}.items()]
    assert find_run(workspace, "job").name == listed(workspace)[0][0] == "lr=1"
    assert "Choose by validation" in listed(workspace, "test/accuracy")[1].remarks[0]
    for ordered in (runs, runs[::-1]):
        tied = [trial(0, end={"metrics": run.metrics | {MONITOR: 0.5}}, lr=run.name) for run in ordered]
        ranking = rank(tied, MONITOR, True)
        assert ranking.winner is tied[0] and not any("test/" in column for column in ranking.rows()[0])
