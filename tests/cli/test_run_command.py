"""The command up to where work would start. It runs in this process, which is quick, except where imports count."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra.experimental.callback import Callback

from orchestrator.cli import hydra_app
from orchestrator.cli.run_command import run_command
from orchestrator.errors import InputError
from orchestrator.pipeline.run_options import RunOptions
from tests.support import command, write_project


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line):
    run_command(line.split())


def refusal(line):
    with pytest.raises(InputError) as caught:
        run(line)
    return str(caught.value)


def test_a_dry_run_loads_no_slow_library(tmp_path):
    script = "import sys; from orchestrator.cli.run import main; main(); print(*sys.modules)"
    arguments = [f"pipeline={write_project(tmp_path)}", "dry_run=true"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    slow = {"tensorflow", "mlflow", "matplotlib", "pandas", "pyarrow", "scipy", "sklearn", "hydra"}
    assert "numpy" in done.stdout.split() and slow.isdisjoint(done.stdout.split())


def test_help_lists_the_keys_groups_and_pipelines_without_loading_a_library(tmp_path):
    script = "import sys; from orchestrator.cli.run import main; main(); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script, "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert all(f"{key}=" in done.stdout for key in RunOptions.model_fields)
    assert all(name in done.stdout for name in ("mytask", "lenet", "adamw", "joblib"))
    assert {"hydra", "pydantic", "numpy"}.isdisjoint(done.stderr.split())


@pytest.mark.slow
def test_a_mistake_ends_with_status_2_and_no_traceback(project):
    done = command(project, "run", "pipeline=job", "hydra.nothing=1")
    assert (done.returncode, done.stdout) == (2, "") and "Traceback" not in done.stderr


def test_cfg_prints_the_file_with_its_overrides_and_no_password(project, capsys):
    line = "pipeline=job --cfg job solver=adam solver.gamma=${solver.base_lr} tracking.uri=http://ann:secret@host"
    run(line)
    job = yaml.safe_load(capsys.readouterr().out)
    assert job["solver"].items() >= {"type": "Adam", "max_iter": 40, "gamma": "${solver.base_lr}"}.items()
    assert job["tracking"] == {"uri": "http://ann:***@host"}
    run(f"{line} --resolve --package solver")
    assert yaml.safe_load(capsys.readouterr().out)["gamma"] == 0.001


def test_a_config_dir_adds_options_to_the_groups(project, capsys):
    (project / "mine/solver").mkdir(parents=True)
    (project / "mine/solver/slow.yaml").write_text("base_lr: 1e-5")
    run("pipeline=job solver=slow --config-dir mine --cfg job")
    assert yaml.safe_load(capsys.readouterr().out)["solver"]["base_lr"] == 1e-5
    run("-m pipeline=job solver=glob(s*) --config-dir mine dry_run=true")
    assert "solver=slow" in capsys.readouterr().out


@pytest.mark.parametrize("sweep", ["", "-m seed=1,2 hydra/launcher=joblib"])
def test_a_dry_run_writes_only_its_summary(project, sweep):
    before = set(project.rglob("*"))
    run(f"pipeline=job dry_run=true {sweep} summary=摘要.json")
    assert set(project.rglob("*")) - before == {project / "摘要.json"}
    written = json.loads((project / "摘要.json").read_bytes())
    assert [each["status"] for each in (written if sweep else [written])] == ["planned"] * (2 if sweep else 1)


def test_the_mistakes_of_the_command_and_of_the_file_come_together(project):
    (project / "job.yaml").write_text((project / "job.yaml").read_text() + "trackng: {run_name: a}\n")
    said = refusal("pipeline=job solver.batch_size=0 seed=1,2 wrkspace=x network.layers.fc1.num_ouput=3")
    assert said.count("\n  fix: ") == 5
    assert all(words in said for words in ("job.yaml:", "`tracking`?", "`workspace`?", "`num_output`?", "add -m"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no pipeline was given"),
        ("job.yaml", "did you mean `pipeline=job.yaml`?"),
        ("pipeline=jbo", "did you mean `job`?"),
        ("pipeline=job --dry-run", "write `dry_run=...`"),
        ("pipeline=job --multirn", "did you mean `--multirun`?"),
        ("--config-name job", "pipeline=FILE"),
        ("pipeline=job -m --cfg job", "only one of"),
        ("pipeline=job summary=train", "no file can be written here"),
        ("pipeline=job hydra.job.chdir=true", "never changes folder"),
        ("pipeline=job hydra.nothing=(", "Error parsing override"),
        ("pipeline=job -m hydra/launcher=joblb", "did you mean `joblib`?"),
        ("pipeline=job -m hydra/launcher=joblib hydra.launcher.n_jobs=many", "Hydra: "),
        ("pipeline=job -m hydra/sweeper=optuna", "no other sweeper is needed"),
        ("pipeline=job -m seed=range(40) solver.max_iter=range(1,41)", "1,600 trials"),
    ],
)
def test_a_mistaken_command_is_explained(project, line, words):
    assert words in refusal(line)
    assert not (project / "workspace").exists()


@pytest.mark.parametrize(("line", "is_absent"), [("job.yaml", False), ("pipeline=a,b", False), ("seed=1,2", True)])
def test_a_mistyped_pipeline_is_not_also_reported_as_absent(project, line, is_absent):
    assert ("no pipeline was given" in refusal(line)) == is_absent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--cfg hydra hydra/launcher=joblib", "JoblibLauncher"),
        ("--info searchpath --config-dir .", "command-line"),
        ("--hydra-help", "hydra/launcher"),
    ],
)
def test_hydras_own_flags_print_its_settings(project, line, words):
    """In a process of its own, since --info leaves a handler on the root logger."""
    assert words in command(project, "run", *line.split()).stdout


def test_a_callback_from_the_config_dir_hears_of_a_run(project, monkeypatch):
    (project / "mine/hydra/callbacks").mkdir(parents=True)
    (project / "mine/hydra/callbacks/bell.yaml").write_text("bell: {_target_: hydra.experimental.callback.Callback}")
    heard = []
    monkeypatch.setattr(Callback, "on_run_end", lambda self, config, **_: heard.append(config.hydra.mode.name))
    run("pipeline=job dry_run=true --config-dir mine hydra/callbacks=bell")
    assert heard == ["RUN"]


def test_a_launcher_that_is_not_installed_gives_the_install_command(project, monkeypatch):
    monkeypatch.setattr(hydra_app, "_installed", lambda module: False)
    assert "pip install '.[submitit]'" in refusal("-m pipeline=job hydra/launcher=submitit_local")


def test_slurm_is_refused_where_there_is_none(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    assert "`sbatch` is not on PATH" in refusal("-m pipeline=job hydra/launcher=submitit_slurm")


def test_every_trial_is_checked_before_the_first_starts_and_a_shared_mistake_is_said_once(project):
    said = refusal("-m pipeline=job seed=1,2 solver.base_lr=0.1,-1 solver.lr_policy=fixed,step solver.gamma=0.1")
    assert said.count("\n  fix: ") == 2 and "solver.base_lr=-1: " in said and "needs `stepsize`" in said
    assert not (project / "workspace/convert").exists()


def test_a_mistake_of_some_trials_says_which(project):
    said = refusal("-m pipeline=job transform.crop_size=10 convert.resize=8,12 seed=1,2")
    assert said.count("(with convert.resize=8)") == 1


def test_a_sweep_converts_shared_data_once_even_when_forced(project):
    for force in ("null", "convert"):
        run(f"-m pipeline=job until=mean force={force} mean.kind=image,channel seed=1,2 summary=summary.json")
        stages = [each["stages"] for each in json.loads((project / "summary.json").read_bytes())]
        assert [each["convert"]["cached"] for each in stages] == [False, True, True, True]
        assert [each["mean"]["cached"] for each in stages] == [False, True, False, True]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("solver.max_iter=1.000 solver.base_lr=1.000", "write 1000 or 1"),
        ("lr=0.1", "did you mean `solver.base_lr`?"),
        ("solver.optimizer=Adam", "did you mean `type`?"),
        ("data.folder=photos", "did you mean `train`?"),
        ("solver.base_lr = 0.1", "no spaces around"),
    ],
)
def test_a_slip_is_one_mistake_with_its_fix(project, typed, words):
    message = refusal(f"pipeline=job dry_run=true {typed}")
    assert words in message and message.count("fix:") == 1


def test_a_folder_whose_name_is_not_utf8_holds_a_project(tmp_path, monkeypatch):
    write_project(tmp_path / "project", data={"val": "0.25"})
    name = os.fsdecode("小狗".encode("gbk"))
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / name))
    Path("job.yaml").rename(f"{name}.yaml")
    run(f"pipeline={name}.yaml until=mean summary=summary.json")
    assert Path(json.loads(Path("summary.json").read_bytes())["stages"]["convert"]["path"], "val_lmdb").is_dir()
