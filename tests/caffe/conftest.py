import functools
import shlex
from contextlib import nullcontext
from pathlib import Path

import pytest

from orchestrator.caffe.tools import run_tool
from orchestrator.errors import InputError
from orchestrator.pipeline.run_options import RunOptions
from tests.caffe.projects import run_real


@pytest.fixture(autouse=True)
def in_project_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ours(capsys, monkeypatch):
    """Runs a tool in this process, and gives its log. Unless `whole`, training skips the report and MLflow."""

    def run(command, whole=False):
        options = RunOptions if whole else functools.partial(RunOptions, until="train")
        monkeypatch.setattr("orchestrator.caffe.training.RunOptions", options)
        if not whole:
            monkeypatch.setattr("orchestrator.pipeline.runner.publish", lambda *_: None)
            monkeypatch.setattr("orchestrator.pipeline.runner.following", lambda *_: nullcontext())
        capsys.readouterr()
        run_tool(shlex.split(command))
        return capsys.readouterr().err

    return run


@pytest.fixture
def refusal(ours):
    def run(command):
        with pytest.raises(InputError) as caught:
            ours(command)
        return str(caught.value)

    return run


@pytest.fixture
def real(caffe_home):
    """Runs real Caffe. Its snapshots get the prefix `theirs`."""

    def run(command):
        program, *words = shlex.split(command)
        if "solver.prototxt" in words:
            Path("real.prototxt").write_text(Path("solver.prototxt").read_text().replace('"ours"', '"theirs"'))
        return run_real(caffe_home, program, *(word.replace("solver.prototxt", "real.prototxt") for word in words))

    return run
