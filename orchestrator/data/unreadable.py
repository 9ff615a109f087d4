"""Telling the user of samples that cannot be read."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.columns import EMPTY, MISSING, NOT_FINITE, Faults, ImageFiles, Item
from orchestrator.data.listed import is_file
from orchestrator.data.options import SplitName
from orchestrator.data.recipe import read_item
from orchestrator.data.samples import MAX_FILES, Samples
from orchestrator.data.texts import counted
from orchestrator.data.workers import Workers, ended_abruptly
from orchestrator.errors import Finding, InputError, Problem
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.images import read_pixels
from orchestrator.formats.spreadsheet import csv_writer
from orchestrator.workspace.observer import Observer

SKIPPED_FILE = "skipped.csv"
_FIX = "mend or remove these samples, or set `data.on_error: skip` to leave them out"
_TASK_FILES = 32
_WORTH_TELLING = 3000
"""Files to decode, before which the user hears of the missing ones."""
_IN_KEYS = {MISSING: "the file is missing", EMPTY: "the file is empty", NOT_FINITE: "the sample holds NaN or infinity"}
"""The words that release 1.0 hashed, which stay when a message is reworded."""


@dataclass(frozen=True)
class Skipped:
    name: str
    source: str
    line: int | None
    reason: str

    def in_key(self) -> dict[str, Any]:
        return asdict(self) | {"reason": _IN_KEYS.get(self.reason, self.reason)}


def skipped_from(samples: Samples, faults: Faults) -> list[Skipped]:
    return [
        Skipped(samples.names[row], samples.origin.name, samples.place(row).line, faults[row]) for row in sorted(faults)
    ]


def unreadable_finding(skipped: Sequence[Skipped]) -> list[Finding]:
    if not skipped:
        return []
    message = (
        f"Left out: {counted(len(skipped), 'unreadable sample')}, such as {skipped[0].name} ({skipped[0].reason}). "
        f"All are listed in {SKIPPED_FILE}, in the convert stage's folder."
    )
    return [Finding("unreadable", len(skipped), message, tuple(sample.name for sample in skipped[:MAX_FILES]))]


def write_skipped(folder: Path, skipped: Iterable[Skipped]) -> None:
    with (folder / SKIPPED_FILE).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv_writer(file)
        writer.writerow(["name", "source", "line", "reason"])
        writer.writerows([sample.name, sample.source, sample.line, sample.reason] for sample in skipped)


def fault_problems(samples: Samples, faults: Faults, split: SplitName) -> list[Problem]:
    files = samples.columns["data"]
    missing = [row for row, reason in faults.items() if reason == MISSING]
    if not isinstance(files, ImageFiles) or not missing:
        return samples.problems(faults, _FIX)
    hints = []
    if not samples.names[missing[0]].isascii():
        hints.append("if the names above are garbled, set `data.encoding`, such as gbk")
    if len(missing) < len(samples) or len(samples) == 1:
        return samples.problems(faults, "; ".join([f"paths start from {files.root}", *hints, _FIX]))
    key = "data.root" if split == "train" else f"data.{split}_root"
    root = likely_root(files.root, samples.origin, samples.names[0])
    fix = f"set `{key}` to the folder that the paths start from" + (f", which seems to be {root}" if root else "")
    message = f"none of the {len(samples):,} listed files exists; looked for {files.path(0)}"
    return [Problem(message, "; ".join([fix, *hints]), samples.place(0))]


def likely_root(root: Path, listing: Path, name: str) -> Path | None:
    near = [folder for folder in (root, listing.parent) if folder.is_dir()]
    candidates = [
        *near,
        Path.cwd(),
        *listing.absolute().parents[:3],
        *(inner for folder in near for inner in folder.iterdir()),
    ]
    return next((folder for folder in candidates if is_file(folder, name)), None)


def with_undecodable(samples: Samples, faults: Faults, observer: Observer, whole: bool) -> Faults:
    """A run that stops for missing files names the damaged ones too."""
    rows = np.delete(np.arange(len(samples)), list(faults))
    if not isinstance(samples.columns["data"], ImageFiles) or not len(rows):
        return faults
    if faults and len(rows) > _WORTH_TELLING:
        first = samples.problems({min(faults): faults[min(faults)]}, "")[0]
        observer.warn(f"{first}. Checking the other files, to name all at once.")
    reasons = _all_reasons(samples, rows, observer, whole)
    return faults | {row: reason for row, reason in zip(rows.tolist(), reasons, strict=True) if reason}


def _all_reasons(samples: Samples, rows: np.ndarray, observer: Observer, whole: bool) -> list[str | None]:
    files, reasons = samples.columns["data"], list[str | None]()
    if len(rows) <= _TASK_FILES:
        with quiet_decoders():
            return _reasons(whole, files.items(rows))
    with Workers(len(rows)) as workers, observer.progress("Checking images", len(rows)) as advance:
        try:
            batches = np.split(rows, range(_TASK_FILES, len(rows), _TASK_FILES))
            for found in workers.map(functools.partial(_reasons, whole), map(files.items, batches)):
                reasons += found
                advance(len(found))
        except BrokenExecutor:
            raise ended_abruptly(samples.names[rows[len(reasons)]]) from None
    return reasons


def _reasons(whole: bool, items: Sequence[Item]) -> list[str | None]:
    reasons: list[str | None] = []
    for item in items:
        try:
            read_pixels(bytes(read_item(item)), whole=whole)
            reasons.append(None)
        except InputError as error:
            reasons.append(reason_of(error))
    return reasons


def reason_of(error: InputError) -> str:
    problem = error.problems[0]
    return f"{problem.message}; {problem.fix}" if "`" in problem.message + problem.fix else problem.message
