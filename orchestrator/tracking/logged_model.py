"""A model folder as an MLflow model, which loads, registers and serves. Logging one does not load TensorFlow."""

import importlib.metadata
import tempfile
import zipfile
from pathlib import Path

from orchestrator.model.folder import FILES, Model
from orchestrator.tracking.client import Client

NAME = "model"
MODEL_FOLDER = "data"
"""Where the model folder lies among the logged model's files."""
_CODE = "code.zip"
_PACKAGE = Path(__file__).parents[1]


def log_model(client: Client, run_id: str, model_folder: Path) -> None:
    """The logged model becomes READY last, so one that a kill cut short can be told from a whole one."""
    from mlflow.entities import LoggedModelOutput

    model = Model.load(model_folder)
    run = client.get_run(run_id)
    logged = client.create_logged_model(run.info.experiment_id, NAME, source_run_id=run_id, params=run.data.params)
    with tempfile.TemporaryDirectory() as folder:
        _write_wrapping(model, Path(folder), run_id=run_id, model_id=logged.model_id)
        client.log_model_artifacts(logged.model_id, folder)
    for name in FILES:
        client.log_model_artifact(logged.model_id, str(model_folder / name), MODEL_FOLDER)
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    client.finalize_logged_model(logged.model_id, "READY")


def _write_wrapping(model: Model, folder: Path, **identity: str) -> None:
    """All that MLflow needs around the model folder."""
    import mlflow.pyfunc

    from orchestrator.model import serving

    description = mlflow.models.Model(**identity)
    mlflow.pyfunc.save_model(
        folder,
        loader_module=serving.__name__,
        mlflow_model=description,
        signature=serving.signature(model),
        input_example=serving.example(model),
        pip_requirements=_requirements(),
    )
    description.flavors[mlflow.pyfunc.FLAVOR_NAME] |= {"data": MODEL_FOLDER, "code": _CODE}
    description.save(folder / "MLmodel")
    _write_code(folder / _CODE)


def _requirements() -> list[str]:
    """Our dependencies, as installed. `orchestrator` on a package index is not this package."""
    from packaging.requirements import Requirement

    declared = map(Requirement, importlib.metadata.requires(_PACKAGE.name) or ())
    return [f"{need.name}=={importlib.metadata.version(need.name)}" for need in declared if need.marker is None]


def _write_code(path: Path) -> None:
    """So the package travels with the model. Python imports from a zip file, and a server takes it in one request."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_PACKAGE.rglob("*")):
            if "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(_PACKAGE.parent))
