"""The command lines of `run` that need Hydra: its flags and keys, a sweep, or the configuration printed."""

import argparse
from pathlib import Path

from hydra._internal.utils import get_args_parser

from orchestrator.cli.hydra_app import HydraApp, Job, is_hydra_override, job_of
from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.summaries import check_summary_path, run_and_summarise, write_summary
from orchestrator.config.composition import overridden
from orchestrator.config.interpolation import without_written_passwords
from orchestrator.config.schema import Pipeline
from orchestrator.config.standalone import standalone
from orchestrator.errors import Place, Problem, Problems, RunError, did_you_mean
from orchestrator.options import each_text
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.sweeps.trials import Axis, Space, chosen_pipeline, read_pipelines
from orchestrator.system import command_line
from orchestrator.tracking.console import Console, PlanConsole
from orchestrator.tracking.tables import shown_safely


def hydra_command(arguments: list[str]) -> None:
    flags = _parse_flags(arguments)
    app = HydraApp([text for text in flags.overrides if is_hydra_override(text)], flags.config_dir)
    app.check()
    texts = [text for text in flags.overrides if not is_hydra_override(text)]
    axes, problems = parse_overrides(texts, flags.multirun, flags.config_dir)
    if flags.cfg or flags.info or flags.hydra_help:
        app.show(flags, _job(axes, problems, flags))
        return
    space = Space(axes, problems, flags.config_dir)
    console = PlanConsole() if space.options.dry_run else Console()
    if flags.multirun or space.options.folds:
        _sweep(app, space, texts, console)
    else:
        (only,) = space.grid()
        app.run(
            lambda: run_and_summarise(only.document, only.options, console),
            lambda: job_of(only.document, only.options, texts),
        )


def _sweep(app: HydraApp, space: Space, texts: list[str], console: Console) -> None:
    from orchestrator.cli.launching import HydraLauncher
    from orchestrator.sweeps.sweep import run_sweep

    check_summary_path(space.options.summary)
    with HydraLauncher(app, texts) as launcher:
        if not space.options.dry_run:
            launcher.check()
        outcome = run_sweep(space, [hide_passwords(text) for text in texts], launcher, console)
    write_summary(space.options.summary, [summary for _, summary in outcome.results])
    if outcome.failures:
        raise RunError(*outcome.failures)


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


def _job(axes: list[Axis], problems: list[Problem], flags: argparse.Namespace) -> Job:
    """The file with its overrides, for Hydra to print. The command's own keys are left out: no file may have them."""
    if not axes and not problems:
        return {}
    overrides = [axis[0] for axis in axes]
    written = chosen_pipeline(read_pipelines(axes, problems), overrides)
    document = overridden(
        written, [each for each in overrides if each.key != "pipeline"], flags.config_dir, RunOptions.model_fields
    )
    job = each_text(standalone(document, resolved=flags.resolve), without_written_passwords)
    for warning in document.warnings:
        Console().warn(warning)
    if (own := [str(each) for each in overrides if each.key in RunOptions.model_fields]) and flags.cfg == "job":
        print(f"# Give these on the command line: {shown_safely(command_line(*own))}")
    return dict(job)
