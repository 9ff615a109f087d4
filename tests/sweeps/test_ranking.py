import pytest

from orchestrator.config.overrides import Override
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.ranking import rank


def trial(value, loss=1.0, **varied):
    metrics = {} if value is None else {"val/score": value, "val/loss": loss}
    summary = Summary(pipeline="job", status="finished" if metrics else "failed", metrics=metrics, run_id=str(varied))
    return tuple(Override(*each) for each in varied.items()), summary


def order(ranking):
    return [row["lr"] for row in ranking.rows()]


def test_the_direction_follows_the_metric_and_failed_trials_come_last():
    trials = [trial(None, lr=1), trial(0.2, lr=2), trial(0.9, lr=3)]
    assert order(rank(trials, "val/score", maximise=True)) == ["3", "2", "1"]
    assert order(rank(trials, "val/score", maximise=False)) == ["2", "3", "1"]


def test_a_tie_goes_to_the_lower_loss():
    assert order(rank([trial(1.0, 0.3, lr=1), trial(1.0, 0.1, lr=2)], "val/score", True)) == ["2", "1"]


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
