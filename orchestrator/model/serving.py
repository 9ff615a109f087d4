"""The model as MLflow's pyfunc flavour: encoded images of any size, or arrays, to labels and scores."""

import base64
import binascii
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Schema, TensorSpec

from orchestrator.errors import InputError
from orchestrator.formats.images import encode_image
from orchestrator.inference.deployed import Deployed, PlainInput
from orchestrator.inference.model import Model
from orchestrator.inference.predictor import Predictor
from orchestrator.tasks.task import as_cell, shortest

IMAGE = "image"


def _takes_files(model: Model) -> bool:
    """Floats of any range, and many bands, are better sent as numbers than as files."""
    reading = model.data.reading
    is_picture = reading is not None and reading.depth != 32 and reading.channels in (1, 3)
    return is_picture and PlainInput(model).is_image


def signature(model: Model) -> ModelSignature:
    deployed = Deployed(model)
    scores = DataType.double
    for _ in deployed.shape_of(deployed.output):
        scores = Array(scores)
    if _takes_files(model):
        given = ColSpec(DataType.binary, IMAGE)
    else:
        given = TensorSpec(np.dtype(np.float32), (-1, *PlainInput(model).shape))
    return ModelSignature(Schema([given]), Schema([ColSpec(DataType.string, "label"), ColSpec(scores, "scores")]))


def example(model: Model) -> Any:
    """A grey image, or a sample of zeros."""
    if _takes_files(model):
        return pd.DataFrame({IMAGE: [encode_image(np.full(model.preprocessing.shape, 128, np.uint8), "png")]})
    return np.zeros((1, *PlainInput(model).shape), np.float32)


class Served:
    def __init__(self, model: Model) -> None:
        self._model = model
        # Its arrays are as exports take them, however the training data was laid out.
        self._predictor = Predictor(model, settings={"colour": "rgb", "layout": "nhwc"})

    def predict(self, given: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            if _takes_files(self._model):
                predictions = self._predictor.predict([_decoded(content) for content in given[IMAGE]])
            else:
                predictions = self._predictor.predict(given)
        except InputError as error:  # The server answers with this one's message and status 400.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        labels = [str(as_cell(label)) for label in predictions.labels]
        return pd.DataFrame({"label": labels, "scores": [shortest(row.scores) for row in predictions]})


def _decoded(content: bytes) -> bytes:
    """MLflow decodes the base64 of a dataframe, but not that of `inputs`. No image file is valid base64 itself."""
    with suppress(binascii.Error):
        return base64.b64decode(b"".join(content.splitlines()), validate=True)
    return content


def _load_pyfunc(path: str) -> Served:
    """MLflow calls this, by this name."""
    return Served(Model.load(Path(path)))
