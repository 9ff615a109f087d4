import re

import pytest

from orchestrator.config.schema import Pipeline
from orchestrator.config.validation import validate
from orchestrator.data.options import ConvertOptions
from orchestrator.errors import InputError
from orchestrator.network.parsing import parse_layers
from orchestrator.training.options import SolverOptions


def said(model, content, section="solver"):
    return [str(problem) for problem in validate(model, content, (section,))[1]]


def layers(**layers):
    with pytest.raises(InputError) as caught:
        parse_layers(layers)
    return caught.value.problems


def test_a_mistake_without_a_line_names_its_key_once():
    (text,) = said(SolverOptions, {"batch_size": 0})
    assert text.startswith("solver.batch_size: must be at least 1")


def test_a_dotted_key_in_a_file_is_shown_nested():
    content = {"data": {"train": __file__}, "network": {"preset": "mlp"}, "data.columns.ignore": ["id"]}
    (problem,) = validate(Pipeline, content, ())[1]
    assert problem.fix.endswith("\n    data:\n      columns:\n        ignore: ...")


def test_every_mistake_is_found_and_the_rest_is_still_usable():
    content = {"baselr": 0.1, "batch_size": 0, "max_iter": "10k", "momentum": 0.5}
    solver, problems = validate(SolverOptions, content, ("solver",))
    assert {problem.key[-1] for problem in problems} == {"baselr", "batch_size", "max_iter"}
    assert (solver.momentum, solver.batch_size) == (0.5, 64)
    assert len(content) == 4


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        ({"Base_LR": 1}, "unknown key `Base_LR` in `solver`", "did you mean `base_lr`?"),
        ({"type": "adma"}, "`adma` is not a known value", "did you mean `Adam`?"),
        ({"base_lr": "0,01"}, "expected a number, got `0,01`", "with a point"),
        ({"batch_size": 1.5}, "expected a whole number, got `1.5`", "digits only"),
        ({"momentum": 1}, "must be less than 1, got `1`", "less than 1"),
        ({"shuffle": "maybe"}, "expected true or false, got `maybe`", "write true or false"),
        ({"monitor": ["a"]}, "expected text, got ['a']", "in quotes"),
        ("base_lr:0.1", "expected keys with values", "a space after the colon"),
    ],
)
def test_a_message_says_what_was_expected_what_came_and_the_fix(content, message, fix):
    (problem,) = validate(SolverOptions, content, ("solver",))[1]
    assert message in problem.message and fix in problem.fix


def test_a_union_gives_one_message():
    assert len(said(ConvertOptions, {"encoded": "gif"}, "convert")) == 1


def test_a_mistake_between_keys_is_found_behind_a_mistake_in_one():
    content = {"backend": "hdf5", "encoded": True, "fit": "stretch"}
    assert [problem.key for problem in validate(ConvertOptions, content, ())[1]] == [("fit",), ("encoded",)]


def test_a_mistyped_key_is_not_also_reported_as_missing():
    problems = layers(
        conv={"type": "Convolution", "num_ouput": 4, "kernel_size": 3},
        conv2={"type": "Convolution", "num_output": 4, "kernelsize": 3},
    )
    assert [problem.fix for problem in problems] == ["did you mean `num_output`?", "did you mean `kernel_size`?"]


def test_a_key_is_still_missing_when_the_fix_suggests_another():
    problems = layers(fc={"type": "InnerProduct", "outputs": 2})
    assert {problem.key[-1]: problem.meant[-1:] for problem in problems} == {"outputs": ("output",), "num_output": ()}


def test_one_layers_mistake_does_not_hide_anothers():
    problems = layers(
        a={"type": "InnerProduct", "num_ouput": 4},
        b={"type": "InnerProduct"},
        c={"type": "InnerProduct", "num_output": 4, "weight_filler": {"type": "gaussian", "sdt": 1}},
        d={"type": "RelU6x"},
    )
    assert {problem.key[0]: re.split(r"\.| \(", problem.fix)[0] for problem in problems} == {
        "a": "did you mean `num_output`?",
        "b": "add it",
        "c": "did you mean `std`?",
        "d": "did you mean `ReLU`?",
    }


def test_a_missing_section_is_named():
    assert validate(Pipeline, {"network": {"preset": "lenet"}}, ())[1][0].message == "`data` is missing"
