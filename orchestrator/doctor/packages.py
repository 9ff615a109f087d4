"""What is installed, against what is declared."""

import importlib.metadata
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from packaging.requirements import Requirement

from orchestrator.errors import install_extra

PACKAGE = "orchestrator"
_CHECKED_ELSEWHERE = ("dev", "gpu")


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


def requirements(package: str, extra: str = "") -> list[Requirement]:
    """What a package needs; with `extra`, what that adds."""

    def applies(need: Requirement, extra: str) -> bool:
        return need.marker is None or need.marker.evaluate({"extra": extra})

    declared = map(Requirement, importlib.metadata.requires(package) or ())
    return [need for need in declared if applies(need, extra) and not (extra and applies(need, ""))]


def unmet(need: Requirement) -> str | None:
    try:
        version = importlib.metadata.version(need.name)
    except importlib.metadata.PackageNotFoundError:
        return f"{need.name} is not installed"
    return None if need.specifier.contains(version, True) else f"{need.name} is {version}, not {need.specifier}"


def check_packages() -> Iterator[Check]:
    metadata = importlib.metadata.metadata(PACKAGE)
    python = f"Python {platform.python_version()} ({sys.executable})"
    yield Check("ok", PACKAGE, f"{metadata['Version']}, on {python}, {platform.system()} {platform.machine()}")
    for need in requirements(PACKAGE):
        if reason := unmet(need):
            yield Check("FAIL", need.name, reason, f"run: pip install '{need}'")
    sound = (need.name for need in requirements(PACKAGE) if not unmet(need))
    yield Check("ok", "libraries", ", ".join(f"{name} {importlib.metadata.version(name)}" for name in sound))
    for extra in metadata.get_all("Provides-Extra") or ():
        if extra in _CHECKED_ELSEWHERE:
            continue
        reasons = ", ".join(filter(None, map(unmet, requirements(PACKAGE, extra))))
        subject = f"extra `{extra}`"
        yield Check("note", subject, reasons, install_extra(extra)) if reasons else Check("ok", subject, "installed")
