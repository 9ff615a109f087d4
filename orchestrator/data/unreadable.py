"""Telling the user of samples that cannot be read."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.columns import Fault, Faults, FileColumn, Item, read_item
from orchestrator.data.kinds.kind import FieldColumns, MismatchError, kind_of
from orchestrator.data.options import ConvertOptions, SplitName
from orchestrator.data.readers.paths import names_files, near_files
from orchestrator.data.samples import MAX_FILES, Samples, Skipped
from orchestrator.data.workers import Workers, ended_abruptly
from orchestrator.errors import DAMAGED, Finding, InputError, Problem, counted, listing
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.text import CsvWriter
from orchestrator.workspace.observer import Observer

SKIPPED_FILE = "skipped.csv"
UNREADABLE, WRONG_ROOT = "unreadable", "wrong root"
"""Kinds of problem."""
_FIX = "mend or remove these samples, or set `data.on_error: skip` to leave them out"
_TASK_FILES = 32
_WORTH_TELLING = 3000
"""Files to decode, before which the user hears of the missing ones."""
_IN_KEYS: dict[str, str] = {
    Fault.MISSING: "the file is missing",
    Fault.EMPTY: "the file is empty",
    Fault.NOT_FINITE: "the sample holds NaN or infinity",
}
"""The words that release 1.0 hashed, which stay when a message is reworded."""


def skipped_in_key(sample: Skipped) -> dict[str, Any]:
    return asdict(sample) | {"reason": _IN_KEYS.get(sample.reason, sample.reason)}


def skipped_from(samples: Samples, faults: Faults) -> list[Skipped]:
    return [
        Skipped(samples.names[row], samples.origin.name, samples.place(row).line, faults[row]) for row in sorted(faults)
    ]


def unreadable_finding(skipped: Sequence[Skipped]) -> list[Finding]:
    skipped = [sample for sample in skipped if sample.reason not in (Fault.NO_LABEL, Fault.TOTAL)]  # Told by their own.
    if not skipped:
        return []
    message = (
        f"Left out: {counted(len(skipped), 'unreadable sample')}, such as {skipped[0].name} ({skipped[0].reason}). "
        f"All are listed in {SKIPPED_FILE}, in the convert stage's folder."
    )
    return [Finding("unreadable", len(skipped), message, tuple(sample.name for sample in skipped[:MAX_FILES]))]


def write_skipped(folder: Path, skipped: Iterable[Skipped]) -> None:
    with (folder / SKIPPED_FILE).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = CsvWriter(file)
        writer.writerow(["name", "source", "line", "reason"])
        writer.writerows([sample.name, sample.source, sample.line, sample.reason] for sample in skipped)


def fault_problems(samples: Samples, faults: Faults, split: SplitName) -> list[Problem]:
    files = samples.columns["data"]
    missing = [row for row, reason in faults.items() if reason is Fault.MISSING]
    if not isinstance(files, FileColumn) or not missing:
        return samples.problems(faults, _FIX, UNREADABLE)
    hints = []
    if not samples.names[missing[0]].isascii():
        hints.append("if the names above are garbled, set `data.encoding`, such as gbk")
    if len(near := near_files(files.root, samples.names[missing[0]])) > 1:
        fix = f"{listing(near)} could each be meant: write the extension or the folder too"
        return samples.problems({missing[0]: faults[missing[0]]}, fix, UNREADABLE)
    if len(missing) < len(samples) or len(samples) == 1:
        return samples.problems(faults, "; ".join([f"paths start from {files.root}", *hints, _FIX]), UNREADABLE)
    key = "data.root" if split == "train" else f"data.{split}_root"
    root = likely_root(files.root, samples.origin, samples.names[0])
    fix = f"set `{key}` to the folder that the paths start from" + (f", which seems to be {root}" if root else "")
    hints += ["to train on a table's other columns alone, put this one in `data.columns.ignore`"] * (
        samples.chosen is not None and any(each.kind == "unused_column" for each in samples.findings)
    )
    message = f"none of the {len(samples):,} listed files exists; looked for {files.path(0)}"
    return [Problem(message, "; ".join([fix, *hints]), samples.place(0), kind=WRONG_ROOT)]


def likely_root(root: Path, listing: Path, name: str) -> Path | None:
    near = [folder for folder in (root, listing.parent) if folder.is_dir()]
    candidates = [
        *near,
        Path.cwd(),
        *listing.absolute().parents[:3],
        *(inner for folder in near for inner in folder.iterdir()),
    ]
    return next((folder for folder in candidates if names_files(folder, [name])), None)


def with_damaged(samples: Samples, faults: Faults, options: ConvertOptions, observer: Observer) -> Faults:
    """A run that stops for missing files names the damaged ones too."""
    if not isinstance(samples.columns["data"], FileColumn):
        return faults
    if faults and len(samples) - len(faults) > _WORTH_TELLING:
        first = samples.problems({min(faults): faults[min(faults)]}, "")[0]
        observer.warn(f"{first}. Checking the other files, to name all at once.")
    read = functools.partial(kind_of(FieldColumns("data", [(samples, faults)], options)).read, options=options)
    return faults | undecodable_rows(samples, "data", samples.sound_rows(faults), read, observer)


def undecodable_rows(
    samples: Samples, field: str, rows: np.ndarray, decode: Callable[[Any], np.ndarray], observer: Observer
) -> Faults:
    column, errors = samples.columns[field], list[InputError | None]()
    if len(rows) <= _TASK_FILES:
        with quiet_decoders():
            errors = _errors(decode, column.items(rows)) if len(rows) else []
    else:
        batches = np.split(rows, range(_TASK_FILES, len(rows), _TASK_FILES))
        with Workers(len(rows)) as workers, observer.progress("Checking samples", len(rows)) as advance:
            try:
                for found in workers.map(functools.partial(_errors, decode), map(column.items, batches)):
                    errors += found
                    advance(len(found))
            except BrokenExecutor:
                raise ended_abruptly(samples.names[rows[len(errors)]]) from None
    mismatches = [error for error in errors if isinstance(error, MismatchError)]
    if len(mismatches) == len(samples):  # Then one message says it all.
        raise samples.failure(0, mismatches[0])
    return {row: reason_of(error) for row, error in zip(rows.tolist(), errors, strict=True) if error}


def _errors(decode: Callable[[Any], np.ndarray], items: Sequence[Item]) -> list[InputError | None]:
    errors: list[InputError | None] = [None] * len(items)
    for slot, item in enumerate(items):
        try:
            decode(read_item(item))
        except InputError as error:
            errors[slot] = error
    return errors


def reason_of(error: InputError) -> str:
    problem = error.problems[0]
    return f"{problem.message}; {problem.fix}" if problem.fix and problem.kind != DAMAGED else problem.message
