"""Hydra's part of `run`: its own settings, `--cfg` and `--info`, callbacks and launchers."""

import importlib.util
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import env_override
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from orchestrator.errors import InputError, Place, Problem, did_you_mean, hide_passwords, missing_extra
from orchestrator.resources import bundled

_VERSION = "1.3"
_EXTRAS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}
_REFUSED = {
    "hydra/sweeper": ("only Hydra's basic sweeper is supported", "list the values: -m solver.base_lr=0.1,0.01"),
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

    def show(self, flags: Sequence[str], job: dict[str, Any]) -> None:
        """For the flags that print something instead of running."""
        self._main(flags, job, lambda config: None)

    def settings(self) -> DictConfig:
        """Hydra's own, as the overrides leave them."""
        _store({})
        folder = [f"hydra.searchpath=[{quoted(self.config_dir)}]"] if self.config_dir else []
        with _mistakes_explained(), hydra.initialize_config_dir(str(bundled("conf")), version_base=_VERSION):
            settings: DictConfig = hydra.compose(
                "config", [*folder, *self._all_overrides()], return_hydra_config=True
            ).hydra
        return settings

    def run(self, task: Callable[[], object]) -> None:
        """Hydra would add its own words to an error of the task, so the error is carried past it."""
        if not self.overrides and not self.config_dir:  # With nothing to compose, its start would only be a wait.
            task()
            return
        failures = []

        def guarded(config: DictConfig) -> None:
            try:
                task()
            except Exception as error:
                failures.append(error)

        self._main([], {}, guarded)
        if failures:
            raise failures[0]

    def multirun(self, task: Callable[[int], None], count: int, settings: Sequence[str]) -> None:
        """Has the launcher call `task` with each trial's index. `settings` win over the user's."""
        self._main(["--multirun", f"+trial=range({count})"], {}, lambda config: task(config.trial), settings)

    def _all_overrides(self) -> list[str]:
        chosen = [text for text in self.overrides if text.startswith("hydra/launcher=")][-1:]
        ours = [text.removeprefix("hydra/") for text in chosen if text.partition("=")[2] in _EXTRAS]
        return [*ours, *self.overrides]

    def _main(
        self, first: Sequence[str], job: dict[str, Any], task: Callable[[DictConfig], None], last: Sequence[str] = ()
    ) -> None:
        _store(job)
        typed = sys.argv
        folder = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        sys.argv = [typed[0], *folder, *first, *self._all_overrides(), *last]
        try:
            with _mistakes_explained(), env_override({"HYDRA_FULL_ERROR": "1"}):  # Or Hydra would exit by itself.
                hydra.main(str(bundled("conf")), "config", version_base=_VERSION)(task)()
        finally:
            sys.argv = typed


def _store(job: dict[str, Any]) -> None:
    ConfigStore.instance().store(group="pipeline", name="composed", node=job, package="_global_")


@contextmanager
def _mistakes_explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explained(error)) from None


def quoted(text: object) -> str:
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def _installed(module: str) -> bool:
    return all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module))


def _explained(error: Exception) -> Problem:
    said = hide_passwords(str(error) or str(error.__cause__)).strip().splitlines()[0]
    missing = re.search(r"Could not find '.*/(.*)'", said)
    if missing and (options := getattr(error, "options", None)):
        return Problem(f"Hydra: {said}", did_you_mean(missing[1], options))
    return Problem(f"Hydra: {said}", "`run --cfg hydra` shows Hydra's keys, and `run --hydra-help` its groups")
