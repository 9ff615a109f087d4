"""From the command line of `run` to one run, a sweep, or the configuration printed."""

import argparse
from pathlib import Path
from typing import Any

from hydra._internal.utils import get_args_parser

from orchestrator.cli.hydra_app import HydraApp, is_hydra_override
from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.summaries import check_summary_path, run_and_summarise, write_summary
from orchestrator.config.composition import overridden
from orchestrator.config.interpolation import escaped, resolve
from orchestrator.config.schema import Pipeline
from orchestrator.errors import Place, Problem, Problems, RunError, did_you_mean, hide_passwords
from orchestrator.options import each_text
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.sweeps.trials import Axis, Candidate, candidates, combinations
from orchestrator.tracking.console import Console


def run_command(arguments: list[str]) -> None:
    flags = _parse_flags(arguments)
    app = HydraApp([text for text in flags.overrides if is_hydra_override(text)], flags.config_dir)
    app.check()
    texts = [text for text in flags.overrides if not is_hydra_override(text)]
    axes, problems = parse_overrides(texts, flags.multirun, flags.config_dir)
    if flags.cfg or flags.info or flags.hydra_help:
        app.show(flags, _job(axes, problems, flags))
    elif flags.multirun:
        _sweep(app, candidates(axes, problems, flags.config_dir), texts)
    else:
        _run(app, *candidates(axes, problems, flags.config_dir))


def _run(app: HydraApp, candidate: Candidate) -> None:
    app.run(lambda: run_and_summarise(candidate.document, candidate.options, Console()))


def _sweep(app: HydraApp, found: list[Candidate], texts: list[str]) -> None:
    from orchestrator.cli.launching import HydraLauncher
    from orchestrator.sweeps.sweep import failures, run_sweep

    options, launcher = found[0].options, HydraLauncher(app)
    check_summary_path(options.summary)
    if not options.dry_run:
        launcher.check()
    results = run_sweep(found, [hide_passwords(text) for text in texts], launcher, Console())
    write_summary(options.summary, [summary for _, summary in results])
    if failed := failures(results):
        raise RunError(*failed)


def _parse_flags(arguments: list[str]) -> argparse.Namespace:
    """Hydra's flags, which may stand anywhere among the overrides."""
    parser = get_args_parser()
    parser.usage = "run pipeline=NAME|FILE [KEY=VALUE ...]; `run --help` says more"
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    problems = Problems()
    for flag in (text.partition("=")[0] for text in unknown if text.startswith("-")):
        key = flag.lstrip("-").replace("-", "_")
        is_key = key.partition(".")[0] in {"pipeline", *RunOptions.model_fields, *Pipeline.model_fields}
        fix = f"write `{key}=...`, with no dashes" if is_key else did_you_mean(flag, parser._option_string_actions)
        problems.add(Problem("unknown flag", fix, Place(flag)))
    if flags.config_path or flags.config_name or flags.experimental_rerun:
        problems.add(Problem("Hydra's main configuration cannot be replaced", "choose a file with pipeline=FILE"))
    if flags.shell_completion:
        problems.add(Problem("there is no shell completion", "`run --help` lists the pipelines, keys and groups"))
    if flags.config_dir and not Path(flags.config_dir).expanduser().is_dir():
        problems.add(Problem("no such folder", "give a folder like conf/", Place(f"--config-dir {flags.config_dir}")))
    if (flags.resolve or flags.package) and not flags.cfg:
        problems.add(Problem("--resolve and --package go with --cfg", "add --cfg job"))
    if sum(map(bool, (flags.run, flags.multirun, flags.cfg, flags.info))) > 1:
        fix = "keep one; dry_run=true lists a sweep's trials"
        problems.add(Problem("only one of --run, --multirun, --cfg and --info can be given", fix))
    problems.raise_any()
    flags.overrides += unknown
    flags.config_dir = Path(flags.config_dir).expanduser().absolute() if flags.config_dir else None
    return flags


def _job(axes: list[Axis], problems: list[Problem], flags: argparse.Namespace) -> dict[str, Any]:
    """The file with its overrides, for Hydra to print."""
    job = RunOptions().model_dump(mode="json")
    if not axes and not problems:
        return job
    written, overrides = next(combinations(axes, problems))
    document = overridden(
        written, [each for each in overrides if each.key != "pipeline"], flags.config_dir, RunOptions.model_fields
    )
    unresolved = document.content
    resolve(document)
    Problems(document.problems).raise_any()
    shown = each_text(document.content if flags.resolve else unresolved, lambda text: hide_passwords(str(text)))
    return job | (each_text(shown, escaped) if flags.resolve else shown)
