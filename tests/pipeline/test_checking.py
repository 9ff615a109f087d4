import textwrap

import pytest
import yaml

from orchestrator.config.document import read_document
from orchestrator.errors import InputError
from orchestrator.pipeline.plan import make_plan
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import write_list


@pytest.fixture
def plan_of(tmp_path):
    write_list(tmp_path, "train", [0, 1, 2] * 5)

    def plan(text, overridden=()):
        (tmp_path / "job.yaml").write_text(textwrap.dedent(text))
        document = read_document(tmp_path / "job.yaml")
        document.overridden = set(overridden)
        return make_plan(document, Workspace.at(tmp_path / "workspace"), Observer(), writable=False)

    return plan


def mistakes(plan_of, text):
    with pytest.raises(InputError) as error:
        plan_of(text)
    assert all(problem.fix for problem in error.value.problems)
    return [(problem.place.line, str(problem)) for problem in error.value.problems]


def assert_reported(found, expected):
    assert [line for line, _ in found] == list(expected), found
    for (_, text), words in zip(found, expected.values(), strict=True):
        assert words in text


def test_every_mistake_is_reported_at_once_in_the_order_of_the_file(plan_of, tmp_path):
    text = """\
        data:
          train: train.txt
          val: gone.txt
        transform:
          crop_size: 9
        network:
          layers:
            conv1: {type: Convolution, num_output: 4, kernel_size: 11}
            side: {type: ReLU, input: dta}
            fc: {type: InnerProduct, num_output: classes}
        solver:
          base_rl: 0.1
          lr_policy: exp
          max_iter: 5
          max_iter: 6
        tracking: {experimnt: x}
    """
    expected = {
        3: f"looked for {tmp_path / 'gone.txt'}",
        5: "crop",
        8: "conv1",
        9: "did you mean `data`",
        12: "did you mean `base_lr`",
        13: "needs `gamma`",
        15: "max_iter",
        16: "did you mean `experiment`",
    }
    assert_reported(mistakes(plan_of, text), expected)


def test_the_crop_and_layers_are_checked_even_without_the_data(plan_of):
    text = """\
        data: {train: gone.txt}
        convert: {resize: 8}
        transform: {crop_size: 9}
        network:
          layers:
            conv1: {type: Convolution, num_output: 4, kernel_size: 11}
    """
    assert_reported(mistakes(plan_of, text), {1: "does not exist", 3: "crop", 6: "conv1"})


def test_the_monitor_must_be_a_metric_of_the_run(plan_of):
    text = "data: {train: train.txt}\nnetwork: {preset: mlp}\nsolver: {monitor: val/acuracy}\n"
    assert_reported(mistakes(plan_of, text), {3: "did you mean `val/accuracy`"})


LAYERS = "data: {train: train.txt}\nnetwork: {layers: {fc: {type: InnerProduct, num_output: classes}}}\n"


@pytest.mark.parametrize(
    ("text", "std", "scale"),
    [("", True, 1), ("transform: {scale: 1/128}", False, 1 / 128), ("mean: {kind: none}", False, 1 / 255)],
)
def test_input_is_normalised_unless_the_file_says_how(plan_of, text, std, scale):
    pipeline = plan_of(LAYERS + text).pipeline
    assert (pipeline.mean.std, pipeline.transform.scale) == (std, scale)


@pytest.mark.parametrize(("kind", "rate", "momentum"), [("SGD", 0.01, 0.9), ("adam", 0.001, 0.9), ("AdaGrad", 0.01, 0)])
def test_each_rule_brings_its_own_defaults(plan_of, kind, rate, momentum):
    solver = plan_of(LAYERS + f"solver: {{type: {kind}}}").pipeline.solver
    assert (solver.base_lr, solver.momentum) == (rate, momentum)


def test_overriding_epochs_displaces_the_files_max_iter(plan_of):
    text = LAYERS + "solver: {max_iter: 50, epochs: 2, batch_size: 1}"
    plan = plan_of(text, [("solver", "epochs")])
    assert plan.schedule.max_iter == 2 * plan.counts["train"]
    assert_reported(mistakes(plan_of, text), {3: "both `max_iter` and `epochs`"})


def test_the_resolved_file_gives_the_same_run(plan_of):
    plan = plan_of("data: {train: train.txt}\nnetwork: {preset: lenet}\nsolver: {type: Adam, epochs: 3}")
    assert plan_of(yaml.safe_dump(plan.settings(), sort_keys=False)).run_identity == plan.run_identity
