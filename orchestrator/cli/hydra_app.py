"""Hydra's part of `run`: its own settings, `--cfg` and `--info`, callbacks and launchers."""

import functools
import importlib.util
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, run_job
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from orchestrator.config.document import Document
from orchestrator.config.interpolation import escaped
from orchestrator.config.locating import files_named
from orchestrator.config.standalone import with_paths
from orchestrator.errors import InputError, Place, Problem, did_you_mean, missing_extra
from orchestrator.options import each_text
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.resources import bundled

Job = dict[str, Any]
"""A run's configuration, as Hydra prints it and hands it to callbacks."""

_CONFIG = "config"
_GROUP = "trial"
_EXTRAS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}
_REFUSED = {
    "hydra/sweeper": (
        "no other sweeper is needed",
        "list the values, or search them with Optuna: -m 'solver.base_lr=tag(log,interval(1e-5,1))' trials=16",
    ),
    "hydra.sweeper.params": ("a sweep's values are given as overrides", "list them: -m solver.base_lr=0.1,0.01"),
    "hydra.mode": ("the mode is chosen by a flag", "add -m for a sweep"),
    "hydra.job.chdir": ("a run never changes folder", "workspace=DIR says where it writes"),
}


def is_hydra_override(text: str) -> bool:
    return re.match(r"[+~]*hydra[./]", text) is not None


@dataclass(frozen=True)
class HydraApp:
    overrides: Sequence[str]
    """Those of Hydra's own keys."""
    config_dir: Path | None

    def check(self) -> None:
        for text in self.overrides:
            key, _, value = text.lstrip("+~").partition("=")
            for refused, (message, fix) in _REFUSED.items():
                if key.startswith(refused) and value not in {"basic", "false", "False"}:
                    raise InputError(Problem(message, fix, Place(text)))
            extra = _EXTRAS.get(value) if key == "hydra/launcher" else None
            if extra and not _installed(f"hydra_plugins.hydra_{extra}_launcher"):
                raise missing_extra(extra, "this launcher", Place(text))

    def show(self, flags: Namespace, job: Job) -> None:
        """For the flags that print something instead of running."""
        with self.entered(job) as (hydra, overrides):
            if flags.cfg:
                # The job comes resolved. Resolving it again would take the escapes off its plain `${`.
                hydra.show_cfg(_CONFIG, overrides, flags.cfg, flags.package, flags.resolve and flags.cfg != "job")
            elif flags.info:
                hydra.show_info(flags.info, _CONFIG, overrides)
            else:
                hydra.hydra_help(_CONFIG, get_args_parser(), Namespace(overrides=overrides))

    def settings(self) -> DictConfig:
        """Hydra's own, as the overrides leave them."""
        with self.entered({}) as (hydra, overrides):
            settings: DictConfig = hydra.compose_config(_CONFIG, overrides, RunMode.RUN).hydra
        return settings

    def run(self, task: Callable[[], object], job: Callable[[], Job]) -> None:
        """As `Hydra.run`, which would add its own words to an error of the task."""
        if not self.overrides and not self.config_dir:  # With nothing to compose, its start would only be a wait.
            task()
            return
        with self.entered(job()) as (hydra, overrides):
            config, context = _started(hydra, overrides, RunMode.RUN)
            context.callbacks.on_run_start(config=config, config_name=_CONFIG)
            result = run_job(lambda _: task(), config, "hydra.run.dir", None, context)
            context.callbacks.on_run_end(config=config, config_name=_CONFIG, job_return=result)
        if result.status == JobStatus.FAILED:
            raise result._return_value

    @contextmanager
    def entered(self, job: Job) -> Iterator[tuple[Hydra, list[str]]]:
        """The one way into Hydra, set up as `hydra.main` would, which reads only `sys.argv` and exits on a mistake."""
        version.setbase("1.3")
        _store("composed", job)
        search_path = create_config_search_path(str(bundled("conf")))
        if self.config_dir:
            search_path.prepend("command-line", f"file://{self.config_dir}", SearchPathQuery(provider="schema"))
        chosen = [text for text in self.overrides if text.startswith("hydra/launcher=")][-1:]
        ours = [text.removeprefix("hydra/") for text in chosen if text.partition("=")[2] in _EXTRAS]
        hydra = Hydra.create_main_hydra2("orchestrator", search_path)
        try:
            yield hydra, [*ours, *self.overrides]
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explained(error, [] if self.config_dir else self.overrides)) from None
        finally:
            GlobalHydra.instance().clear()


class Multirun:
    """One sweep, to Hydra's callbacks, however many times trials are launched."""

    def __init__(self, app: HydraApp) -> None:
        self._app, self.launched = app, 0
        self._begun: tuple[DictConfig, Callbacks] | None = None

    def launch(self, task: Callable[[int], object], jobs: Sequence[Job], settings: Sequence[str]) -> list[Exception]:
        """Has the launcher call `task` with each trial's index. `settings` win over the user's.

        Only the callbacks hear of a task's error. `Hydra.multirun` would end the sweep with it. The result has the
        launcher's own errors, as for a worker that died.
        """
        names = [f"number{index}" for index in range(len(jobs))]
        for name, job in zip(names, jobs, strict=True):
            _store(name, job)
        shared = functools.reduce(_shared, ({key: job[key] for key in job if key != "hydra"} for job in jobs))
        with self._app.entered(shared) as (hydra, overrides):
            overrides = [f"{_GROUP}=choice({','.join(names)})", *overrides, *settings]
            config, context = _started(hydra, overrides, RunMode.MULTIRUN)
            if self._begun is None:
                self._begun = config, context.callbacks
                context.callbacks.on_multirun_start(config=config, config_name=_CONFIG)
            sweeper: Any = Plugins.instance().instantiate_sweeper(
                config=config,
                hydra_context=HydraContext(hydra.config_loader, self._begun[1]),
                task_function=lambda _: task(names.index(HydraConfig.get().runtime.choices[_GROUP])),
            )
            sweeper.launcher = launcher = _Unheeded(sweeper.launcher, self.launched)
            self.launched += len(jobs)
            sweeper.sweep(arguments=list(config.hydra.overrides.task))
        return launcher.errors

    def end(self) -> None:
        if self._begun:
            config, callbacks = self._begun
            callbacks.on_multirun_end(config=config, config_name=_CONFIG)


def _started(hydra: Hydra, overrides: list[str], mode: RunMode) -> tuple[DictConfig, HydraContext]:
    config = hydra.compose_config(_CONFIG, [*overrides, f"hydra.mode={mode.name}"], mode, with_log_configuration=True)
    return config, HydraContext(hydra.config_loader, Callbacks(config))


@dataclass(frozen=True)
class _Unheeded:
    """A launcher whose results the sweeper does not see."""

    launcher: Launcher
    earlier: int
    """The jobs of earlier launches, which its numbers follow."""
    errors: list[Exception] = field(default_factory=list)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        try:
            self.launcher.launch(job_overrides, self.earlier + initial_job_idx)
        except Exception as error:
            if not type(error).__module__.startswith(("joblib.", "submitit.")):
                raise
            self.errors.append(error)  # The later batches still run.
        return []


def job_of(document: Document, options: RunOptions, typed: Sequence[str]) -> Job:
    """With no password in it, since launchers write it to files."""
    job = options.model_dump(mode="json") | with_paths(document.content)
    job["workspace"] = str(options.workspace.absolute())
    job["hydra"] = {"overrides": {"task": list(typed)}}
    return dict(each_text(job, lambda text: escaped(hide_passwords(str(text)))))


def _store(name: str, job: Job) -> None:
    ConfigStore.instance().store(group=_GROUP, name=name, node=job, package="_global_")


def _shared(first: Job, second: Job) -> Job:
    return {
        name: _shared(value, second[name]) if isinstance(value, dict) else value
        for name, value in first.items()
        if name in second and (value == second[name] or (isinstance(value, dict) and isinstance(second[name], dict)))
    }


def quoted(text: object) -> str:
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def _installed(module: str) -> bool:
    return all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module))


def _explained(error: Exception, overrides: Sequence[str]) -> Problem:
    said = hide_passwords(str(error) or str(error.__cause__)).strip().splitlines()[0]
    if any(files_named(text.lstrip("+").replace("=", "/"), [Path("conf")]) for text in overrides):
        return Problem(f"Hydra: {said}", "Hydra's own settings can run code, so conf/ must be named: --config-dir conf")
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        return Problem(f"Hydra: {said}", did_you_mean(error.missing_cfg_file.rpartition("/")[2], error.options))
    return Problem(f"Hydra: {said}", "`run --cfg hydra` shows Hydra's keys, and `run --hydra-help` its groups")
