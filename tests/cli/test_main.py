import subprocess
import sys
from importlib.metadata import version

import pytest

from orchestrator.cli.main import main
from orchestrator.errors import install_extra
from orchestrator.resources import THREADS_VARIABLE


@pytest.fixture
def give(monkeypatch, capsys):
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def status_and_text(line):
        monkeypatch.setattr(sys, "argv", ["orchestrator", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return status_and_text


def test_the_version_is_shown(give):
    assert give("--version") == (0, f"orchestrator {version('orchestrator')}\n")


@pytest.mark.parametrize("line", ["-h", "--help", "clean -h", "caffe -h"])
def test_help_is_in_whole_sentences(give, line):
    status, text = give(line)
    assert status == 0 and text.startswith("Usage") and "...\n " not in text


@pytest.mark.parametrize("line", ["run pipeline=job.yaml", "train job.yaml"])
def test_who_asks_it_to_train_is_sent_to_run(give, line):
    status, text = give(line)
    assert status == 2 and "`run pipeline=FILE`" in text


@pytest.mark.parametrize("threads", ["all", "0", "-1", "1.5"])
def test_a_count_of_threads_that_is_none_is_explained(give, monkeypatch, threads):
    monkeypatch.setenv(THREADS_VARIABLE, threads)
    status, text = give("doctor")
    assert status == 2 and f"{THREADS_VARIABLE} is `{threads}`" in text


def test_an_extra_can_be_installed_without_a_checkout():
    assert "without a checkout: pip install 'plyvel>=" in install_extra("leveldb")


def test_the_commands_are_listed_without_loading_their_libraries():
    code = "import sys, orchestrator.cli.main; assert not {'numpy', 'pydantic', 'yaml'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
