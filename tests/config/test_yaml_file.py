import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.document import read_document
from orchestrator.errors import InputError, Problem
from orchestrator.options import anchored

CLEAN = """\
# 猫和狗的分类
data:
  train: 图片/训练集.txt
  classes: ["猫", "狗"]
network:
  layers:
    fc1: {type: InnerProduct, num_output: 2}
solver:
  base_lr: 1e-3
"""
CONTENT = {
    "data": {"train": "图片/训练集.txt", "classes": ["猫", "狗"]},
    "network": {"layers": {"fc1": {"type": "InnerProduct", "num_output": 2}}},
    "solver": {"base_lr": 0.001},
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "animals.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_document(path)

    return read


def refusal(read, text):
    with pytest.raises(InputError) as caught:
        read(text)
    (problem,) = caught.value.problems
    return problem


SAVED_FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gbk": CLEAN.encode("gbk"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "ideographic spaces": CLEAN.replace("  ", "\u3000"),
    "full-width colons": CLEAN.replace("train: ", "train：").replace("solver:", "solver："),
    "smart quotes": CLEAN.replace('"猫"', "“猫”").replace('"狗"', "‘狗’"),
    "a code fence": CLEAN.replace("# 猫和狗的分类", "```yaml") + "```\n",
    "no last newline": CLEAN.rstrip(),
    "document markers": CLEAN.replace("# 猫和狗的分类", "---") + "---\n",
}


@pytest.mark.parametrize("saved", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_a_file_reads_the_same_however_it_was_saved(read, saved):
    document = read(saved)
    assert (document.content, document.problems) == (CONTENT, [])
    assert document.places["solver", "base_lr"].line == 9


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1e-3", 0.001),
        ("123456e7", "123456e7"),
        ("1E+2", 100.0),
        (".5", 0.5),
        ("-3", -3),
        ("TRUE", True),
        ("no", "no"),
        ("010", "010"),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("1/255", "1/255"),
        ("'12'", "12"),
        ("!!str 12", "12"),
        ('"said, “hi”, twice"', "said, “hi”, twice"),
        ("1e999", "1e999"),
    ],
)
def test_only_plain_numbers_and_truth_values_stop_being_text(read, written, value):
    found = read(f"key: {written}").content["key"]
    assert found == value and isinstance(found, type(value))


@pytest.mark.parametrize("written", [r"new\train.txt", r'"new\train.txt"', r"'new\train.txt'", r'"new\\train.txt"'])
def test_a_windows_path_is_relative_to_the_file_even_after_pickling(read, tmp_path, written):
    document = pickle.loads(pickle.dumps(read(f"data:\n  train: {written}")))
    assert anchored(document.content["data"]["train"]) == tmp_path / "new" / "train.txt"


def test_null_and_empty_sections_are_not_given_but_an_empty_layer_stays_to_be_reported(read):
    content = read("mean:\nsolver: {gamma: null}\nnetwork:\n  layers:\n    relu1:\n").content
    assert content == {"network": {"layers": {"relu1": {}}}}


def test_merge_keys_yield_to_a_mappings_own_and_to_earlier_ones(read):
    content = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}").content
    assert content["c"] == {"x": 3, "y": 1, "z": 2}


def test_mistakes_that_do_not_stop_the_reading_are_all_kept_with_their_lines(read):
    text = "a: 1\nb: {lr: 0,01}\na: 2\nc: {type:ReLU}\nd: !!python/object/apply:os.getcwd []\n"
    found = {problem.place.line: problem.message for problem in read(text).problems}
    assert found == {
        2: "`01` has no value",
        3: "duplicate key `a`, first given on line 1",
        4: "`type:ReLU` has no value",
        5: "the tag `!!python/object/apply:os.getcwd` is not supported",
    }


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("a:\n  b: 1\n\tc: 2\n", 3, "with a tab"),
        ("a: {b: 1\nc: 2\n", 1, "close the bracket"),
        ("a: 'b\nc: 2\n", 1, "close the quotes"),
        ("a:\n  b:1\n  c: 2\n", 2, "a colon and then a space"),
        ("a:\n  b: 1\n c: 2\n", 3, "indent the keys"),
        ("a: {b: ${c}}\n", 1, "put an interpolation in quotes"),
        ("a: {b: 1，c: 2}\n", 1, "replace `，`"),
        ("a: 1\nb\nc: 2\n", 2, "a colon and then a space"),
        ('a: 1\nb: "C:\\Users"\n', 2, "a backslash starts an escape"),
        ('a: "C:\\xray"\n', 1, "a backslash starts an escape"),
        ("a: @b\n", 1, "starts with @"),
        ("a: &x 1\nb: &x 2\n", 2, "a name of its own"),
        ("a: [1]\nb:\n  c: 1\n d: 2\n", 4, "indent the keys"),
        ("a: *.png\n", 1, "in quotes"),
        ("a: &a [*a]\n", 1, "names no anchor"),
        ("a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("cat.png 0\ndog.png 1\n", 1, "`key: value` lines"),
    ],
)
def test_broken_yaml_is_explained_at_the_line_that_broke_it(read, text, line, said):
    problem = refusal(read, text)
    assert problem.place.line == line and said in str(problem)


def doubling(first, link):
    return "\n".join([f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} " + link.replace("@", f"*a{n}") for n in range(60))])


LIMITS = {
    "size": ("a: 1\n" + "#" * 2**20, "at most 1 MB"),
    "depth": ("a: " + "[" * 100_000, "more than 50 deep"),
    "depth by aliases": (doubling("1", "[@]"), "more than 50 deep"),
    "aliases": (doubling("x", "[@, @]"), "aliases written out"),
    "empty aliases": (doubling("[]", "[@, @]"), "aliases written out"),
    "interpolations": (doubling('"${a}"', "[@, @]"), "1,000 interpolations"),
    "merges": (doubling("{x: 1}", "{<<: [@, @]}"), "aliases written out"),
}


@pytest.mark.parametrize(("text", "said"), LIMITS.values(), ids=LIMITS)
def test_a_file_past_a_limit_is_refused(read, text, said):
    assert said in str(refusal(read, text))


def test_a_problem_goes_to_its_key_or_the_nearest_parent(read):
    document = read(CLEAN)
    keys = [("network", "layers", "fc1", "absent"), ("data", "classes", 1), ("mean", "kind")]
    assert [document.place(Problem("wrong", key=key)).place.line for key in keys] == [7, 4, None]


PIECES = [*"{}[]:,-?|>#'\"\\\t\n ：“”", ": ", "\n  ", "a", "0", "&a ", "*a", "<<", "!!", "---\n", "\x00", "\x85", "%"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_gives_a_document_or_our_own_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(f"key: {text}", encoding="utf-8")
    try:
        assert isinstance(read_document(path).content, dict)
    except InputError as error:
        assert all(problem.fix and problem.place.file == path for problem in error.problems)
