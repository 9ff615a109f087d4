"""Leaks that a scan of today's files cannot see: through the starting weights, or through copies in another format."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from orchestrator.data.audit.checks import HELD_OUT, leaks_between_folds
from orchestrator.data.columns import FileColumn, read_item
from orchestrator.data.convert import Stored, stored_as, stored_checksums, stored_reader
from orchestrator.data.folds import in_several_folds
from orchestrator.data.kinds.image import Image
from orchestrator.data.options import SplitName
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.scan import SAMPLES, Scan, saved_parts
from orchestrator.data.split import Split, content_ids
from orchestrator.errors import Finding, InputError, counted
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.images import LUMA_OF_BGR, ImageReading
from orchestrator.inference.model import DESCRIPTION
from orchestrator.workspace.cache import has_its_content, is_whole
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import RunIndex, all_records, run_id
from orchestrator.workspace.records import RunRecord

_SAME_PICTURE = 0.3
"""The mean difference between two savings of one picture, as a share of the picture's own variation."""


def decoded_leaks(scan: Scan, converted: Path) -> Iterator[Finding]:
    """Held-out files whose bytes are their own, and whose stored pixels are those of a training sample.

    Like the audit, it says the same for each fold.
    """
    whole, train = scan.stored, scan.stored.splits["train"]
    are_files = isinstance(train.samples.columns["data"], FileColumn) and train.digests.keys() <= {"data", "label"}
    if not are_files or (stored := _as_stored(whole, "train", converted)[1]) is None:
        return
    if scan.folds is not None:
        kept = stored_as(converted, "train", {}).kept
        read, folds = train.only(kept), scan.folds[kept]
        leaked = in_several_folds(stored, folds) & ~in_several_folds(content_ids(read), folds)
        yield from leaks_between_folds(read, leaked, "Their files differ, but their pixels are the same.")
    for name in sorted(HELD_OUT.keys() & whole.splits.keys()):
        (split, checksums), (kind, noun) = _as_stored(whole, name, converted), HELD_OUT[name]
        if checksums is not None:
            found = np.flatnonzero(np.isin(checksums, stored) & ~np.isin(content_ids(split), content_ids(train)))
            if len(found):
                message = (
                    f"Saved again from train, pixel for pixel: {len(found):,} of the "
                    f"{counted(len(split), f'{noun} sample')}, so scores will look better than they are."
                )
                yield Finding(kind, len(found), message, tuple(split.names.at_rows(found[:MAX_FILES])))


def inherited_leaks(workspace: Workspace, runs: Iterable[RunRecord], scan: Scan, converted: Path) -> Iterator[Finding]:
    """`converted` is today's convert folder, which need not be there yet."""
    earlier = [_Trained(workspace, run) for run in _with_forebears(workspace, runs)]
    for name in HELD_OUT.keys() & scan.splits.keys() if earlier else ():
        (split, checksums), (kind, noun) = _as_stored(scan, name, converted), HELD_OUT[name]
        seen, by = np.zeros(len(split), bool), list[str]()
        with closing(scan.manifest):
            for trained in earlier:
                found = trained.has(split, checksums)
                seen, by = seen | found, by + [run_id(workspace, trained.run)[:8]] * bool(found.any())
        if count := int(seen.sum()):
            message = (
                f"The starting weights were trained on {count:,} of the {counted(len(split), f'{noun} sample')}, "
                f"in run {', '.join(by)}, so scores will look better than they are. Hold out samples that it never saw."
            )
            yield Finding(kind, count, message, tuple(split.names.at_rows(np.flatnonzero(seen)[:MAX_FILES])))


def stored_by(workspace: Workspace, run: RunRecord, name: SplitName) -> Stored | None:
    """Where a run's convert folder has one of its splits. None if the workspace no longer knows."""
    scanned, converted = (workspace.stage(stage, run.stages.get(stage, "")) for stage in ("scan", "convert"))
    is_fold = "fold" in run.settings.get("data", {})
    if not is_whole(converted) or (is_fold and not has_its_content(scanned)):
        return None
    return stored_as(converted, name, saved_parts(scanned) if is_fold else {})


def _as_stored(scan: Scan, name: SplitName, converted: Path) -> tuple[Split, np.ndarray | None]:
    """The samples that have stored pixels, and their checksums; else all of them, and None."""
    stored = stored_as(converted, name, scan.parts) if is_whole(converted) else None
    if stored is None or (checksums := stored_checksums(converted, stored)) is None:
        return scan.splits[name], None
    return scan.splits[name].only(stored.kept), checksums


def _with_forebears(workspace: Workspace, runs: Iterable[RunRecord]) -> list[RunRecord]:
    found, waiting = dict[str, RunRecord](), list(runs)
    index = RunIndex(workspace, all_records(workspace) if waiting else ())
    while waiting:
        if (run := waiting.pop()).key not in found:
            found[run.key] = run
            waiting += index.started_from(run).values()
    return list({(run.stages.get("scan"), run.stages.get("convert")): run for run in found.values()}.values())


class _Trained:
    """What the workspace still knows of one run's training samples."""

    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self.run, self._description = run, run.folder(workspace) / DESCRIPTION
        self._converted = workspace.stage("convert", run.stages.get("convert", ""))
        self._stored = stored_by(workspace, run, "train")
        self._names, self._ids = list[str](), list[int]()
        listed = workspace.stage("scan", run.stages.get("scan", "")) / SAMPLES
        with suppress(OSError, csv.Error), listed.open(encoding="utf-8", newline="") as file:
            for row in (row for row in csv.DictReader(file) if row["split"] == "train"):
                self._names.append(row["name"])
                self._ids += [int(row["hash"], 16)] if "hash" in row else []

    def has(self, split: Split, checksums: np.ndarray | None) -> np.ndarray:
        """By the source's bytes; by the stored values, which saving again keeps; and by name, where pixels agree."""
        seen = np.isin(content_ids(split), np.array(self._ids, np.uint64))
        stored = stored_checksums(self._converted, self._stored) if self._stored else None
        if stored is not None and checksums is not None:
            seen |= np.isin(checksums, stored)
        if stored is not None and isinstance(split.samples.columns["data"], FileColumn):
            with suppress(OSError, ValueError), quiet_decoders():
                seen[list(self._saved_again(split, np.flatnonzero(~seen)))] = True
        elif stored is None and not self._ids and self.run.settings["data"]["train"] == str(split.samples.origin):
            seen |= np.isin(list(split.names), self._names)  # Release 1.0 kept only the rows of a store read in place.
        return seen

    def _saved_again(self, split: Split, positions: np.ndarray) -> Iterator[int]:
        assert self._stored
        names = np.array(self._names, object)[self._stored.kept] if self._names else ()
        places = {_stem(file): place for place, file in enumerate(names)}
        described = json.loads(self._description.read_bytes())["input"]
        if not described.get("reading"):
            return
        kind = Image.of(ImageReading(**described["reading"]), encoded=self.run.settings["convert"]["encoded"])
        read = stored_reader(self._converted, self._stored, kind, self.run.settings["convert"]["backend"])
        for position in positions.tolist():
            if (place := places.get(_stem(split.names[position]))) is not None:
                with suppress(InputError):
                    (file,) = split.samples.columns["data"].items(split.rows[[position]])
                    then, now = _brightness(read(place)), _brightness(kind.decode(read_item(file)))
                    if np.abs(then - now).mean() < _SAME_PICTURE * np.abs(then - then.mean()).mean():
                        yield position


def _stem(file: str) -> str:
    """Another format has another extension."""
    return file.rpartition(".")[0] or file


def _brightness(planes: np.ndarray) -> np.ndarray:
    """JPEG keeps it, and blurs colour."""
    return np.average(planes, axis=0, weights=LUMA_OF_BGR if len(planes) == 3 else None)
