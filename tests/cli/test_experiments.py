"""What `run` prints and tells Hydra of a pipeline that is made of several files."""

import json
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from hydra.experimental.callback import Callback
from omegaconf import OmegaConf

import orchestrator
from orchestrator.cli.hydra_app import HydraApp
from orchestrator.cli.launching import HydraLauncher
from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.run_command import run_command
from orchestrator.config.composition import overridden
from orchestrator.config.document import read_document
from orchestrator.config.standalone import standalone
from orchestrator.errors import InputError
from orchestrator.pipeline.summary import Trial
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.trials import Space
from orchestrator.workspace.observer import Observer
from tests.support import write_project

EXPERIMENT = r"""# @package _global_
defaults:
  - override /solver: adamw
x-folder: ../..
data:
  root: ../..
  train: ${data.root}/train.txt
  val: ${x-folder}/val.txt
  classes: [no, "1e-3", train]
solver:
  base_lr: 1e-5
  display: ${.max_iter}
  snapshot: ${.test_interval}
tracking:
  run_name: \${plain}
"""
BELL = "+hydra.callbacks.bell._target_=hydra.experimental.callback.Callback"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_project(tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/slow.yaml").write_text(EXPERIMENT)


def run(line):
    run_command(line.split())


def planned(line, tmp_path):
    """The folder of each stage, whose name says all that decides its result."""
    run(f"{line} dry_run=true workspace={tmp_path}/workspace summary={tmp_path}/summary.json")
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    return [stage["path"] for stage in summary["stages"].values()], summary["classes"], summary["iterations"]


@pytest.mark.parametrize("flag", ["", "--resolve"])
@pytest.mark.parametrize(
    "line",
    [
        "pipeline=job +experiment=slow solver.epochs=3 data.test=val.txt",
        "pipeline=job data.val=25% network=mlp device=cpu",
        "pipeline=mytask network.layers.drop2=null",
    ],
)
def test_what_cfg_job_prints_is_the_same_pipeline_anywhere(line, flag, tmp_path, capsys):
    run(f"{line} --cfg job {flag} workspace=elsewhere")
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "far/away/saved.yaml").write_text(capsys.readouterr().out)
    expected = planned(line, tmp_path)
    with chdir(tmp_path):
        assert planned("pipeline=far/away/saved.yaml", tmp_path) == expected


def test_cfg_job_keeps_the_interpolations_that_hold_and_names_the_commands_keys(capsys):
    run("pipeline=job +experiment=slow solver.epochs=3 until=mean --cfg job")
    printed = capsys.readouterr().out
    job = yaml.safe_load(printed)
    assert printed.startswith("# Give these on the command line: until=mean\n") and "until" not in job
    assert (job["data"]["train"], job["data"]["val"]) == ("${data.root}/train.txt", str(Path("val.txt").absolute()))
    assert (job["solver"]["snapshot"], job["solver"]["display"]) == ("${.test_interval}", 40)


def test_only_paths_are_moved_and_they_need_not_exist():
    Path("earlier").mkdir()  # Named like a run, with no weights in it.
    Path("more.yaml").write_text(
        "data: {train: {data: a, label: /b}, val: 1/5, classes: [train]}\nnetwork: {weights: [earlier, w.caffemodel]}"
    )
    content = standalone(overridden(read_document(Path("more.yaml")), [], None, ()), Path("copies"))
    assert content["data"] == {"train": {"data": "../a", "label": "/b"}, "val": "1/5", "classes": ["train"]}
    assert content["network"] == {"weights": ["earlier", "../w.caffemodel"]}


@pytest.mark.parametrize("sweep", ["", "-m seed=1,2"])
def test_the_plan_goes_to_standard_output_and_its_warnings_do_not(sweep, capsys):
    run(f"pipeline=job dry_run=true solver.gamma=0.5 {sweep}")
    output, errors = capsys.readouterr()
    assert all(words in output for words in ("Data: 36 train", "fc1", "to run")) and "Warning" not in output
    assert errors.startswith("Warning: solver.gamma has no effect") and errors.count("\n") == 1


def test_a_bases_key_is_not_doubted_where_a_later_file_made_it_idle(capsys):
    Path("fixed.yaml").write_text("defaults: [mytask]\nsolver: {lr_policy: fixed, power: 2}")
    run("pipeline=fixed dry_run=true")
    errors = capsys.readouterr().err
    assert "solver.power" in errors and "solver.gamma" not in errors


def test_a_mistake_in_an_experiment_is_at_its_line_from_python_too():
    Path("conf/experiment/bad.yaml").write_text("solver:\n  batch_size: 0")
    with pytest.raises(InputError, match=r"conf/experiment/bad.yaml:2: solver.batch_size"):
        orchestrator.run("job", {"+experiment": "bad", "dry_run": True})


def test_a_summary_does_not_replace_a_base_whose_keys_were_all_replaced():
    Path("seed.yaml").write_text("seed: 1")
    Path("top.yaml").write_text("defaults: [seed, job]\nseed: 2")
    with pytest.raises(InputError, match="inputs"):
        run("pipeline=top dry_run=true summary=seed.yaml")


def test_hydras_groups_in_conf_need_the_flag():
    Path("conf/hydra/callbacks").mkdir(parents=True)
    Path("conf/hydra/callbacks/bell.yaml").write_text("bell: {_target_: hydra.experimental.callback.Callback}")
    with pytest.raises(InputError, match="--config-dir conf"):
        run("pipeline=job dry_run=true hydra/callbacks=bell")


@pytest.fixture
def heard(monkeypatch):
    heard = []
    for hook in ("on_run_start", "on_multirun_start", "on_job_start"):
        monkeypatch.setattr(Callback, hook, lambda self, config, **_: heard.append(config))
    return heard


def test_a_callback_sees_the_configuration_of_a_run(heard):
    run(f"pipeline=job +experiment=slow dry_run=true tracking.uri=http://ann:s3cret@127.0.0.1:1 {BELL}")
    assert len(heard) == 2
    for config in heard:
        assert (config.solver.base_lr, config.solver.display, config.tracking.run_name) == (1e-5, 40, "${plain}")
        assert config.dry_run and Path(config.data.val).is_absolute() and "s3cret" not in OmegaConf.to_yaml(config)
        assert config.hydra.overrides.task[:2] == ["pipeline=job", "+experiment=slow"]


def test_a_callback_sees_what_trials_share_and_then_each_ones_own(heard, tmp_path):
    line = "pipeline=job until=scan network.layers.fc1.num_output=4,5 tracking.uri=http://ann:s3cret@127.0.0.1:1"
    jobs = [
        TrialJob(number, 2, Trial("sweep", each.name), each.document, each.options, tmp_path / f"{number}.json")
        for number, each in enumerate(Space(*parse_overrides(line.split(), True), None).grid(), 1)
    ]
    HydraLauncher(HydraApp([BELL], None))(jobs, tmp_path / "launcher", Observer(), 2)
    assert [config.network.layers.fc1.get("num_output") for config in heard] == [None, 4, 5]
    assert all(config.solver.max_iter == 40 for config in heard) and all(job.has_finished() for job in jobs)
    assert "ann:***@" in (tmp_path / "launcher/multirun.yaml").read_text()


def test_plugins_may_be_a_list():
    (axis,), _ = parse_overrides(["plugins=[a.py, '层 b.py']"], multirun=True)
    assert axis[0].value == ["a.py", "层 b.py"]


@pytest.fixture
def ended(monkeypatch):
    ended = []
    monkeypatch.setattr(Callback, "on_job_end", lambda self, config, job_return: ended.append(job_return))
    monkeypatch.setattr(Callback, "on_multirun_end", lambda self, **_: ended.append("the sweep's end"))
    return ended


def test_a_callback_gets_a_runs_summary_or_its_error(ended, capsys):
    run(f"pipeline=job dry_run=true {BELL}")
    with pytest.raises(InputError, match="batch_size") as caught:
        run(f"pipeline=job solver.batch_size=0 {BELL}")
    done, failed = ended
    assert (done.status.name, done.return_value.status) == ("COMPLETED", "planned")
    assert (failed.status.name, failed._return_value) == ("FAILED", caught.value)
    assert done.cfg.workspace == str(Path("workspace").absolute()) and "Error executing" not in capsys.readouterr().err


def test_a_callback_hears_of_a_failed_trial_and_the_sweep_goes_on(ended, tmp_path, capsys):
    found = Space(*parse_overrides(["pipeline=job", "until=scan", "solver.batch_size=0,4"], True), None).grid()
    jobs = [
        TrialJob(number, 2, Trial("sweep", each.name), each.document, each.options, tmp_path / f"{number}.json")
        for number, each in enumerate(found, 1)
    ]
    with HydraLauncher(HydraApp([BELL], None)) as launch:
        for job in jobs:  # As the rounds of a search.
            launch([job], tmp_path / "launcher", Observer(), 2)
    failed, done, _ = ended
    assert [each.hydra_cfg.hydra.job.num for each in (failed, done)] == [0, 1]
    assert failed.status.name == "FAILED" and "batch_size" in str(failed._return_value)
    assert done.return_value == jobs[1].summary() and "Error executing" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("postgresql://u:${oc.env:PW}@h.invalid/db", None),
        ("postgresql://${oc.env:PW}:${oc.env:PW}@h.invalid/db?password=${oc.env:PW}", None),
        ("postgresql://u:${oc.env:PW,hunter2}@h.invalid/db", "postgresql://u:${oc.env:PW,***}@h.invalid/db"),
        ("postgresql://${oc.env:PW}:hunter2@h.invalid/db", "postgresql://${oc.env:PW}:***@h.invalid/db"),
    ],
)
def test_an_interpolation_is_not_hidden_as_a_password(written, printed, monkeypatch, capsys):
    monkeypatch.setenv("PW", "s3cret")
    Path("top.yaml").write_text(f"defaults: [job]\ntracking:\n  uri: {written}")
    run("pipeline=top --cfg job")
    assert yaml.safe_load(capsys.readouterr().out)["tracking"]["uri"] == (printed or written)
    run("pipeline=top --cfg job --resolve")
    assert ":***@h.invalid" in capsys.readouterr().out
