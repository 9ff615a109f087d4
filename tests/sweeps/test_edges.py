"""The edge of a range, and the commands that a sweep prints."""

import functools
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.config.overrides import Override
from orchestrator.sweeps import commands
from orchestrator.sweeps.edges import edges
from orchestrator.sweeps.ranking import rank
from orchestrator.sweeps.trials import Space, SweepCommand
from tests.support import write_project
from tests.sweeps.scores import MONITOR, evaluated, right_in

RISING, FALLING = (50, 70, 90), (90, 70, 50)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("edges")).parent


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)


def command_of(*typed):
    space = Space(*parse_overrides(["pipeline=job.yaml", *typed], multirun=True), None)
    return SweepCommand(space, list(typed))


def extension(folder, typed, counts, drawn=None):
    """The overrides after the pipeline. `counts` are each value's right answers of 100."""
    command = command_of(*typed.split())
    key, values = command.space.given[1][0].key, drawn or [each.value for each in command.space.given[1]]
    trials = [evaluated(folder, right_in(count), **{key: value}) for value, count in zip(values, counts, strict=True)]
    ranking = rank(trials, MONITOR, True)
    found = edges(ranking, command.space.given, functools.partial(commands.can_run, command.space, ranking.winner[0]))
    return " ".join(shlex.split(commands.extended(command, ranking.winner[0], found))[3:]) if found else None


@pytest.mark.parametrize(
    ("typed", "counts", "values"),
    [
        ("solver.base_lr=0.001,0.01,0.1", RISING, "0.001,0.01,0.1,1.0,10.0"),
        ("solver.base_lr=0.01,0.003,0.001", RISING, "0.0001,0.0003,0.001,0.003,0.01"),
        ("solver.base_lr=1,10,100", FALLING, "0.01,0.1,1,10,100"),
        ("solver.weight_decay=0,0.0001,0.001", RISING, "0,0.0001,0.001,0.01,0.1"),
        ("solver.batch_size=2,4,8", FALLING, "1,2,4,8"),
        ("solver.max_iter=10,20,30", (80, 81, 82), "10,20,30,40,50"),
        ("solver.momentum=0.7,0.8,0.9", RISING, "0.7,0.8,0.9,0.95,0.975"),
        ("network.layers.drop1.dropout_ratio=0.25,0.5,0.75", RISING, "0.25,0.5,0.75,0.875,0.9375"),
        ("solver.batch_size=8,16", (50, 90), "8,16,32,64"),
        ("solver.batch_size=8,16", (89, 90), "8,16,32,64"),
        ("solver.batch_size=8,16", (90, 90), None),
        ("solver.batch_size=1,2,4", FALLING, None),
        ("solver.weight_decay=0,0.0001,0.001", FALLING, None),
        ("solver.base_lr=0.001,0.01,0.1", (50, 90, 70), None),
        ("solver.base_lr=0.1,0.01,0.001", (90, 90, 50), None),
        ("solver.base_lr=0.001,0.01,0.1", (81, 80, 82), "0.001,0.01,0.1,1.0,10.0"),
        ("seed=1,2,3", RISING, None),
        ("tracking.tags.batch=1,2,3", RISING, None),
        ("solver.shuffle=false,true", (50, 90), None),
    ],
)
def test_a_grid_goes_on_in_its_own_spacing_where_the_value_matters_and_the_key_allows_it(
    tmp_path, typed, counts, values
):
    assert extension(tmp_path, typed, counts) == (values and f"{typed.partition('=')[0]}={values}")


@pytest.mark.parametrize(
    ("key", "interval", "drawn", "wider"),
    [
        ("base_lr", "tag(log,interval(1e-5,0.01))", (2e-5, 1e-3, 0.009), "tag(log,interval(1e-05,0.1))"),
        ("base_lr", "tag(log,interval(1e-5,0.01))", (2e-5, 0.009, 1e-3), None),
        ("momentum", "interval(0.5,0.9)", (0.5, 0.7, 0.89), "interval(0.5,0.95)"),
        ("momentum", "interval(0.5,0.9)", (0.5, 0.7, 0.82), "interval(0.5,0.95)"),
        ("momentum", "interval(0.5,0.9)", (0.5, 0.89, 0.82), None),
        ("momentum", "interval(0,1)", (0.5, 0.7, 0.99), None),
        ("batch_size", "int(interval(4,16))", (16, 8, 4), "int(interval(2,16))"),
    ],
)
def test_an_interval_grows_at_the_end_that_its_best_value_is_near(tmp_path, key, interval, drawn, wider):
    found = extension(tmp_path, f"solver.{key}={interval} trials=3 summary=s.json", RISING, drawn)
    assert found == (wider and f"solver.{key}={wider} trials=3")


@pytest.mark.parametrize(("sizes", "at_edges"), [("8,16", []), ("4,8,16", ["solver.batch_size"])])
def test_two_values_beside_an_interval_are_no_range(tmp_path, sizes, at_edges):
    command = command_of("solver.base_lr=interval(0,1)", f"solver.batch_size={sizes}", "trials=2")
    drawn = [(90, 0.5, 16), (50, 0.1, 8)]
    trials = [evaluated(tmp_path, right_in(n), **{"solver.base_lr": a, "solver.batch_size": b}) for n, a, b in drawn]
    found = edges(rank(trials, MONITOR, True), command.space.given, lambda value: True)
    assert [each.best.key for each in found] == at_edges


def test_a_single_runs_command_has_nothing_of_the_sweep():
    command = command_of("solver.base_lr=interval(0,1)", "seed=choice(3)", "trials=4", "folds=2", "device=cpu")
    varied = [Override("solver.base_lr", 0.5), Override("data.fold", "1/2")]
    start = "run pipeline=job.yaml solver.base_lr=0.5 seed=3 device=cpu"
    assert commands.alone(command, varied) == f"{start} data.fold=1/2"
    assert commands.alone(command, varied, [Override("data.val", 0)]) == f"{start} data.val=0"


def test_a_fold_that_a_file_names_is_taken_away_for_all_the_data(project):
    (project / "conf/experiment").mkdir(parents=True)
    (project / "conf/experiment/one.yaml").write_text("# @package _global_\ndata: {fold: 2/3}")
    printed = commands.alone(command_of("+experiment=one", "folds=2"), [Override("data.fold", "1/2")], [])
    assert printed.endswith("experiment=one data.fold=null")


TEXTS = st.text("a1e.,'\" \\()[]{}=:%é~-", max_size=6) | st.sampled_from(["true", "null", "1e3", "${seed}", "range(2)"])


@given(TEXTS | st.lists(TEXTS | st.integers() | st.floats(allow_nan=False), max_size=2))
def test_a_printed_value_is_read_as_it_was(value):
    key, pipeline = "tracking.run_name", Override("pipeline", "job.yaml")
    space = Space([[pipeline], [Override(key, "one"), Override(key, value)]], [], None)
    printed = commands.alone(SweepCommand(space, []), [Override(key, value)])
    assert parse_overrides(shlex.split(printed)[1:], multirun=False) == ([[pipeline], [Override(key, value)]], [])
