"""How long a person waits for commands that do no work."""

import functools
from pathlib import Path

from benchmarks.rounds import BIN, beside_older, compare, output_of, seconds_of


def main(scratch: Path, rounds: int) -> None:
    trained, empty = scratch / "trained", scratch / "empty"
    trained.mkdir()
    empty.mkdir()
    output_of(BIN / "run", "pipeline=mytask", folder=trained)
    commands = {
        "run --help": (empty, "run", "--help"),
        "orchestrator --help": (empty, "orchestrator", "--help"),
        "dry run, first use": (empty, "run", "pipeline=mytask", "dry_run=true"),
        "cached rerun": (trained, "run", "pipeline=mytask"),
    }
    for title, (folder, program, *arguments) in commands.items():
        compare(
            title,
            "s",
            {"orchestrator": functools.partial(seconds_of, BIN / program, *arguments, folder=folder)},
            rounds,
        )


def demo(scratch: Path, rounds: int) -> None:
    beside_older(scratch, "mytask", rounds)
