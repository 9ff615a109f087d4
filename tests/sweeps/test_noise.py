"""The paired comparison: what it is made from, and how often it is wrong."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from orchestrator.data.columns import Field
from orchestrator.inference.scoring import Scorer
from orchestrator.inference.shares import PARTS, SHARES, part_numbers, shares_of_rows
from orchestrator.labels import LabelMap
from orchestrator.sweeps.noise import LEVEL, Measured, chance_of_lead, told_apart
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import task_of
from tests.inference.making import LINEAR, make_model
from tests.released.spread import plan_of
from tests.support import run_here, write_pipeline, write_project
from tests.sweeps.scores import right_in, shares_of_hits


def together(runs, metric="score"):
    return Measured(np.array([run.metrics[metric] for run in runs]), np.array([run.sizes for run in runs]))


def share_told_apart(pairs):
    return np.mean([chance_of_lead(*pair) <= LEVEL for pair in pairs])


@pytest.mark.parametrize(("won", "lost"), [(4, 0), (6, 0), (12, 3), (5, 5), (0, 0)])
def test_with_one_sample_in_a_part_it_is_mcnemars_exact_test(won, lost):
    one, other = right_in(won, PARTS), right_in(lost, PARTS)[::-1]
    exact = binomtest(won, won + lost).pvalue if won else 1
    chance = chance_of_lead(together([shares_of_hits(one)]), together([shares_of_hits(other)]))
    assert chance == pytest.approx(exact, abs=0.006)


@pytest.mark.parametrize("design", ["one run", "seeds", "folds", "splits"])
def test_equal_settings_are_seldom_told_apart_and_different_ones_are(design):
    """Each setting has samples that suit it, and each run its own luck."""
    random, count = np.random.default_rng(0), 600

    def pair(lead):
        rows = {
            "one run": [np.arange(count)],
            "seeds": [np.arange(count)] * 4,
            "folds": np.split(random.permutation(count), 5),
            "splits": [random.permutation(count)[:400] for _ in range(4)],
        }[design]
        ease, luck = random.normal(size=count), 0.1 * (len(rows) > 1)
        for skill in (ease + 0.5 * random.normal(size=count) + own for own in (lead, 0)):
            hits = (skill[own] + random.normal(random.normal(0, luck), 0.3, len(own)) > -0.5 for own in rows)
            yield together(list(map(shares_of_hits, hits, rows)))

    assert share_told_apart(pair(0) for _ in range(150)) <= 0.08
    assert share_told_apart(pair(0.5) for _ in range(30)) >= 0.9


@pytest.mark.parametrize(("best", "hopeless"), [((190, 186), (40, 120)), ((190, 186, 188), (20, 130, 60))])
def test_a_hopeless_setting_does_not_hide_in_the_spread_of_its_seeds(best, hopeless):
    best, hopeless = (together([shares_of_hits(right_in(count, 200)) for count in each]) for each in (best, hopeless))
    assert told_apart(best, [hopeless, best, best]) == [True, False, False]


def test_the_luckiest_of_many_equal_settings_is_seldom_a_clear_winner():
    random, clear = np.random.default_rng(0), []
    for _ in range(12):
        hits = sorted(random.random((25, 300)) < 0.8, key=np.sum, reverse=True)
        best, *others = (together([shares_of_hits(each)]) for each in hits)
        clear.append(told_apart(best, others))
    assert np.mean(clear) < 0.05 and not np.all(clear, axis=1).any()


@pytest.mark.parametrize(("name", "metric"), [("multilabel", "macro_f1"), ("regress", "rmse")])
def test_a_metric_that_is_no_mean_over_samples_is_compared_as_well(name, metric):
    random, names = np.random.default_rng(0), tuple("abcde")
    task, parts = task_of(LabelMap(task=name, labels=names, names=names, shape=(5,))), np.arange(200) % PARTS

    def run(truth, error):
        scores = truth + random.normal(0, error, truth.shape)
        scored = ScoredSplit([], task.conclude(task.count(scores, truth)), scores, truth)
        return together([shares_of_rows(parts, scored, task, metric)], metric)

    def pairs(error, count):
        return ([run(truth, 0.4), run(truth, error)] for truth in (random.random((count, 200, 5)) < 0.3) * 1.0)

    assert share_told_apart(pairs(0.4, 40)) <= 0.1 and share_told_apart(pairs(0.7, 5)) == 1


class Arrays(SimpleNamespace):
    def __len__(self):
        return len(self.names)

    def take(self, rows):
        return {"data": self.data[rows], "label": self.label[rows]}


def test_a_parts_share_is_what_its_samples_add_to_the_nets_own_loss_and_to_the_tasks_metrics():
    random, names = np.random.default_rng(0), tuple(map(str, range(300)))
    labels = LabelMap(task="classify", labels=names, names=names)
    model = make_model(LINEAR, (4,), labels, dtype="float32", transform={"scale": 1})
    inputs, parts = random.normal(size=(40, 4)).astype(np.float32), random.integers(0, 5, 40)
    logits = inputs @ model.weights["fc/weight"].T + model.weights["fc/bias"]
    places = random.choice([0, 2, 100], 40)
    truth = np.argsort(-logits)[np.arange(40), places].astype(np.int32)
    fields = {"data": Field((4,), "float32"), "label": Field((), "int32")}
    split, scorer = (
        Arrays(names=[""] * 40, fields=fields, data=inputs, label=truth),
        Scorer(model.network, model.preprocessing),
    )
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(40), truth]
    shares = scorer.shares(model.weights, model.task, split, 6, parts).metrics
    for metric, values in {"loss": losses, "accuracy": places == 0, "top5": places < 5}.items():
        assert shares[metric] == pytest.approx(np.bincount(parts, values, PARTS) / 40, abs=1e-5)
    scored = scorer.score(model.weights, model.task, split, 6)
    for metric in ("accuracy", "top5"):  # Of so many classes only the best few are kept, and they are enough.
        assert shares_of_rows(parts, scored, model.task, metric).metrics[metric] == shares[metric]
    assert shares_of_rows(parts, scored, model.task, "loss") is None


def test_the_same_validation_images_are_known_in_any_order_size_and_numbering(tmp_path):
    def validation(**sections):
        content = {"network": {"layers": LINEAR}, **sections}
        content["data"] = {"train": "train.txt", "val": "val.txt"} | sections.get("data", {})
        return plan_of(write_pipeline(tmp_path / "job.yaml", content), tmp_path).validation

    write_project(tmp_path)
    train, val = ((tmp_path / f"{name}.txt").read_text().splitlines(keepends=True) for name in ("train", "val"))
    lists = {"fewer": train[:9], "reversed": val[::-1], "shorter": val[1:], "relabelled": ["val/0.png 1\n", *val[1:]]}
    for name, lines in lists.items():
        (tmp_path / f"{name}.txt").write_text("".join(lines))
    own = validation()
    assert own == validation(convert={"resize": 4}, data={"train": "fewer.txt", "val": "reversed.txt"})
    assert len({own, validation(data={"val": "shorter.txt"}), validation(data={"val": "relabelled.txt"})}) == 3
    assert validation(data={"val": 0}) is None


def test_a_tables_rows_are_known_whichever_columns_are_read_and_a_group_shares_a_part(tmp_path):
    def planned(**data):
        content = {"data": {"train": "a.csv", "task": "multilabel"} | data, "network": {"layers": LINEAR}}
        content["data"]["columns"] = {"label": "tags"} | data.get("columns", {})
        return plan_of(write_pipeline(tmp_path / "job.yaml", content), tmp_path)

    for seed, name in enumerate("abc"):
        rows = enumerate(np.random.default_rng(seed).random((36, 2)))
        lines = (f"{x},{y},g{row // 3},{('p;q', 'q')[row % 2]}\n" for row, (x, y) in rows)
        (tmp_path / f"{name}.csv").write_text("x,y,group,tags\n" + "".join(lines))
    plan, narrow = planned(val="b.csv"), {"columns": {"ignore": ["x"]}}
    assert plan.validation == planned(val="b.csv", classes=["q", "p"], **narrow).validation
    assert plan.validation != planned(val="c.csv").validation
    whole = planned(val="a.csv").validation
    assert sum(int(planned(fold=f"{each}/2", **narrow).validation, 16) for each in (1, 2)) % 2**64 == int(whole, 16)
    parts = part_numbers(plan.scan.splits["val"]).reshape(12, 3)
    assert (parts == parts[:, :1]).all() and len(np.unique(parts)) > 6


@pytest.mark.slow
def test_naming_the_groups_scores_again_and_trains_nothing(tmp_path):
    for seed, name in enumerate("ab"):
        lines = (f"{x},{row // 3},{'pq'[row % 2]}\n" for row, x in enumerate(np.random.default_rng(seed).random(36)))
        (tmp_path / f"{name}.csv").write_text("x,patient,y\n" + "".join(lines))

    def stages(**columns):
        data = {"train": "a.csv", "val": "b.csv", "columns": {"label": "y"} | columns}
        content = {"data": data, "network": {"layers": LINEAR}, "solver": {"max_iter": 2}}
        return run_here(write_pipeline(tmp_path / "job.yaml", content), until="evaluate").stages

    stages(ignore=["patient"])
    grouped = stages(group="patient")
    sizes = json.loads(Path(grouped["evaluate"].path, SHARES).read_text())["sizes"]
    assert grouped["train"].cached and all(size % 3 == 0 for size in sizes)
