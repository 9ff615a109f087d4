import pytest

from orchestrator.caffe.flags import parse_flags
from orchestrator.caffe.tools import TOOLS, ConvertImageset, Train, run_tool


@pytest.mark.parametrize(
    "words",
    [
        "-solver s --shuffle=false -gpu 0,1",
        "--solver s --noshuffle --gpu=0,1",
        "-gpu=0,1 -shuffle=0 -solver=s --logtostderr -v 2",
        "--solver=first --solver=s -noshuffle --alsologtostderr=1 --gpu 0,1 --sigint-effect STOP",
    ],
)
def test_every_spelling_means_the_same(words):
    assert parse_flags(Train, "train", words.split()) == Train(solver="s", shuffle=False, gpu="0,1")


def test_a_switch_does_not_take_the_next_word_and_flags_may_follow_arguments():
    flags = parse_flags(ConvertImageset, "convert_imageset", ["--shuffle", "", "list", "-gray", "--", "-db"])
    assert (flags.root, flags.list, flags.db, flags.shuffle, flags.gray) == ("", "list", "-db", True, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -sovler s", "did you mean `--solver`"),
        ("train", "needs --solver"),
        ("train -solver", "needs a value"),
        ("-solver nowhere train", "nowhere does not exist"),
        ("train -solver s -shuffle false", "--shuffle=false"),
        ("train -solver s -gpu first", "write 0, or 0,1, or all"),
        ("time -model m -iterations 0", "--iterations=0"),
        ("convert_imageset root list", "needs DB"),
        ("trian", "did you mean `train`"),
    ],
)
def test_mistakes(refusal, command, message):
    assert message in refusal(command)


def test_the_old_way_to_name_no_gpu():
    assert parse_flags(TOOLS["train"][0], "train", ["-solver", "s", "-gpu", "-1"]).gpu == ""


@pytest.mark.parametrize("tool", TOOLS)
def test_help_names_every_flag(tool, capsys):
    run_tool([tool, "-help"])
    shown = capsys.readouterr().out.lower()
    assert all(name in shown for name in TOOLS[tool][0].model_fields)
