from pathlib import Path

import pytest

from orchestrator.config.document import read_document
from orchestrator.config.locating import find_pipeline, group_options
from orchestrator.config.overrides import Override
from orchestrator.errors import InputError
from orchestrator.network.options import NetworkOptions
from orchestrator.options import anchored
from orchestrator.pipeline.run_options import compose
from orchestrator.resources import bundled
from orchestrator.training.options import SolverOptions, conflicts
from orchestrator.training.rules import RULES

FILE = """\
x-width: 8
data:
  root: images
  train: ${data.root}/train.txt
convert: {resize: [32, 32]}
network:
  freeze: conv1
  layers:
    fire2/squeeze1x1: {type: InnerProduct, num_output: "${x-width}"}
    layer1.0.conv: {type: InnerProduct, num_output: 4}
    7: {type: InnerProduct, num_output: 4}
    全连接: {type: InnerProduct, num_output: 4}
solver:
  base_lr: 0.1
  momentum: 0.8
  max_iter: 50
  snapshot: ${.max_iter}
"""


@pytest.fixture
def composed(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path)

    def composed(overrides=(), text=FILE):
        path = Path("project/job.yaml")
        path.write_text(text, encoding="utf-8")
        return compose(read_document(path), [Override(*each) for each in dict(overrides).items()])

    return composed


def said(document):
    return "\n".join(map(str, document.problems))


@pytest.mark.parametrize("name", ["fire2/squeeze1x1", "layer1.0.conv", "7", "全连接"])
def test_a_layer_of_any_name_can_be_overridden(composed, name):
    document, _ = composed({f"network.layers.{name}.num_output": 64})
    layers = document.content["network"]["layers"]
    assert (layers[name]["num_output"], len(layers), document.problems) == (64, 4, [])
    assert document.overridden == {("network", "layers", name, "num_output")}


def test_a_layer_also_goes_by_the_name_that_it_has_in_caffe(composed):
    text = "network:\n  layers:\n    fire2_a_1: {name: fire2/a.1, type: InnerProduct, num_output: 4}\n"
    document, _ = composed({"network.layers.fire2/a.1.num_output": 8}, text)
    assert document.content["network"]["layers"]["fire2_a_1"]["num_output"] == 8 and not document.problems


def test_absent_keys_are_added_mappings_merge_lists_are_indexed_and_null_removes(composed):
    changes = {"mean.std": True, "solver": {"gamma": 0.5}, "convert.resize[1]": 16, "network.layers.7": None}
    content = composed(changes | {"solver.momentum": None, "transform.mirror": None})[0].content
    assert content["mean"] == {"std": True} and content["convert"] == {"resize": [32, 16]}
    assert content["solver"] == {"base_lr": 0.1, "max_iter": 50, "snapshot": 50, "gamma": 0.5}
    assert "7" not in content["network"]["layers"] and "transform" not in content


def test_the_runs_own_keys_are_taken_out(composed, tmp_path):
    document, options = composed({"workspace": "out", "until": "Mean"})
    assert (options.workspace, options.until) == (tmp_path / "out", "mean")
    assert document.content.keys() == {"data", "convert", "network", "solver"}


def test_a_path_is_relative_to_whatever_gave_its_beginning(composed, tmp_path):
    assert anchored(composed()[0].content["data"]["train"]) == tmp_path / "project/images/train.txt"
    assert anchored(composed({"data.root": "mine"})[0].content["data"]["train"]) == tmp_path / "mine/train.txt"


def test_the_network_group_replaces_the_solver_group_overlays_and_dotted_keys_win(composed):
    content = composed({"solver.base_lr": 0.5, "solver": "adam", "network": "lenet"})[0].content
    assert content["network"] == {"preset": "lenet"}
    assert content["solver"].items() >= {"type": "Adam", "base_lr": 0.5, "momentum": 0.9, "max_iter": 50}.items()


def test_every_rule_has_a_group_option_that_works_over_a_file_with_momentum(composed):
    assert set(group_options("solver")) == {name.lower() for name in RULES}
    for name, rule in RULES.items():
        given = composed({"solver": name.lower()})[0].content["solver"]
        solver = SolverOptions(**given)
        assert solver.type == name and given.items() >= rule.defaults.items() and not conflicts(solver, set(given))


@pytest.mark.parametrize("name", group_options("network"))
def test_every_network_option_is_a_preset(composed, name):
    assert NetworkOptions(**composed({"network": name})[0].content["network"]).preset == name


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("solvr.base_lr", 1, "did you mean `solver`?"),
        ("dryrun", True, "did you mean `dry_run`?"),
        ("base_lr", 1, "did you mean `solver.base_lr`?"),
        ("solver", "adma", "did you mean `adam`?"),
        ("until", "trian", "did you mean `train`?"),
        ("solver.momentun", None, "did you mean `momentum`?"),
        ("network.layers.fire2/squeeze", None, "did you mean `fire2/squeeze1x1`?"),
        ("solver.base_lr.x", 1, "give the whole value: solver.base_lr=..."),
        ("convert.resize.2", 1, "number its entries from 0, or give the whole list"),
    ],
)
def test_a_mistaken_override_is_named_with_its_fix(composed, key, value, fix):
    (problem,) = composed({key: value})[0].problems
    assert str(problem.place).startswith(f"{key}=") and problem.fix == fix


def test_a_mistyped_section_is_read_as_what_was_meant_and_the_commands_keys_are_refused_in_a_file(composed):
    document, options = composed(text="Solver:\n  base_lr: 1\ndevice: gpu\nhydra: {job: {chdir: true}}\n")
    assert [problem.place.line for problem in document.problems] == [1, 3, 4]
    assert document.content == {"solver": {"base_lr": 1}} and options.device == "auto"
    assert document.places["solver", "base_lr"].line == 2


def test_the_environment_can_be_read(composed, monkeypatch):
    monkeypatch.setenv("OWNER", "ann")
    text = "tracking:\n  run_name: ${oc.env:OWNER}-${oc.env:UNSET_HERE,x}-\\${y}\n"
    assert composed(text=text)[0].content["tracking"]["run_name"] == "ann-x-${y}"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("${solver.baselr}", "did you mean `base_lr`?"),
        ("${solver.gamma}", "leads back to itself"),
        ("${solver}", "leads back to itself"),
        ("${oc.env:UNSET_HERE}", "UNSET_HERE is not set"),
        ("${eval:'1+1'}", "`eval` is not supported"),
        ("${solver.base_lr", "not a valid interpolation"),
        ("???", "add solver.gamma=... to the command"),
    ],
)
def test_a_failed_interpolation_is_explained_at_its_line(composed, value, words):
    (problem,) = composed(text=f"solver:\n  base_lr: 1\n  gamma: {value}\n")[0].problems
    assert problem.place.line == 3 and words in str(problem)


@pytest.mark.parametrize("link", ['"@@@@"', '["@", "@", "@", "@"]'])
def test_interpolations_cannot_blow_a_file_up(composed, link):
    lines = (f"x-{n + 1}: " + link.replace("@", f"${{x-{n}}}") for n in range(40))
    (problem,) = composed(text="\n".join(["x-0: text", *lines]))[0].problems
    assert "over 1 MB" in problem.message


def test_a_password_is_in_no_place_or_message(composed):
    document, _ = composed({"tracking.uri": "http://ann:s3/c@ret@host", "trackng.uri": "http://ann:s3cret@host"})
    assert "http://ann:***@host" in said(document) and "s3" not in said(document) + str(document.places)


def test_a_name_is_looked_for_here_before_among_the_bundled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert find_pipeline("mytask") == bundled("pipelines") / "mytask.yaml"
    Path("pipelines").mkdir()
    Path("pipelines/mytask.yml").touch()
    for typed in ("mytask", "mytask.yml", "pipelines/mytask", r"pipelines\mytask.yml", "~/pipelines/mytask.yml"):
        assert find_pipeline(typed).absolute() == tmp_path / "pipelines/mytask.yml"
    with pytest.raises(InputError, match="did you mean `mytask`"):
        find_pipeline("mytsk")
    with pytest.raises(InputError, match="orchestrator init"):
        find_pipeline("pipelines")
