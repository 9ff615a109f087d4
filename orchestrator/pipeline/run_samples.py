"""The samples to calibrate and score an export on: those that the command names, else those of the model's run."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from orchestrator.config.schema import DataSection
from orchestrator.config.validation import validate
from orchestrator.data.dataset import Dataset
from orchestrator.data.decoded import DecodedSplit, stored_split
from orchestrator.data.manifest import make_manifest
from orchestrator.data.new_data import Settings, labelled_split
from orchestrator.data.options import ConvertOptions, SplitName
from orchestrator.data.scan import Scan, scan
from orchestrator.data.split import Split
from orchestrator.data.unreadable import undecodable_rows
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.inference.int8 import NO_SAMPLES
from orchestrator.inference.model import Model
from orchestrator.inference.sources import file_source
from orchestrator.options import Shape
from orchestrator.pipeline.evaluation import require_fields
from orchestrator.pipeline.leaks import stored_by
from orchestrator.tasks.task import task_named
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run, run_id
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import RunRecord, all_runs, weights_hash
from orchestrator.workspace.snapshots import list_snapshots, read_snapshot, weights_sha256

_NOUNS = {"train": "training", "val": "validation"}
_FIXES = {
    "train": "name some, labelled or not, with `--train DATA`",
    "val": "name labelled samples that the model was not trained on with `--val DATA`",
}


class RunSamples(ExitStack):
    """`name` is MODEL as it was given. `named` has the command's own sources, which `settings` are for."""

    def __init__(
        self,
        model: Model,
        name: str,
        workspace: Workspace,
        named: Mapping[SplitName, Path | None],
        settings: Settings,
        observer: Observer,
    ) -> None:
        super().__init__()
        self._model, self._name, self._workspace = model, name, workspace
        self._named, self._settings, self._observer = named, settings, observer
        self._kinds = model.data.for_new_data(settings).kinds

    def split(self, name: SplitName, shapes: Mapping[str, Shape]) -> DecodedSplit:
        """With at least the fields of `shapes`. An InputError says what is missing."""
        if path := self._named.get(name):
            found = self._labelled(path) if name == "val" else self._unlabelled(path)
            if lacking := next((field for field in shapes if field not in found.takes), None):
                raise InputError(Problem(f"these samples have no `{lacking}`", "add it to the data", Place(path)))
            return found
        if self._run is None:
            cause = f"no run in {self._workspace.root} has this model's weights"
            raise _missing(name, cause, ", or the workspace of its run with --workspace")
        workspace, run = self._run
        title = f"run {run_id(workspace, run)[:8]} of `{run.pipeline}`"
        if f"data.fingerprint.{name}" not in run.tags:
            raise _missing(name, f"{title} had none")
        folder, options = workspace.stage("convert", run.stages["convert"]), ConvertOptions(**run.settings["convert"])
        model, stored = self._model, stored_by(workspace, run, name)
        if stored and (copy := stored_split(folder, stored.home, options, model.data.kind, shapes, model.task)):
            return copy.only(stored.records)
        try:
            scanned = self._scan
        except InputError as error:
            cause = f"the workspace has no copy of those of {title}, and its data cannot be read: "
            raise _missing(name, cause + error.problems[0].message) from None
        if scanned.fingerprints.get(name) != run.tags[f"data.fingerprint.{name}"]:
            raise _missing(name, f"the workspace has no copy of those of {title}, and its data has changed since")
        return self._from_source(scanned, name)

    def _labelled(self, path: Path) -> DecodedSplit:
        manifest, split = labelled_split(path, self._model.task, self._model.data, self._settings, self._observer)
        self.enter_context(closing(manifest))
        require_fields(self._model, Dataset(manifest, "val", split).fields, path)
        return DecodedSplit.of(split, manifest.fitted_kinds("val"))

    def _unlabelled(self, path: Path) -> DecodedSplit:
        samples = self.enter_context(closing(file_source(path, self._model.data, self._settings)))
        return DecodedSplit.of(Split(samples, samples.sound_rows(samples.faults()), {}, None), self._kinds)

    def _from_source(self, scanned: Scan, name: SplitName) -> DecodedSplit:
        """Decoded by the model's own kinds, with what they learned in its training."""
        split, kinds = scanned.splits[name], {**scanned.manifest.kinds_of("val"), **self._model.data.kinds}
        kinds["data"] = kinds["data"].for_new_data()
        if name == "val" and scanned.manifest.options.on_error == "skip":  # As its conversion did.
            rows = kinds["data"].doubtful(split.samples.columns["data"], split.rows)
            faults = undecodable_rows(split.samples, "data", rows, kinds["data"].decode, self._observer)
            split = split.without(np.flatnonzero(np.isin(split.rows, list(faults))).tolist())
        return DecodedSplit.of(split, kinds)

    @functools.cached_property
    def _run(self) -> tuple[Workspace, RunRecord] | None:
        """A folder, or a model from a server, is known by its weights."""
        sha256 = weights_sha256(self._model.weights)
        with suppress(InputError):
            run = find_run(self._workspace, self._name)
            if _has_weights(self._workspace, run, sha256):
                return self._workspace, run
        around = Workspace.at(Path(self._name, "../.."))  # As for WORKSPACE/export/KEY.
        for workspace in (self._workspace, around):
            for run in reversed(all_runs(workspace)):
                if weights_hash(workspace, run) == sha256:
                    self._observer.note(f"These are the weights of run {run_id(workspace, run)} of `{run.pipeline}`.")
                    return workspace, run
        return None

    @functools.cached_property
    def _scan(self) -> Scan:
        assert self._run
        workspace, run = self._run
        data, problems = validate(DataSection, run.settings["data"], ("data",))
        Problems(problems).raise_any()
        assert data
        hashes, options = FileHashes(workspace, writable=False), ConvertOptions(**run.settings["convert"])
        manifest = self.enter_context(closing(make_manifest(data, options, task_named(data.task), hashes)))
        return scan(manifest, hashes, self._observer)


def _has_weights(workspace: Workspace, run: RunRecord, sha256: str) -> bool:
    """As its model, or in a snapshot. A run whose train folder is gone no longer says."""
    snapshots = list_snapshots(workspace.stage("train", run.stages.get("train", ""))).values()
    if (final := weights_hash(workspace, run)) == sha256 or (final is None and not snapshots):
        return True
    return any(weights_sha256(read_snapshot(path).weights) == sha256 for path in snapshots)


def _missing(name: SplitName, cause: str, or_else: str = "") -> InputError:
    purpose = "to score the int8 file on" if name == "val" else "to calibrate on"
    message = f"there are no {_NOUNS[name]} samples {purpose}: {cause}"
    return InputError(Problem(message, _FIXES[name] + or_else, kind=NO_SAMPLES))
