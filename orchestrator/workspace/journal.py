"""The record of a training, from which MLflow, the console and the report are all made."""

import functools
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from orchestrator.system import flush_to_disk

JOURNAL = "journal.jsonl"


@dataclass(frozen=True)
class Event:
    """Something measured on the weights as they were after `iteration` updates, as Caffe counts."""

    kind: Literal["train", "val", "snapshot"]
    iteration: int
    metrics: dict[str, float] = field(default_factory=dict)
    """By their names in MLflow: train/loss, val/accuracy, lr."""
    outputs: dict[str, float] = field(default_factory=dict)
    """The network's own losses and metrics by blob name: of the last batch, or of the whole validation."""
    time: float = field(default_factory=time.time)
    format: Literal[1] = 1


_adapter = functools.cache(TypeAdapter)


def _whole_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]  # A kill or a full disk can cut the last line short.


def _read(train_folder: Path) -> tuple[list[Event], int]:
    """The sound events, and the count of the other lines."""
    events, lines = [], _whole_lines(train_folder / JOURNAL).splitlines()
    for line in lines:
        with suppress(ValueError):
            events.append(_adapter(Event).validate_json(line))
    return events, len(lines) - len(events)


def read_events(train_folder: Path, until: int | None = None) -> list[Event]:
    """The events up to an iteration, in order. Safe while training appends."""
    wanted = (event for event in _read(train_folder)[0] if until is None or event.iteration <= until)
    return sorted(wanted, key=lambda event: event.iteration)


def damaged_lines(train_folder: Path) -> int:
    return _read(train_folder)[1]


def latest_metrics(events: Iterable[Event]) -> dict[str, float]:
    """The last value of each figure of a split, such as val/loss."""
    return {name: value for event in events for name, value in event.metrics.items() if "/" in name}


class Journal:
    """Appends each kind of event once for an iteration, however often a resumed run passes it."""

    def __init__(self, train_folder: Path) -> None:
        self._path = train_folder / JOURNAL
        with self._path.open("ab") as file:
            file.truncate(len(_whole_lines(self._path)))
        self.events = {(event.kind, event.iteration): event for event in read_events(train_folder)}

    def append(self, event: Event) -> None:
        if (event.kind, event.iteration) not in self.events:
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(json.dumps(asdict(event)) + "\n")
            self.events[event.kind, event.iteration] = event
            if event.kind == "snapshot":  # A run that goes on from it will not pass the earlier events again.
                flush_to_disk(self._path)
