"""A run's files and model, made to agree with the workspace."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from orchestrator.tracking import local
from orchestrator.tracking.client import Client
from orchestrator.tracking.contents import SNAPSHOTS, Source
from orchestrator.tracking.experiments import Run
from orchestrator.tracking.store import Store, without_password
from orchestrator.workspace.files import replacing

RANKING = "ranking.csv"


class Artifacts:
    def __init__(self, store: Store, run: Run) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # Not through the client, which cannot delete, and remembers a run's folder after the workspace has moved.
        self._repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=store.uri)
        self._folder = local.folder_of(run.info.artifact_uri) if store.is_local else None

    def mirror(self, wanted: Mapping[str, Source], sent: Mapping[str, tuple[int, int]], prune: bool) -> Iterator[str]:
        """Sends what is new, changed or missing, and yields each name as it arrives."""
        listed = (*self._repository.list_artifacts(), *self._repository.list_artifacts(SNAPSHOTS))
        sizes = {entry.path: entry.file_size for entry in listed if not entry.is_dir}
        for name in sizes.keys() - wanted.keys():
            if prune and name.startswith(f"{SNAPSHOTS}/"):
                self._repository.delete_artifacts(name)
        for name, source in wanted.items():
            if sent.get(name) != source.stamp or sizes.get(name) != source.stamp[0]:
                try:
                    self._send(source.path, name)
                except Exception:
                    if source.path.exists():
                        raise
                else:
                    yield name

    def _send(self, path: Path, name: str) -> None:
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
        from orchestrator.formats.spreadsheet import csv_writer

        header, text = list(dict.fromkeys(name for row in table for name in row)), io.StringIO()
        writer = csv_writer(text)
        writer.writerow(header)
        writer.writerows([row.get(name) for name in header] for row in table)
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / RANKING).write_text(without_password(text.getvalue()), encoding="utf-8", newline="")
            self._send(Path(folder) / RANKING, RANKING)


def send_model(client: Client, store: Store, run: Run, folder: Path) -> None:
    """Logs the model unless the run has it whole. What a kill or a deletion left of one is removed."""
    from orchestrator.tracking.logged_model import log_model

    # A model becomes the run's output after its last file has arrived, and that cannot be undone.
    arrived = {output.model_id for output in run.outputs.model_outputs} if run.outputs else set()
    whole = False
    for model in client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'"):
        if model.model_id in arrived and _has_files(store, model.artifact_location):
            if model.status != "READY":
                client.finalize_logged_model(model.model_id, "READY")
            whole = True
            continue
        if store.is_local:
            shutil.rmtree(local.folder_of(model.artifact_location).parent, ignore_errors=True)
        client.delete_logged_model(model.model_id)
    if not whole:
        log_model(client, run.info.run_id, folder)


def _has_files(store: Store, location: str) -> bool:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    entries = get_artifact_repository(location, tracking_uri=store.uri).list_artifacts()
    return any(entry.path == "MLmodel" for entry in entries)
