"""What Windows and macOS lack, or do in another way."""

import ast
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from orchestrator import system
from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.config.overrides import Override
from tests.conftest import ROOT
from tests.like_windows.not_on_windows import NOT_ON_WINDOWS
from tests.support import BIN, command, run_here, wait_until, write_project
from tests.test_structure import NODES

MODULES = {"fcntl", "pwd", "grp", "resource", "termios", "select", "msvcrt", "winreg", "shlex"}
OTHER_MEANINGS = {"os.kill", "os.getppid", "os.fsync", "os.O_BINARY", "signal.SIGBREAK", "os.name", "os.path.relpath"}
OF_ANY_OBJECT = {"start_new_session", "pass_fds", "preexec_fn", "creationflags", "st_blocks", "get_context", "madvise"}


def names_in(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    if isinstance(node, ast.Attribute):
        return [ast.unparse(node)]
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("getattr", "hasattr"):
        return [f"{ast.unparse(node.args[0])}.{getattr(node.args[1], 'value', '')}"]
    return [node.arg] if isinstance(node, ast.keyword) and node.arg else []


def is_of_one_system(name):
    module, _, attribute = name.rpartition(".")
    is_lacking = module in NOT_ON_WINDOWS and NOT_ON_WINDOWS[module].fullmatch(attribute)
    return is_lacking or name in MODULES | OTHER_MEANINGS or attribute in OF_ANY_OBJECT


def test_one_module_has_all_the_calls_that_differ_between_systems():
    using = {
        (path.as_posix(), name)
        for path, nodes in NODES.items()
        for node in nodes
        for name in names_in(node)
        if is_of_one_system(name)
    }
    assert {("system.py", "os.pread"), ("system.py", "os.O_NONBLOCK")} <= using
    assert sorted(each for each in using if each[0] != "system.py") == []


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(system, "IS_WINDOWS", True)


@pytest.mark.parametrize("path", [r"C:\my work\é%20\mlartifacts", r"\\server\share\my work"])
def test_an_artifacts_address_leads_back_to_its_drive_or_share(on_windows, path):
    assert system.path_of_uri(PureWindowsPath(path).as_uri()).as_posix() == PureWindowsPath(path).as_posix()


def test_the_backslashes_of_a_share_pass_through_an_override(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(share := r"\\server\photos").mkdir()
    assert parse_overrides([f"data.root={share}"], multirun=False) == ([[Override("data.root", share)]], [])


def test_a_suggested_command_has_the_quotes_of_windows(on_windows):
    words = ["run", r"pipeline=C:\jobs\a.yaml", "workspace=C:\\my work\\", "seed=1,2", 'tracking.run_name="a"']
    typed = r'run pipeline=C:\jobs\a.yaml "workspace=C:\my work\\" "seed=1,2" "tracking.run_name=\"a\""'
    assert system.command_line(*words) == typed


def test_windows_is_asked_again_while_it_refuses_and_no_other_system_is(monkeypatch):
    def refuses_twice():
        if refusals.pop():
            raise PermissionError
        return "done"

    refusals = [False, True, True, True]
    with pytest.raises(PermissionError):
        system.patiently(refuses_twice)
    monkeypatch.setattr(system, "IS_WINDOWS", True)
    assert system.patiently(refuses_twice) == "done"


JOB = ["pipeline=job.yaml", "device=cpu", "solver={max_iter:1000,test_interval:0,display:10,snapshot:500}"]
COMMANDS = """
import json, sys
from orchestrator import system
from orchestrator.cli import main, run

assert system.IS_WINDOWS and not system.WARNING_SIGNALS
for sys.argv in json.loads(sys.argv[1]):
    try:
        (run if sys.argv[0] == "run" else main).main()
    except SystemExit as end:
        assert not end.code, sys.argv
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the imitation of Windows reads /proc")
def test_a_run_stops_goes_on_predicts_and_sweeps_under_the_rules_of_windows(tmp_path):
    pipeline = write_project(folder := tmp_path / "my work é")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests/like_windows"), "PYTHONWARNDEFAULTENCODING": "1"}
    environment["PYTHONIOENCODING"] = "cp1252"
    (folder / "猫.png").write_bytes((folder / "val/0.png").read_bytes())
    with subprocess.Popen([BIN / "run", *JOB], cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(path.stat().st_size for path in folder.glob("workspace/train/*/journal.jsonl")), process)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130

    frozen = ["network.freeze=fc1", "network.weights=job", "solver.max_iter=20", "force=convert"]
    commands = [
        ["run", *JOB, "summary=summary.json"],
        ["orchestrator", "predict", "job", "猫.png"],
        ["run", "-m", *JOB[:2], *frozen, "seed=1,2", "summary=sweep.json"],
        ["orchestrator", "clean", "--yes"],
    ]
    done = command(folder, "python", "-c", COMMANDS, json.dumps(commands), env=environment, errors="replace")
    assert done.returncode == 0 and "Warning: MLflow" not in done.stderr, done.stderr
    package = re.escape(str(Path(system.__file__).parent))
    assert not re.findall(rf"{package}.*EncodingWarning.*\n(?!.*devnull)", done.stderr)
    assert "\n猫.png,0," in done.stdout

    resumed, trials = (json.loads((folder / name).read_bytes()) for name in ("summary.json", "sweep.json"))
    solver = {"max_iter": 1000, "test_interval": 0, "snapshot": 0}
    unbroken = run_here(pipeline, solver=solver, workspace=tmp_path / "unbroken", until="train")
    assert resumed["resumed_from"] > 0 and resumed["weights_sha256"] == unbroken.weights_sha256
    assert [(trial["status"], "features" in trial["stages"]) for trial in trials] == [("finished", True)] * 2
