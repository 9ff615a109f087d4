"""What the pixels and the scores say against the data, as findings, as lists to work through, and as pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator.data.audit.checks import HELD_OUT
from orchestrator.data.audit.near_copies import Copies
from orchestrator.data.audit.pool import Pool
from orchestrator.data.audit.suspects import Suspects
from orchestrator.data.findings import merged
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.split import content_ids
from orchestrator.errors import Finding, counted, listing
from orchestrator.formats.text import CsvWriter

NEAR_COPIES, SUSPECT_LABELS = "near_copies.csv", "suspect_labels.csv"
_MOST_SUSPECTS_SHOWN, _MOST_PAIRS_SHOWN = 24, 12


class Exhibit(NamedTuple):
    """A sample or a pair that the report shows with a finding."""

    title: str
    remark: str
    names: list[str]
    data: list[np.ndarray]


@dataclass(frozen=True)
class DeepAudit:
    """Samples go by their numbers in the pool."""

    pool: Pool
    copies: Copies | None
    suspects: Suspects
    classes: list[str]
    folds: np.ndarray | None = None
    """Of each sample of train. With them, it says the same for each fold."""

    def findings(self) -> list[Finding]:
        return merged([*self._leak_findings(), *self._duplicate_findings(), *self._suspect_findings()])

    def leaked(self, held_out: np.ndarray, trained: np.ndarray) -> np.ndarray:
        """Whether each of the first has a copy among the second, be it exact or near."""
        return np.max(self.copies.among(trained), axis=0)[held_out] >= 0 if self.copies else held_out < 0

    def exhibits(self) -> dict[str, list[Exhibit]]:
        """By the kind of finding."""
        shown: dict[str, list[Exhibit]] = {"suspect_label": []}
        for kind, pairs in self._pairs().items():
            places = ((pair, [self._where(each) for each in pair]) for pair in pairs[:_MOST_PAIRS_SHOWN])
            shown[kind] = [self._exhibit(" and ".join(dict.fromkeys(where)), "", pair) for pair, where in places]
        for sample, label, suggested, chance in zip(
            *(each[:_MOST_SUSPECTS_SHOWN] for each in self.suspects), strict=True
        ):
            remark = f"labelled {self.classes[label]} in {self._where(sample)}, {min(chance, 0.99):.0%} likely wrong"
            shown["suspect_label"].append(self._exhibit(f"{self.classes[suggested]}?", remark, [sample]))
        return shown

    def write_lists(self, folder: Path) -> None:
        """Those that have anything in them."""
        pairs = (
            [kind, *self._cells(one), *self._cells(other)] for kind, own in self._pairs().items() for one, other in own
        )
        _write(folder / NEAR_COPIES, ["kind", "split", "input", "original_split", "original"], pairs)
        suspects = (
            [*self._cells(sample), self.classes[label], self.classes[suggested], round(float(chance), 3)]
            for sample, label, suggested, chance in zip(*self.suspects, strict=True)
        )
        _write(folder / SUSPECT_LABELS, ["split", "input", "label", "suggested", "chance_wrong"], suspects)

    def _cells(self, sample: int) -> list[str]:
        return [self.pool.place(sample)[0], self.pool.name(sample)]

    def _where(self, sample: int) -> str:
        split = self.pool.place(sample)[0]
        return f"fold {self.folds[sample] + 1}" if split == "train" and self.folds is not None else split

    def _exhibit(self, title: str, remark: str, samples: Iterable[int]) -> Exhibit:
        return Exhibit(title, remark, list(map(self.pool.name, samples)), list(map(self.pool.picture, samples)))

    def _names(self, samples: np.ndarray) -> tuple[str, ...]:
        return tuple(map(self.pool.name, list(dict.fromkeys(samples[: 2 * MAX_FILES].tolist()))[:MAX_FILES]))

    def _pairs(self) -> dict[str, np.ndarray]:
        kinds = {"near_leak": self._leaks, "near_duplicate": self._duplicates}
        return {kind: np.concatenate([np.empty((0, 2), int), *own.values()]) for kind, own in kinds.items()}

    @cached_property
    def _leaks(self) -> dict[str, np.ndarray]:
        """For each split, its samples with their originals. One with an exact copy is a `leak` already."""
        if not (copies := self.copies):
            return {}

        def pairs(held_out: np.ndarray, trained: np.ndarray) -> np.ndarray:
            exact, near = (each[held_out] for each in copies.among(trained))
            return np.column_stack([held_out, near])[(near >= 0) & (exact < 0)]

        train = self.pool.numbers("train")
        found = {name: pairs(self.pool.numbers(name), train) for name in self.pool.splits if name != "train"}
        if (folds := self.folds) is not None:
            between = [pairs(train[folds == fold], train[folds != fold]) for fold in np.unique(folds)]
            return {"train": np.concatenate(between), **found}
        return found

    @cached_property
    def _duplicates(self) -> dict[str, np.ndarray]:
        """For each split, its samples that follow a copy, with that copy. A file's second self is a `duplicate`."""
        if not self.copies:
            return {}
        found = {}
        for name, split in self.pool.splits.items():
            numbers = self.pool.numbers(name)
            exact, near = (each[numbers] for each in self.copies.among(numbers))
            earlier = np.where((near >= 0) & (near < exact), near, exact)
            new = np.sort(np.unique(content_ids(split.split), return_index=True)[1])
            found[name] = np.column_stack([numbers, earlier])[new][earlier[new] < numbers[new]]
        return found

    def _leak_findings(self) -> Iterator[Finding]:
        nouns: dict[str, str] = {name: f"{noun} sample" for name, (_, noun) in HELD_OUT.items()}
        for name, pairs in self._leaks.items():
            if len(pairs):
                samples, (one, other) = counted(len(self.pool.splits[name]), nouns.get(name, "sample")), pairs[0]
                source = "another fold" if name == "train" else "train"
                message = (
                    f"Resized, compressed or cropped from a picture in {source}: "
                    f"{len(pairs):,} of the {samples}, so scores will look better than they are. For example, "
                    f"{self.pool.name(one)} looks like a copy of {self.pool.name(other)}. {NEAR_COPIES} has each pair."
                )
                yield Finding("near_leak", len(pairs), message, self._names(pairs[:, 0]))

    def _duplicate_findings(self) -> Iterator[Finding]:
        for name, pairs in self._duplicates.items():
            if len(pairs):
                repeats, (one, other) = counted(len(pairs), "picture is", "pictures are"), map(self.pool.name, pairs[0])
                example = f"{one} looks like a copy of {other}"
                message = f"In {name}, {repeats} resized, compressed or cropped from another: {example}."
                yield Finding("near_duplicate", len(pairs), message, self._names(pairs.ravel()))

    def _suspect_findings(self) -> Iterator[Finding]:
        samples, labels, suggested, _ = self.suspects
        if len(samples):
            counts = {name: int(np.isin(samples, self.pool.numbers(name)).sum()) for name in self.pool.splits}
            message = (
                f"{counted(len(samples), 'label is', 'labels are')} probably wrong: "
                f"{listing(f'{count:,} in {name}' for name, count in counts.items() if count)}. "
                f"{self.pool.name(samples[0])} is labelled {self.classes[labels[0]]}, and looks like "
                f"{self.classes[suggested[0]]}. {SUSPECT_LABELS} has them all, the likeliest first; none was changed."
            )
            yield Finding("suspect_label", len(samples), message, self._names(samples))


def _write(path: Path, header: list[str], rows: Iterator[list]) -> None:
    if first := next(rows, None):
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            writer = CsvWriter(file)
            writer.writerows([header, first])
            writer.writerows(rows)
