"""`solver.base_lr: auto`, from the file to the weights, the records and the report."""

import json
import math
import shutil
from pathlib import Path

import pytest
import yaml

import orchestrator
from orchestrator.config.document import read_document
from orchestrator.errors import InputError, RunError
from orchestrator.pipeline.cleaning import kept_records, spare_folders
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.rate import FILE
from orchestrator.tracking import contents
from orchestrator.training.options import SolverOptions
from orchestrator.training.range_test import choose_rate
from orchestrator.training.rules import RULES
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import all_sweeps, read_run
from tests.support import SMALL_NET, Listener, run_here, write_list, write_project


def plan_of(pipeline, **solver):
    document = read_document(pipeline)
    document.content["solver"] |= solver
    return make_plan(document, Workspace.at(pipeline.parent / "workspace"), Observer(), writable=False)


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    pipeline = write_project(tmp_path_factory.mktemp("auto"), solver={"base_lr": "auto"})
    identity, planned, listener = plan_of(pipeline).run_identity, run_here(pipeline, dry_run=True), Listener()
    assert planned.base_lr is None and not planned.stages["rate"].cached
    summary = run_here(pipeline, listener)
    assert plan_of(pipeline).run_identity == identity
    return pipeline, summary, listener.text


def test_the_rate_is_told_recorded_and_plotted(tested):
    pipeline, summary, said = tested
    assert list(summary.stages) == ["scan", "convert", "mean", "rate", "train", "evaluate", "export"]
    assert f"chose solver.base_lr={summary.base_lr:g}." in said and summary.metrics["val/accuracy"] == 1
    workspace = Workspace.at(pipeline.parent / "workspace")
    record = read_run(workspace, summary.run_key)
    assert float(contents.parameters(record)["solver.base_lr"]) == summary.base_lr and record.tags["base_lr"] == "auto"
    files = {name: each.path for name, each in contents.files(workspace, record).items()}
    assert yaml.safe_load(files["pipeline.yaml"].read_text())["solver"]["base_lr"] == summary.base_lr
    assert f"{summary.base_lr:g}, chosen by a range test" in files["report.html"].read_text()
    assert files["range_test.png"].read_bytes().startswith(b"\x89PNG")
    assert spare_folders(workspace, kept_records(workspace, ())) == []


def test_given_again_it_is_the_same_run_even_without_the_test(tested):
    pipeline, summary, _ = tested
    assert all(stage.cached for stage in run_here(pipeline).stages.values())
    shutil.rmtree(summary.stages["rate"].path)
    again = run_here(pipeline)
    assert [name for name, stage in again.stages.items() if not stage.cached] == ["rate"]
    assert (again.run_key, again.base_lr) == (summary.run_key, summary.base_lr)


def test_a_run_that_names_the_rate_shares_the_training_and_not_the_report(tested):
    pipeline, summary, _ = tested
    named = run_here(pipeline, solver={"base_lr": summary.base_lr}, dry_run=True)
    assert "rate" not in named.stages and named.stages["train"].path == summary.stages["train"].path
    assert named.stages["train"].cached and not named.stages["evaluate"].cached


def test_a_longer_run_keeps_the_rate_and_goes_on(tested):
    pipeline, summary, _ = tested
    longer = run_here(pipeline, solver={"max_iter": 45}, until="train")
    assert longer.stages["rate"].cached and longer.resumed_from == 40 and longer.base_lr == summary.base_lr


def test_the_key_holds_only_what_changes_the_test(tmp_path):
    pipeline = write_project(tmp_path, solver={"base_lr": "AUTO"})
    key = plan_of(pipeline).key("rate")
    idle = {"display": 3, "snapshot": 7, "max_iter": 99, "warmup": 5, "ema": 0.9, "lr_policy": "exp", "gamma": 0.9}
    shutil.rmtree(tmp_path / "val")
    write_list(tmp_path, "val", [0, 1, 2], seed=1)
    assert plan_of(pipeline, **idle).key("rate") == key
    changes = [{"type": "Adam"}, {"batch_size": 4}, {"momentum": 0.5}, {"lr_policy": "cosine"}, {"layer_decay": 0.5}]
    assert len({key, *(plan_of(pipeline, **each).key("rate") for each in changes)}) == len(changes) + 1


def test_the_test_leaves_nothing_in_the_step_that_training_takes_over(tmp_path):
    layers = {"fc0": {"type": "InnerProduct", "num_output": 8}, "norm": {"type": "BatchNorm"}, **SMALL_NET}
    solver = {"type": "Adam", "iter_size": 2, "ema": 0.9, "head_first": 3, "warmup": 2, "max_iter": 8}
    pipeline = write_project(tmp_path, network={"layers": layers}, transform={"mixup": 0.2}, solver=solver)
    auto = run_here(pipeline, solver={"base_lr": "auto"}, until="train")
    named = run_here(pipeline, solver={"base_lr": auto.base_lr}, until="train", force="train")
    assert named.stages["train"].path != auto.stages["train"].path and named.weights_sha256 == auto.weights_sha256


def test_a_test_that_chooses_another_rate_makes_another_run(tested, tmp_path):
    pipeline = Path(shutil.copytree(tested[0].parent, tmp_path / "copy"), tested[0].name)
    plan = plan_of(pipeline)
    text = plan.range_test.model_copy(update={"rate": 1e-4}).model_dump_json()  # As another machine might have it.
    ensure(plan.workspace, "rate", plan.key("rate"), lambda to: (to / FILE).write_text(text), Observer(), force=True)
    other = run_here(pipeline, until="train")
    assert other.base_lr == 1e-4 and other.run_key != tested[1].run_key
    assert not other.stages["train"].cached and other.resumed_from == 0
    assert run_here(pipeline, until="train").run_key == other.run_key


def test_a_sweep_leaves_the_test_to_its_trial_and_keeps_its_parent(tmp_path):
    pipeline = write_project(tmp_path, solver={"max_iter": 5})
    overrides = {"workspace": str(tmp_path / "workspace"), "until": "train"}
    first, again = (orchestrator.sweep(pipeline, ["solver.base_lr=auto,0.003"], overrides) for _ in range(2))
    assert {trial.settings["solver.base_lr"]: "rate" in trial.stages for trial in first} == {"auto": True, 0.003: False}
    (record,) = all_sweeps(Workspace.at(tmp_path / "workspace"))
    chosen = next(trial.base_lr for trial in first if "rate" in trial.stages)
    assert {row["solver.base_lr"] for row in record.table} == {f"auto ({chosen:g})", "0.003"}
    assert [trial.run_key for trial in again] == [trial.run_key for trial in first]


@pytest.mark.parametrize(
    ("solver", "said"),
    [({"base_lr": "automatic"}, "or `auto`"), ({"base_lr": "auto", "solverstate": __file__}, "a solverstate goes on")],
)
def test_mistakes_are_refused(tmp_path, solver, said):
    with pytest.raises(InputError, match=said):
        plan_of(write_project(tmp_path), **solver)


def bowl(curvature):
    """Gradient descent on a parabola, which diverges above a rate of 2 / curvature."""
    return lambda rate, iterations: ((1 - rate * curvature) ** (2 * number) for number in range(iterations))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("curvature", [0.03, 3, 3e5])
def test_the_search_finds_the_fastest_rate_wherever_it_lies(rule, curvature):
    test = choose_rate(bowl(curvature), SolverOptions(type=rule))
    assert 0.5 < test.fastest * curvature < 2 and test.fastest / 25 <= test.rate <= test.fastest
    assert test.has_fallen and len(test.tried) < 12 and f"{test.rate:e}"[:3] in ("1.0", "2.0", "5.0")


def test_a_rate_at_which_the_loss_jumps_is_not_taken_for_its_low_end():
    def losses(rate, iterations):
        return iter([1, 2.5] + [0] * (iterations - 2)) if rate > 0.001 else bowl(10)(rate, iterations)

    assert choose_rate(losses, SolverOptions(type="Adam")).fastest == 0.001


def test_where_every_rate_blows_up_none_is_chosen():
    with pytest.raises(RunError, match="blew up at every rate"):
        choose_rate(bowl(1e15), SolverOptions())


def test_any_momentum_is_tested():
    assert choose_rate(bowl(3), SolverOptions(momentum=0.9999999)).tried


def test_pretrained_layers_get_no_more_than_the_default():
    rates = [choose_rate(bowl(3), SolverOptions(type="Adam"), fine_tunes=each).rate for each in (False, True)]
    assert rates[0] > rates[1] == 0.001


def test_a_bold_rate_is_kept_only_where_the_loss_crawls():
    def blowing_up_at_10(speed):
        return lambda rate, iterations: (math.exp(-speed * rate * n) if rate < 10 else 9 for n in range(iterations))

    solver = SolverOptions(type="SGD", momentum=0.9)
    assert [choose_rate(blowing_up_at_10(speed), solver).rate for speed in (0.001, 0.1)] == [0.5, 0.1]


@pytest.mark.parametrize(("loss", "said"), [(1.0, "no difference"), (0.0, "no difference"), (math.nan, "not finite")])
def test_a_loss_that_says_nothing_leaves_the_default(loss, said):
    test = choose_rate(lambda rate, iterations: iter([loss] * iterations), SolverOptions(type="Adam"))
    assert test.rate == 0.001 and said in test.evidence and "NaN" not in json.dumps(test.model_dump())
