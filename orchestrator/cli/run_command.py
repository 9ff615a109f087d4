"""From the command line of `run` to one run, which need not wait for Hydra to load, or else to Hydra."""

import re

from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.summaries import run_and_summarise
from orchestrator.process import importing
from orchestrator.sweeps.trials import Space
from orchestrator.tracking.console import Console, PlanConsole

_NEEDS_HYDRA = re.compile(r"-|[+~]*(hydra[./]|folds)")
"""A flag, one of its own keys, or the runs of a cross-validation, which it launches."""


def run_command(arguments: list[str]) -> None:
    if any(map(_NEEDS_HYDRA.match, arguments)):
        with importing():
            from orchestrator.cli.hydra_command import hydra_command
        hydra_command(arguments)
    else:
        (only,) = Space(*parse_overrides(arguments, multirun=False), config_dir=None).grid()
        run_and_summarise(only.document, only.options, PlanConsole() if only.options.dry_run else Console())
