import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import assume, given
from hypothesis import strategies as st

from orchestrator.cli.override_grammar import parse_overrides


def values(text, multirun=False):
    (axis,), problems = parse_overrides([text], multirun)
    assert not problems
    return [override.value for override in axis]


@pytest.mark.parametrize(
    "path",
    ["数据/猫 狗", "~/data", "photos (1)/a", "photos(1)", "ann's", "a=b", r"C:\data\train.txt", "50%25", "a#b&c;d"],
)
def test_any_path_can_be_typed_as_it_is(path):
    assert values(f"data.root={path}") == [path]
    assert values(f"data.root={path},other", multirun=True) == [path, "other"]


@pytest.mark.parametrize("name", ["cats, dogs", "[old]", "1.10"])
def test_a_path_that_exists_is_one_text_whatever_it_looks_like(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    assert values(f"data.root={name}", multirun=True) == [name]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("solver.base_lr=1e-3", 0.001),
        ("network.weights=123456e7", "123456e7"),
        ("+solver.shuffle=false", False),
        ("++transform.scale=1/255", "1/255"),
        ("~solver.gamma", None),
        ("solver.gamma=null", None),
        ("data.classes=[猫,狗,'a,b']", ["猫", "狗", "a,b"]),
        ("tracking.tags={主人:ann,batch:7}", {"主人": "ann", "batch": 7}),
        ("tracking.run_name='a,b'", "a,b"),
        ("solver.snapshot=${solver.max_iter}", "${solver.max_iter}"),
        ("workspace=1e3", "1e3"),
        ("device=gpu:0,1", "gpu:0,1"),
        ("tracking.uri=http://ann:a,b%40@host", "http://ann:a,b%40@host"),
    ],
)
def test_a_value_has_hydras_meaning(text, value):
    assert values(text) == [value]


@pytest.mark.parametrize(
    ("text", "swept"),
    [
        ("seed=range(3)", [0, 1, 2]),
        ("solver.momentum=range(0.1,0.35,0.1)", [0.1, 0.2, 0.3]),
        ("solver.base_lr=sort(choice(0.1,1e-3))", [0.001, 0.1]),
        ("convert.resize=[8,8],[16,16]", [[8, 8], [16, 16]]),
        ("network=glob(resnet*,exclude=resnet20)", ["resnet18", "resnet50"]),
        ("pipeline=glob(myt*)", ["mytask"]),
    ],
)
def test_a_sweep_has_hydras_meaning(text, swept):
    assert values(text, multirun=True) == swept


def test_the_later_of_two_overrides_counts():
    axes, _ = parse_overrides(["seed=1,2", "seed=3"], multirun=True)
    assert [[override.value for override in axis] for axis in axes] == [[3]]


@pytest.mark.parametrize(
    ("text", "multirun", "words"),
    [
        ("solver.base_lr=0.1,0.01", False, "add -m"),
        ("mytask", False, "did you mean `pipeline=mytask`?"),
        ("solver.base_lr", False, "key=value"),
        ("seed=range(1,", True, "cannot list"),
        ("seed=range(0,3,0)", True, "cannot list"),
        ("solver.base_lr=interval(0,1)", False, "add -m and trials="),
        ("solver.base_lr=tag(log,interval(1,0.01))", True, "write tag(log,interval(0.01,1))"),
        ("solver.base_lr=interval(a,b)", True, "two finite numbers"),
        ("solver.base_lr=interval(0,inf)", True, "two finite numbers"),
        ("solver.base_lr=interval(false,1)", True, "two finite numbers"),
        ("solver.base_lr=0.1,interval(0.2,1)", True, "a dotted key of its own"),
        ("solver={base_lr:interval(0.2,1)}", True, "a dotted key of its own"),
        ("solver.base_lr=log(interval(0.2,1))", True, "a dotted key of its own"),
        ("solver.base_lr=interval(1)", True, "two finite numbers"),
        ("solver.base_lr=tag(log,interval(0,1))", True, "cannot reach 0"),
        ("solver.base_lr=tag(lg,interval(0.1,1))", True, "`lg` is not a known tag"),
        ("solver.batch_size=int(interval(0.1,0.9))", True, "both ends of the interval are 0"),
        ("seed=int(interval(0,9))", True, "list its values"),
        ("seed=range(1000000000)", True, "too many values"),
        ("solver=glob(x*)", True, "no values"),
        ("dry_run=true,false", True, "give one value"),
    ],
)
def test_a_mistake_is_a_problem_at_the_text_typed(text, multirun, words):
    axes, (problem,) = parse_overrides([text], multirun)
    assert not axes and str(problem.place) == text and words in str(problem)


PIECES = [*"=,[]{}()'\"\\:$~+. 猫%", "${", "a", "1", "0.5", "null", "range(", "choice(", "glob(", "int(", "sort("]
PIECES += ["interval(", "tag(log,"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.booleans())
def test_any_text_gives_values_or_a_problem(text, multirun):
    axes, problems = parse_overrides([f"seed={text}"], multirun)
    assert len(axes) + len(problems) == 1


@given(
    st.lists(st.sampled_from([*"aZe1_./-", "null", "True", "true", "false", "inf", "NaN", "int", "range"]), min_size=1)
)
def test_a_plain_word_means_what_it_means_to_hydra(parts):
    typed = "".join(parts)
    assume(typed[0] not in "1_.-")
    assert repr(values(f"key={typed}")) == repr([OverridesParser.create().parse_override(f"key={typed}").value()])
