"""The record of a training, from which MLflow, the console and the report are all made."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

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


def _whole_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]  # A kill or a full disk can cut the last line short.


def read_events(train_folder: Path, until: int | None = None) -> list[Event]:
    """The events up to an iteration, in order. Safe while training appends."""
    events = (Event(**json.loads(line)) for line in _whole_lines(train_folder / JOURNAL).splitlines())
    wanted = (event for event in events if until is None or event.iteration <= until)
    return sorted(wanted, key=lambda event: event.iteration)


class Journal:
    """Appends each kind of event once for an iteration, however often a resumed run passes it."""

    def __init__(self, train_folder: Path) -> None:
        self._path = train_folder / JOURNAL
        with self._path.open("ab") as file:
            file.truncate(len(_whole_lines(self._path)))
        self.events = {(event.kind, event.iteration): event for event in read_events(train_folder)}

    def append(self, event: Event) -> None:
        if (event.kind, event.iteration) not in self.events:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(event)) + "\n")
            self.events[event.kind, event.iteration] = event
