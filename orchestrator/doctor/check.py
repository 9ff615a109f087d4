"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    state: Literal["ok", "note", "FAIL"]
    """A note is something missing that not everyone needs."""
    subject: str
    finding: str
    fix: str = ""

    def __str__(self) -> str:
        line = f"{self.state:<5} {self.subject}: {self.finding}"
        return f"{line}\n      fix: {self.fix}" if self.fix else line
