"""The files of a run or a logged model, made to agree with the workspace."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from orchestrator.passwords import hide_passwords
from orchestrator.system import path_of_uri
from orchestrator.tracking.contents import SNAPSHOTS, SourceFile
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import replacing

RANKING = "ranking.csv"
MODEL = "model"
MLMODEL = "MLmodel"
"""MLflow's description of a model. It is sent last, so it shows that the rest has arrived."""


class Artifacts:
    def __init__(self, store: Store, uri: str) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # Not through the client, which cannot delete, and remembers a run's folder after the workspace has moved.
        self._repository = get_artifact_repository(uri, tracking_uri=store.uri)
        self._folder = path_of_uri(uri) if store.is_local else None

    def has(self, name: str) -> bool:
        return any(entry.path == name for entry in self._repository.list_artifacts())

    def remove(self, name: str) -> None:
        if self.has(name):
            self._repository.delete_artifacts(name)

    def mirror(
        self, wanted: Mapping[str, SourceFile], sent: Mapping[str, tuple[int, int]], prune: bool
    ) -> Iterator[str]:
        """Sends what is new, changed or missing, and yields each name as it arrives."""
        listed = (*self._repository.list_artifacts(), *self._repository.list_artifacts(SNAPSHOTS))
        sizes = {entry.path: entry.file_size for entry in listed if not entry.is_dir}
        for name in sizes.keys() - wanted.keys():
            if prune and name.startswith(f"{SNAPSHOTS}/"):
                self._repository.delete_artifacts(name)
        for name, source in wanted.items():
            if sent.get(name) != source.stamp or sizes.get(name) != source.stamp[0]:
                try:
                    self.send(source.path, name)
                except Exception:
                    if source.path.exists():
                        raise
                else:
                    yield name

    def send(self, path: Path, name: str) -> None:
        if self._folder is None:
            self._repository.log_artifact(str(path), name.rpartition("/")[0] or None)
            return
        # A link takes no space. It is safe since the workspace replaces its files and never writes into them.
        with replacing(self._folder / PurePosixPath(name)) as partial:
            partial.unlink(missing_ok=True)
            try:
                partial.hardlink_to(path)
            except OSError:  # FAT and some network disks have no links.
                shutil.copyfile(path, partial)

    def send_ranking(self, table: list[dict[str, Any]]) -> None:
        from orchestrator.formats.text import CsvWriter

        header, text = list(dict.fromkeys(name for row in table for name in row)), io.StringIO()
        writer = CsvWriter(text)
        writer.writerow(header)
        writer.writerows([row.get(name) for name in header] for row in table)
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / RANKING).write_text(hide_passwords(text.getvalue()), encoding="utf-8", newline="")
            self.send(Path(folder) / RANKING, RANKING)
