"""Hydra's part of `run`: its own settings, `--cfg` and `--info`, callbacks and launchers."""

import importlib.util
import re
import sys
from collections.abc import Callable, Sequence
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

from orchestrator.errors import InputError, Place, Problem, did_you_mean, missing_extra
from orchestrator.pipeline.document import hide_passwords
from orchestrator.resources import bundled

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

    def run(self, task: Callable[[], None]) -> None:
        """Hydra would print a traceback for an error of the task, so it is carried past Hydra."""
        failures, typed = [], sys.argv

        def guarded(config: DictConfig) -> None:
            sys.argv = typed  # A run records its command.
            try:
                task()
            except Exception as error:
                failures.append(error)

        self._main([], {}, guarded)
        if failures:
            raise failures[0]

    def _main(self, arguments: Sequence[str], job: dict[str, Any], task: Callable[[DictConfig], Any]) -> None:
        ConfigStore.instance().store(group="pipeline", name="composed", node=job, package="_global_")
        folder = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        typed = sys.argv
        sys.argv = [typed[0], *folder, *arguments, *self.overrides]
        try:
            with env_override({"HYDRA_FULL_ERROR": "1"}):  # Otherwise Hydra ends every mistake with status 1.
                hydra.main(str(bundled("conf")), "config", version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explained(error)) from None
        finally:
            sys.argv = typed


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
