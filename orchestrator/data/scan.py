"""The scan stage: each sample's content hashed, the validation fraction held out, and the audit."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.data.audit import audit, merged, unread_pixels
from orchestrator.data.columns import NOT_FINITE, Faults
from orchestrator.data.options import SplitName
from orchestrator.data.part import Part, content_ids
from orchestrator.data.samples import Samples
from orchestrator.data.splitting import held_out
from orchestrator.data.survey import Survey
from orchestrator.data.unreadable import (
    Skipped,
    fault_problems,
    skipped_from,
    unreadable_finding,
    with_undecodable,
    write_skipped,
)
from orchestrator.errors import Finding, InputError, Problem, Problems
from orchestrator.formats.extras import Extras
from orchestrator.formats.spreadsheet import csv_writer
from orchestrator.rows import Rows, in_blocks
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

FORMAT = 1
SAMPLES = "samples.csv"


@dataclass(frozen=True)
class Scan:
    survey: Survey
    parts: Mapping[SplitName, Part]
    skipped: list[Skipped]
    findings: list[Finding]
    """One of each kind at most."""
    fingerprints: dict[str, str]
    """Of each split's content, order and label indices, not of its names."""
    stored_key: str
    """Also of what stores hold besides: the names, and the user's own numbers."""
    unforeseen: Extras
    """What some image files hold, where the survey's look at a few of them has not made room for it."""

    @property
    def key(self) -> str:
        found = [[finding.kind, finding.count, finding.files] for finding in self.findings]
        return content_key("scan", FORMAT, self.stored_key, self.fingerprints, self.survey.labels.in_key(), found)

    @property
    def counts(self) -> dict[str, int]:
        return {split: len(part) for split, part in self.parts.items()}

    def labelled(self, split: str) -> bool:
        return any(name == split and part.labelled for name, part in self.parts.items())

    def save(self, folder: Path) -> None:
        labels = self.survey.labels
        description = {
            "format": FORMAT,
            "counts": self.counts,
            "fingerprints": self.fingerprints,
            "labels": labels.model_dump(mode="json"),
            "findings": [asdict(finding) for finding in self.findings],
        }
        (folder / "scan.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
        with (folder / SAMPLES).open("w", encoding="utf-8", newline="") as file:
            writer = csv_writer(file)
            writer.writerow(["split", "name", "label", "hash"])
            for split, part in self.parts.items():
                hashes = (f"0x{value:016x}" for value in content_ids(part))
                writer.writerows(zip(itertools.repeat(split), part.names, part.label_texts(self.survey.task), hashes))
        if self.skipped:
            write_skipped(folder, self.skipped)


def scan(survey: Survey, hashes: FileHashes, observer: Observer) -> Scan:
    options, problems, whole = survey.options, Problems(), survey.convert.pixels == "all"
    parts: dict[SplitName, Part] = {}
    skipped: list[Skipped] = []
    try:
        for split, samples in survey.sources.items():
            for note in samples.notes:
                observer.note(note)
            digests, faults = _hashed(samples, hashes, observer, blanks_allowed=survey.task.allows_blanks)
            faults |= survey.faults[split]
            if faults and (options.on_error == "fail" or len(faults) == len(samples)):
                problems.add(*fault_problems(samples, with_undecodable(samples, faults, observer, whole), split))
            skipped += skipped_from(samples, faults)
            part = Part(samples, np.arange(len(samples)), digests, survey.labelling.targets.get(split))
            parts[split] = part.without(list(faults))
    finally:
        survey.close()
    problems.raise_any()
    if isinstance(options.val, float) and options.val:
        train, val = _divided(parts.pop("train"), survey, options.val)
        parts = {"train": train, "val": val, **parts}
    findings = merged(
        [*survey.findings, *unreadable_finding(skipped), *unread_pixels(parts, whole), *audit(parts, survey.task)]
    )
    fingerprints: dict[str, str] = {
        split: _fingerprint(part, part.targets.values if part.targets else None) for split, part in parts.items()
    }
    stored = {
        split: [_fingerprint(part, part.targets.stored if part.targets else None), _names_key(part)]
        for split, part in parts.items()
    }
    stored_key = content_key(stored, [one.in_key() for one in skipped])
    return Scan(survey, parts, skipped, findings, fingerprints, stored_key, _unforeseen(survey, parts))


def _unforeseen(survey: Survey, parts: Mapping[SplitName, Part]) -> Extras:
    reading, convert = survey.recipes["data"].reading, survey.convert
    if reading is None or not reading.whole:
        return Extras.NONE
    found = Extras(int(np.bitwise_or.reduce(np.concatenate([part.extras for part in parts.values()]))))
    has_its_depth = reading.depth != 8 or convert.depth
    foreseen = Extras(reading.extras | Extras.FRAMES | Extras.BITS * bool(has_its_depth))
    return Extras.NONE if found in foreseen else found


def _hashed(
    samples: Samples, hashes: FileHashes, observer: Observer, blanks_allowed: bool
) -> tuple[dict[str, np.ndarray], Faults]:
    digests, faults = {}, Faults()
    for name, column in samples.columns.items():
        digests[name], found = column.digests(hashes, observer)
        is_target = name == "label" and blanks_allowed
        faults |= {row: reason for row, reason in found.items() if not (is_target and reason == NOT_FINITE)}
    return digests, faults


def _divided(part: Part, survey: Survey, fraction: float) -> tuple[Part, Part]:
    groups = part.samples.groups
    classes = part.classes(survey.task)
    units = content_ids(part) if groups is None else groups[part.rows]
    in_val = held_out(
        units,
        np.zeros(len(part), np.int32) if classes is None else classes,
        fraction,
        survey.options.split_seed,
        grouped=groups is not None,
    )
    if not in_val.any():
        cause = "each class has a single sample" if groups is None else "the groups are too few"
        fix = "add samples, name a validation set, or write `val: 0` to train without one"
        raise InputError(Problem(f"nothing can be held out for validation: {cause}", fix, key=("data", "val")))
    return part.only(np.flatnonzero(~in_val)), part.only(np.flatnonzero(in_val))


def _fingerprint(part: Part, labels: Rows | None) -> str:
    def hashed(table: Rows) -> str:
        digest = xxhash.xxh3_128()
        for (block,) in in_blocks(table):
            digest.update(block.tobytes())
        return digest.hexdigest()

    tables = {**part.digests, **({} if labels is None else {"label": labels})}
    return content_key({name: [table.shape, hashed(table)] for name, table in tables.items()})


def _names_key(part: Part) -> str:
    digest = xxhash.xxh3_128()
    names = iter(part.names)
    while batch := list(itertools.islice(names, 4096)):
        digest.update("\0".join([*batch, ""]).encode())
    return digest.hexdigest()
