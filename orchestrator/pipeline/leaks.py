"""Leaks that a scan of today's files cannot see: through the starting weights, or through copies in another format."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from orchestrator.data.audit import HELD_OUT
from orchestrator.data.columns import FileColumn, read_item
from orchestrator.data.convert import left_out, stored_checksums, stored_reader
from orchestrator.data.kinds.image import Image
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.scan import SAMPLES, Scan
from orchestrator.data.split import Split, content_ids
from orchestrator.errors import Finding, InputError, counted
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.images import ImageReading
from orchestrator.inference.model import DESCRIPTION
from orchestrator.transforms.augmentation import LUMA_OF_BGR
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import RunIndex, all_records, run_id
from orchestrator.workspace.records import RunRecord

_SAME_PICTURE = 0.3
"""The mean difference between two savings of one picture, as a share of the picture's own variation."""


def decoded_leaks(scan: Scan, converted: Path) -> Iterator[Finding]:
    """Held-out files whose bytes are their own, and whose stored pixels are those of a training sample."""
    train = scan.splits["train"]
    are_files = isinstance(train.samples.columns["data"], FileColumn) and train.digests.keys() <= {"data", "label"}
    if not are_files or not is_whole(converted) or (stored := stored_checksums(converted, "train")) is None:
        return
    for name in sorted(HELD_OUT.keys() & scan.splits.keys()):
        if (checksums := stored_checksums(converted, name)) is not None:
            split, (kind, noun) = scan.splits[name].without(left_out(converted)[name]), HELD_OUT[name]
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
        split, (kind, noun) = scan.splits[name], HELD_OUT[name]
        checksums = stored_checksums(converted, name) if is_whole(converted) else None
        if checksums is not None:
            split = split.without(left_out(converted)[name])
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
        self._names, self._ids = list[str](), list[int]()
        listed = workspace.stage("scan", run.stages.get("scan", "")) / SAMPLES
        with suppress(OSError, csv.Error), listed.open(encoding="utf-8", newline="") as file:
            for row in (row for row in csv.DictReader(file) if row["split"] == "train"):
                self._names.append(row["name"])
                self._ids += [int(row["hash"], 16)] if "hash" in row else []

    def has(self, split: Split, checksums: np.ndarray | None) -> np.ndarray:
        """By the source's bytes; by the stored values, which saving again keeps; and by name, where pixels agree."""
        seen = np.isin(content_ids(split), np.array(self._ids, np.uint64))
        stored = stored_checksums(self._converted, "train") if is_whole(self._converted) else None
        if stored is not None and checksums is not None:
            seen |= np.isin(checksums, stored)
        if stored is not None and isinstance(split.samples.columns["data"], FileColumn):
            with suppress(OSError, ValueError), quiet_decoders():
                seen[list(self._saved_again(split, np.flatnonzero(~seen)))] = True
        elif stored is None and not self._ids and self.run.settings["data"]["train"] == str(split.samples.origin):
            seen |= np.isin(list(split.names), self._names)  # Release 1.0 kept only the rows of a store read in place.
        return seen

    def _saved_again(self, split: Split, positions: np.ndarray) -> Iterator[int]:
        names = np.delete(np.array(self._names, object), left_out(self._converted)["train"]) if self._names else ()
        places = {_stem(file): place for place, file in enumerate(names)}
        described = json.loads(self._description.read_bytes())["input"]
        if not described.get("reading"):
            return
        kind = Image.of(ImageReading(**described["reading"]), encoded=self.run.settings["convert"]["encoded"])
        read = stored_reader(self._converted, "train", kind, self.run.settings["convert"]["backend"])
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
