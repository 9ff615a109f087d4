"""The `run` command."""

import atexit
import gc
import sys

from orchestrator.cli.exits import explained_exit
from orchestrator.process import importing
from orchestrator.slurm import requeuing_script


def main() -> None:
    # Help needs none of the libraries, and so is quick.
    with explained_exit():
        if "--version" in sys.argv[1:]:
            from importlib.metadata import version

            print("orchestrator", version("orchestrator"))
        elif {"-h", "--help"}.isdisjoint(sys.argv[1:]):
            with requeuing_script():
                with importing():
                    from orchestrator.cli.run_command import run_command
                atexit.register(gc.freeze)  # No search for garbage on the way out, either.
                run_command(sys.argv[1:])
        else:
            print(_help_text())


def _help_text() -> str:
    from orchestrator.config.locating import EXPERIMENT, group_options, named_pipelines, own_groups

    own = [group for group in own_groups() if group not in {"network", "solver", EXPERIMENT} and group_options(group)]
    own_lines = "".join(f"  {f'{group}=NAME':<20} {', '.join(group_options(group))}\n" for group in own)
    experiments = f": {', '.join(found)}" if (found := group_options(EXPERIMENT)) else ""

    return f"""\
Train a network from one YAML file. Finished work is not done again, and a killed run goes on.

Usage:
  run pipeline=NAME|FILE [KEY=VALUE ...]
  run pipeline=animals.yaml solver.base_lr=0.001 network.layers.conv1.num_output=64
  run -m pipeline=mytask solver.base_lr=0.1,0.01 solver.batch_size=32,64
  run -m pipeline=mytask 'solver.base_lr=tag(log,interval(1e-5,1))' solver.batch_size=16,64 trials=16

Pipelines (pipelines/NAME.yaml here, else the bundled one; `orchestrator init DATA --out FILE` writes one):
  {", ".join(named_pipelines())}

Keys of the run:
  workspace=DIR        where everything is written; default ./workspace
  device=auto          or cpu, gpu, gpu:1, gpu:0+2, gpu:all
  dry_run=true         check the file and the data, and print the plan
  until=STAGE          stop after this stage, such as convert or train; a dry run lists them
  force=STAGE          do that stage and those after it again
  summary=FILE         write the summary as JSON; for a sweep, a list of them
  plugins=FILE.py      run this Python file for your own layers and losses; [A.py,B.py] for several
  trials=N             with -m: search interval(a,b), int(interval(a,b)) or tag(log,interval(a,b)) with N trials
  folds=K              cross-validate on K parts of data.train, in place of data.val

Any key of the pipeline file can be given too, whether or not the file has it, and KEY=null removes one.
`orchestrator schema` describes them all.

Groups (your own options are conf/GROUP/NAME.yaml here, for `experiment` and for any section):
  +experiment=NAME     is laid over the whole file, or is a whole pipeline{experiments}
  network=NAME         replaces the file's network: {", ".join(group_options("network"))}
  solver=NAME          is laid over the file's solver: {", ".join(group_options("solver"))}
{own_lines}  hydra/launcher=NAME  runs a sweep's trials side by side: joblib, submitit_local, submitit_slurm

Flags:
  -m, --multirun       sweep every combination of a,b,c or range(1,4) or glob(*), or search intervals
  --cfg job            print it all as one file, to save and run; --resolve also fills in ${{...}}
  --config-dir DIR     a folder like conf/, which wins over it and may hold Hydra's own groups
  --hydra-help         Hydra's other flags

Exit status: 0 done, 2 the input is at fault, 1 the run or a trial failed, 130 or 143 interrupted.
To look at the results and use them: orchestrator --help"""


if __name__ == "__main__":
    main()
