"""Where things are in a workspace."""

import re
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

KEY = re.compile(r"[0-9a-f]{20}")
_MARKS = ("locks/clean", "locks/hashes", "locks/mlflow", "locks/examples")


@dataclass(frozen=True)
class Workspace:
    root: Path
    """Absolute. Naming a workspace creates nothing."""

    @classmethod
    def at(cls, path: Path | str) -> "Workspace":
        return cls(Path(path).expanduser().resolve())

    def exists(self) -> bool:
        """By files that only a command of ours makes: anyone may have a folder called runs/ or locks/."""
        if any((self.root / mark).is_file() for mark in _MARKS):
            return True
        described = (path for kind in ("runs/*/record.json", "scan/*/scan.json") for path in self.root.glob(kind))
        return any(KEY.fullmatch(path.parent.name) for path in described)

    @property
    def mlflow_database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def sweeps(self) -> Path:
        return self.root / "sweeps"

    def stage(self, stage: str, key: str) -> Path:
        return self.root / stage / key

    def lock(self, name: str) -> FileLock:
        """A lock between processes, which the system frees when its holder dies."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / name)
