"""Which of a run's snapshots `--snapshot` means."""

from collections.abc import Collection

from orchestrator.errors import InputError, Problem


def choose_snapshot(wanted: str | int | None, kept: Collection[int], best: int | None, run: str) -> int:
    if not kept:
        raise InputError(Problem(f"{run} has no snapshots left", "give its `run` command again"))
    fix = "use one of the iterations that it has kept: " + ", ".join(map(str, sorted(kept)))
    if str(wanted).casefold() == "best":
        if best is None:
            raise InputError(Problem(f"{run} has no best snapshot, since it was never validated", fix))
        wanted = best
    if not str(wanted).isdecimal():
        raise InputError(Problem(f"a snapshot is `best` or an iteration, not `{wanted}`", fix))
    if (iteration := int(str(wanted))) not in kept:
        raise InputError(Problem(f"{run} has no snapshot of iteration {wanted}", fix))
    return iteration
