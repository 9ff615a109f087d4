"""A model folder as an MLflow model, which loads, registers and serves. Logging one does not load TensorFlow."""

import functools
import importlib.metadata
import io
import itertools
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

from orchestrator.errors import InputError, Problem
from orchestrator.inference.model import FILES, Model
from orchestrator.model import CODE
from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.copies import folder_name, read_copy
from orchestrator.tracking import contents
from orchestrator.tracking.artifacts import MLMODEL, MODEL, Artifacts
from orchestrator.tracking.client import Client
from orchestrator.tracking.store import Store
from orchestrator.workspace.records import RunRecord

LoggedModel: TypeAlias = Any

MODEL_FOLDER = "data"
"""Where the model folder lies among the logged model's files."""
# Were it the artifacts' name too, listing them would look the model up in MLflow's default store, and fail.
_NAME = "trained_model"
_EXPORT_TAG = "orchestrator.export"
_CONTEXT_TAG = "mlflow.data.context"
_PRIVATE = ("pyproject.toml", "uv.lock", ".python-version")
"""The user's own files, passwords and all, which MLflow copied into the models that release 1.0 logged."""
_PACKAGE = Path(__file__).parents[1]


def log_model(
    client: Client, store: Store, run_id: str, model_folder: Path, record: Path, sha256: str | None, renew: bool
) -> LoggedModel:
    """As a logged model, and as `model/` among the run's artifacts. It completes what a kill or a deletion left.

    `record` is the run's folder, with the copies of its plugins, which are not run here. `sha256` is what the weights
    must be. `renew` sends them again, in place of copies that may be damaged.
    """
    from mlflow.entities import LoggedModelOutput

    run, tags = client.get_run(run_id), {_EXPORT_TAG: model_folder.name}
    earlier = client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run_id}'")
    logged = next((each for each in earlier if tags.items() <= each.tags.items()), None) or client.create_logged_model(
        run.info.experiment_id, _NAME, source_run_id=run_id, tags=tags, params=run.data.params
    )
    places = [Artifacts(store, uri) for uri in (logged.artifact_location, f"{run.info.artifact_uri}/{MODEL}")]
    is_whole = logged.status == "READY" and all(place.has(MLMODEL) for place in places)
    if renew or not is_whole:
        model = Model.load(model_folder, sha256=sha256)
        with tempfile.TemporaryDirectory() as folder:
            if not is_whole:
                _write_wrapping(model, _kept(model, record), Path(folder), run_id=run_id, model_id=logged.model_id)
            files = {f"{MODEL_FOLDER}/{name}": model_folder / name for name in FILES}
            files |= {path.name: path for path in sorted(Path(folder).iterdir(), key=lambda path: path.name == MLMODEL)}
            for place, (name, path) in itertools.product(places, files.items()):
                place.send(path, name)
        for place, name in itertools.product(places, _PRIVATE):
            place.remove(name)
    if all(output.model_id != logged.model_id for output in (run.outputs.model_outputs if run.outputs else ())):
        client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    if logged.status != "READY":
        client.finalize_logged_model(logged.model_id, "READY")
    return logged


def describe_model(client: Client, logged: LoggedModel, record: RunRecord) -> None:
    """Its tags, and its metrics with the data that they are of. Only once, so that what people then change stays."""
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

    if logged.metrics:
        return
    run_id, datasets = logged.source_run_id, contents.datasets(record)
    client.set_logged_model_tags(logged.model_id, contents.model_tags(record) | logged.tags)
    if inputs := [DatasetInput(Dataset(**own), [InputTag(_CONTEXT_TAG, split)]) for split, own in datasets.items()]:
        client.log_inputs(run_id, inputs)
    # These are the last points of the run's own curves, so the run gains none by them.
    finals, metrics = set(map(contents.allowed_name, record.metrics)), []
    for last in client.get_run(run_id).data.to_proto().metrics:
        if last.key in finals and "/" in last.key:
            dataset = datasets.get(last.key.partition("/")[0], {})
            of_what = {"dataset_name": dataset.get("name"), "dataset_digest": dataset.get("digest")}
            metrics.append(Metric(last.key, last.value, last.timestamp, last.step, logged.model_id, **of_what))
    client.log_batch(run_id, metrics, synchronous=True)


def _kept(model: Model, record: Path) -> list[Plugin]:
    copies = []
    for plugin in model.plugins:
        if not (copy := read_copy(plugin, record)):
            message = f"the run's copy of {plugin} is missing or changed; give the `run` command again to restore it"
            raise InputError(Problem(message))
        copies.append(copy)
    return copies


def _write_wrapping(model: Model, plugins: list[Plugin], folder: Path, **identity: str) -> None:
    """All that MLflow needs around the model folder."""
    import mlflow.pyfunc

    from orchestrator.model import serving

    # Whatever the user has set: MLflow would copy the current folder's uv project into the model.
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    description = mlflow.models.Model(**identity)
    mlflow.pyfunc.save_model(
        folder,
        loader_module=serving.__name__,
        mlflow_model=description,
        signature=serving.signature(model),
        input_example=serving.example(model),
        pip_requirements=_requirements(plugins),
    )
    description.flavors[mlflow.pyfunc.FLAVOR_NAME] |= {"data": MODEL_FOLDER, "code": CODE}
    description.save(folder / MLMODEL)
    _write_code(folder / CODE, plugins)


def _requirements(plugins: list[Plugin]) -> list[str]:
    """Our dependencies and the plugins', as installed. `orchestrator` on a package index is not this package."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    declared = map(Requirement, importlib.metadata.requires(_PACKAGE.name) or ())
    names = [need.name for need in declared if need.marker is None]
    if libraries := {name for plugin in plugins for name in plugin.libraries} - {_PACKAGE.name, *names}:
        packages = importlib.metadata.packages_distributions()
        found = {canonicalize_name(package) for library in libraries for package in packages.get(library, ())}
        names += sorted(found - set(map(canonicalize_name, names)))
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


@functools.cache
def _zipped_package() -> bytes:
    """Once for all the trials of a sweep."""
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_PACKAGE.rglob("*")):
            if "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(_PACKAGE.parent))
    return content.getvalue()


def _write_code(path: Path, plugins: list[Plugin]) -> None:
    """So the package travels with the model. Python imports from a zip file, and a server takes it in one request."""
    path.write_bytes(_zipped_package())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for plugin in plugins:
            for name, source in plugin.sources.items():
                archive.writestr(f"{_PACKAGE.name}/{folder_name(plugin)}/{name}", source)
