"""Where training starts from: fillers, the weights of `network.weights`, or a Caffe solverstate."""

from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.model.folder import WEIGHTS, is_model_folder
from orchestrator.network.build import Network
from orchestrator.network.weights import Pretrained, initial_weights, load_pretrained, weights_file
from orchestrator.pipeline.schema import Pipeline
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run
from orchestrator.workspace.snapshots import Snapshot

_KEY = ("network", "weights")


@dataclass(frozen=True)
class Start:
    pretrained: Pretrained | None = None
    identity: str | None = None
    """The content of the files behind it."""

    def snapshot(self, network: Network, seed: int) -> Snapshot:
        return Snapshot(0, initial_weights(network, seed) | (self.pretrained.weights if self.pretrained else {}))


def resolve_start(
    pipeline: Pipeline, network: Network, workspace: Workspace, hashes: FileHashes, download: bool
) -> Start:
    if (named := pipeline.network.weights) is None:
        return Start()
    try:
        path = _weights_path(named, workspace, download)
        if path is None:
            return Start(identity="not downloaded yet")
        return Start(load_pretrained(path, network), hashes.of([path])[0])
    except InputError as error:
        raise InputError(*(replace(problem, key=problem.key or _KEY) for problem in error.problems)) from None


def _weights_path(named: Path | str, workspace: Workspace, download: bool) -> Path | None:
    if isinstance(named, Path) and is_model_folder(named):
        return named / WEIGHTS
    if isinstance(named, Path) or named.startswith("hf://"):
        return weights_file(named, download)
    run = find_run(workspace, named)
    path = workspace.stage("export", run.stages.get("export", "none")) / WEIGHTS
    if not path.exists():
        raise InputError(Problem(f"the run `{named}` has no exported model", "give its command again, to finish it"))
    return path
