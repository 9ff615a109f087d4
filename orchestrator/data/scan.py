"""The scan: each sample's content hashed, the validation fraction or fold held out, the fit and the audit."""

import functools
import itertools
import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.data.audit.checks import audit, unread_pixels
from orchestrator.data.columns import Fault, Faults
from orchestrator.data.findings import merged
from orchestrator.data.folds import folds_of, parts_of
from orchestrator.data.identity import identity
from orchestrator.data.manifest import Manifest
from orchestrator.data.options import SplitName, fold_numbers
from orchestrator.data.samples import Samples, Skipped
from orchestrator.data.split import Split, content_ids, divided
from orchestrator.data.unreadable import (
    fault_problems,
    skipped_from,
    skipped_in_key,
    undecodable_rows,
    unreadable_finding,
    with_damaged,
    write_skipped,
)
from orchestrator.errors import Finding, Problems
from orchestrator.formats.extras import Extras
from orchestrator.formats.text import CsvWriter
from orchestrator.rows import Rows, in_blocks
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

FORMAT = 1
SAMPLES = "samples.csv"
_FOLD = "fold.npz"


@dataclass(frozen=True)
class Scan:
    manifest: Manifest
    """Fitted to the training split."""
    splits: Mapping[SplitName, Split]
    skipped: list[Skipped]
    findings: list[Finding]
    """One of each kind at most."""
    fingerprints: dict[str, str]
    """Of each split's content, order and label indices, not of its names."""
    stored_key: str
    """Also of what stores hold besides: the names, and the user's own numbers."""
    unforeseen: Extras
    """What some image files hold, where the manifest's look at a few of them has not made room for it."""
    whole: "Scan | None" = None
    """Of a fold: the scan with all of train, of which its own train and val are views."""
    folds: np.ndarray | None = None
    """The fold of each of those samples, from 0."""

    @property
    def stored(self) -> "Scan":
        """What conversion stores. It is the same for all folds, and for a run without validation."""
        return self.whole or self

    @property
    def parts(self) -> dict[str, np.ndarray]:
        """The splits that are views of the stored train, with their positions in it."""
        fold = self.manifest.options.fold
        return parts_of(self.folds, fold_numbers(fold)[0]) if fold and self.folds is not None else {}

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(split) for name, split in self.splits.items()}

    @functools.cached_property
    def validation(self) -> str | None:
        """The same for runs that are validated on the same samples, and so can be compared."""
        return identity(self.splits["val"], self.manifest.task) if "val" in self.splits else None

    def labelled(self, name: str) -> bool:
        return any(own == name and split.labelled for own, split in self.splits.items())

    def save(self, folder: Path) -> None:
        labels = self.manifest.labels
        description = {
            "format": FORMAT,
            "counts": self.counts,
            "fingerprints": self.fingerprints,
            "labels": labels.model_dump(mode="json"),
            "findings": [asdict(finding) for finding in self.findings],
        }
        (folder / "scan.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
        with (folder / SAMPLES).open("w", encoding="utf-8", newline="") as file:
            writer = CsvWriter(file)
            writer.writerow(["split", "name", "label", "hash"])
            for name, split in self.splits.items():
                hashes = (f"0x{value:016x}" for value in content_ids(split).data)
                writer.writerows(
                    zip(itertools.repeat(name), split.names, split.label_texts(self.manifest.task), hashes)
                )
        if self.skipped:
            write_skipped(folder, self.skipped)
        if parts := self.parts:
            np.savez_compressed(folder / _FOLD, train=parts["train"], val=parts["val"])


def saved_parts(folder: Path) -> dict[str, np.ndarray]:
    """`Scan.parts`, from the scan folder of a fold."""
    with np.load(folder / _FOLD) as parts:
        return dict(parts)


def scan(manifest: Manifest, hashes: FileHashes, observer: Observer) -> Scan:
    options, convert = manifest.options, manifest.convert
    splits, skipped = sound_splits(manifest, hashes, observer)
    folds = None
    if options.fold:
        folds = folds_of(splits["train"], manifest.task, fold_numbers(options.fold)[1], options.split_seed)
    elif isinstance(options.val, float) and options.val and "val" not in splits:
        train, val = divided(splits.pop("train"), manifest.task, options.val, options.split_seed)
        splits = {"train": train, "val": val, **splits}
    unread = unread_pixels(splits, convert.pixels == "all")
    findings = merged([*manifest.findings, *unreadable_finding(skipped), *unread, *audit(splits, manifest.task, folds)])
    stored = {
        name: [_fingerprint(split, split.targets.stored if split.targets else None), _names_key(split)]
        for name, split in splits.items()
    }
    stored_key = content_key(stored, [skipped_in_key(one) for one in skipped])
    extras = Extras(int(np.bitwise_or.reduce(np.concatenate([split.extras for split in splits.values()]))))
    unforeseen = manifest.kinds["data"].unforeseen(extras, convert)
    whole = Scan(manifest, splits, skipped, findings, _fingerprints(splits), stored_key, unforeseen)
    found = whole if folds is None else _as_fold(replace(whole, whole=whole, folds=folds))
    return replace(found, manifest=manifest.fit(found.splits["train"]))


def _as_fold(found: Scan) -> Scan:
    train, parts = found.splits["train"], found.parts
    own: dict[SplitName, Split] = {"train": train.only(parts["train"]), "val": train.only(parts["val"])}
    splits = own | {name: split for name, split in found.splits.items() if name not in own}
    return replace(found, splits=splits, fingerprints=_fingerprints(splits))


def sound_splits(
    manifest: Manifest, hashes: FileHashes, observer: Observer
) -> tuple[dict[SplitName, Split], list[Skipped]]:
    """Each source's samples, hashed, and those that `on_error: skip` leaves out."""
    problems, splits, skipped = Problems(), dict[SplitName, Split](), list[Skipped]()
    with closing(manifest):
        for name, samples in manifest.sources.items():
            for note in samples.notes:
                observer.note_once(note)
            digests, faults = _hashed(samples, hashes, observer, blanks_allowed=manifest.task.allows_blanks)
            faults |= manifest.faults[name]
            for field, kind in manifest.kinds_of(name).items():
                if kind.new_data:  # No conversion follows, to try it.
                    rows = kind.doubtful(samples.columns[field], samples.sound_rows(faults))
                    faults |= undecodable_rows(samples, field, rows, kind.decode, observer)
            if faults and (manifest.options.on_error == "fail" or len(faults) == len(samples)):
                is_tried = manifest.kinds["data"].new_data
                every_fault = faults if is_tried else with_damaged(samples, faults, manifest.convert, observer)
                problems.add(*fault_problems(samples, every_fault, name))
            skipped += [*samples.left_out, *skipped_from(samples, faults)]
            whole = Split(samples, np.arange(len(samples)), digests, manifest.labelling.targets.get(name))
            splits[name] = whole.without(list(faults))
    problems.raise_any()
    return splits, skipped


def _hashed(
    samples: Samples, hashes: FileHashes, observer: Observer, blanks_allowed: bool
) -> tuple[dict[str, np.ndarray], Faults]:
    digests, faults = {}, Faults()
    for field, column in samples.columns.items():
        digests[field], found = column.digests(hashes, observer)
        is_target = field == "label" and blanks_allowed
        faults |= {row: reason for row, reason in found.items() if not (is_target and reason is Fault.NOT_FINITE)}
    return digests, faults


def _fingerprints(splits: Mapping[SplitName, Split]) -> dict[str, str]:
    return {
        name: _fingerprint(split, split.targets.values if split.targets else None) for name, split in splits.items()
    }


def _fingerprint(split: Split, labels: Rows | None) -> str:
    def hashed(table: Rows) -> str:
        digest = xxhash.xxh3_128()
        for (block,) in in_blocks(table):
            digest.update(block.tobytes())
        return digest.hexdigest()

    tables = {**split.digests, **({} if labels is None else {"label": labels})}
    return content_key({field: [table.shape, hashed(table)] for field, table in tables.items()})


def _names_key(split: Split) -> str:
    digest = xxhash.xxh3_128()
    names = iter(split.names)
    while batch := list(itertools.islice(names, 4096)):
        digest.update("\0".join([*batch, ""]).encode())
    return digest.hexdigest()
