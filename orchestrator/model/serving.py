"""The model as MLflow's pyfunc flavour: encoded images of any size, rows by name, or arrays, to labels and scores."""

import base64
import binascii
import io
import logging
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema, TensorSpec

from orchestrator.data.tables.column import FEATURES
from orchestrator.errors import InputError, Problem
from orchestrator.formats.images import encode_image
from orchestrator.inference.deployed import Deployed, PlainInput
from orchestrator.inference.model import Model
from orchestrator.inference.plugins import with_plugins
from orchestrator.inference.predictions import Predictions
from orchestrator.inference.predictor import Predictor
from orchestrator.inference.sources import as_frame
from orchestrator.model import CODE
from orchestrator.network.plugins import using_plugins
from orchestrator.network.plugins.copies import read_copy
from orchestrator.tasks.task import as_cell, shortest

IMAGE = "image"
_MOST_REASONS = 5


def takes_files(model: Model) -> bool:
    """Floats of any range, and many bands, are better sent as numbers than as files."""
    reading = model.data.reading
    is_picture = reading is not None and reading.depth != 32 and reading.channels in (1, 3)
    return is_picture and PlainInput(model).is_image


def signature(model: Model) -> ModelSignature:
    deployed, table = Deployed(model), model.data.table
    scores = DataType.double
    for _ in deployed.shape_of(deployed.output):
        scores = Array(scores)
    of_mask = [ColSpec(Array(DataType.double), "shares"), ColSpec(DataType.string, "mask")]
    outputs = Schema(
        [ColSpec(DataType.string, "label"), *(of_mask if deployed.task.painter else [ColSpec(scores, "scores")])]
    )
    if table is model.data.kind and table.is_numeric:  # No schema lets both an array and columns by name through.
        return ModelSignature(None, outputs)
    if table:  # A stated type would refuse whole numbers for floats, or a column of nothing but blanks.
        image = [ColSpec(DataType.binary, IMAGE)] * (table is not model.data.kind)
        return ModelSignature(Schema([*image, *(ColSpec(AnyType(), title) for title in table.titles)]), outputs)
    if takes_files(model):
        return ModelSignature(Schema([ColSpec(DataType.binary, IMAGE)]), outputs)
    return ModelSignature(Schema([TensorSpec(np.dtype(np.float32), (-1, *PlainInput(model).shape))]), outputs)


def example(model: Model) -> Any:
    """A black image, which even a model of zeros and ones takes; a usual row; or a sample of zeros."""
    table, columns = model.data.table, dict[str, list[Any]]()
    if table is not model.data.kind and (table or takes_files(model)):
        channels, *size = model.preprocessing.shape
        columns[IMAGE] = [encode_image(np.zeros((3 if channels == 3 else 1, *size), np.uint8), "png")]
    columns |= {title: [cell] for title, cell in table.usual_row().items()} if table else {}
    return pd.DataFrame(columns) if columns else np.zeros((1, *PlainInput(model).shape), np.float32)


class Served:
    def __init__(self, model: Model) -> None:
        self._model = model
        # Its arrays are as exports take them, however the training data was laid out.
        settings: dict[str, Any] = {"colour": "rgb", "layout": "nhwc"}
        if FEATURES in model.data.kinds:
            settings["columns"] = {"path": IMAGE}
        self._predictor = Predictor(model, settings=settings)

    def predict(self, given: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            if self._model.data.table and (frame := as_frame(given)) is not None:
                return self._answer_rows(frame)
            if takes_files(self._model):
                return self._answers(self._predictor.predict([_decoded(content) for content in given[IMAGE]]))
            return self._answers(self._predictor.predict(_numbers(given) if self._model.data.table else given))
        except InputError as error:  # The server answers with this one's message and status 400.
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _answer_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row that cannot be read has no label, and the reason in a further column."""
        if len(frame) == 1 and all(np.ndim(cell) for cell in frame.iloc[0]):  # MLflow's form of lists of text.
            frame = frame.explode(list(frame.columns))
        if FEATURES in self._model.data.kinds:
            frame = frame.assign(**{IMAGE: [_decoded(content) for content in frame[IMAGE]]})
        predictions = self._predictor.predict(frame, on_error="skip")
        if predictions.skipped and not len(predictions):
            raise InputError(*predictions.skipped)
        for finding in predictions.findings:
            logging.getLogger(__name__).warning(finding.message)
        answers = self._answers(predictions)
        if predictions.skipped:
            answers = answers.set_axis(list(predictions.rows)).astype(object).reindex(range(len(frame)))
            reasons = " ".join(f"{each.place}: {each.message}." for each in predictions.skipped[:_MOST_REASONS])
            answers = answers.where(answers.notna(), None).assign(error=np.where(answers["label"].isna(), reasons, ""))
        return answers

    def _answers(self, predictions: Predictions) -> pd.DataFrame:
        """A mask is a PNG in base64. Its scores would be megabytes of text."""
        labels = [str(as_cell(label)) for label in predictions.labels]
        if not (painter := self._predictor.task.painter):
            return pd.DataFrame({"label": labels, "scores": shortest(predictions.scores)})
        shares = [list(own.values()) for own in predictions.shares or ()]
        masks = [_as_png(painter.image(mask)) for mask in predictions.masks or ()]
        return pd.DataFrame({"label": labels, "shares": shares, "mask": masks})


def _numbers(given: Any) -> np.ndarray:
    """With no schema, text could come in too, and would be taken for a path on the server."""
    try:
        return np.asarray(given["data"] if isinstance(given, Mapping) else given, np.float64)
    except (ValueError, TypeError):
        raise InputError(Problem("this is not rows of numbers", "send the columns by name, or an array")) from None


def _as_png(image: Any) -> str:
    image.save(content := io.BytesIO(), "png")
    return base64.b64encode(content.getvalue()).decode()


def _decoded(content: bytes) -> bytes:
    """MLflow decodes the base64 of a dataframe, but not that of `inputs`. No image file is valid base64 itself."""
    with suppress(binascii.Error):
        return base64.b64decode(b"".join(content.splitlines()), validate=True)
    return content


def _load_pyfunc(path: str) -> Served:
    """MLflow calls this, by this name. Who loads a model through MLflow runs its code, and so its plugins."""
    model = Model.load(Path(path))
    needed = [plugin for plugin in model.plugins if plugin.needed_by(model.network.deploy)]
    copies = (read_copy(plugin, zipfile.Path(Path(path).with_name(CODE), "orchestrator/")) for plugin in needed)
    with using_plugins(filter(None, copies)):
        return Served(with_plugins(model, logging.getLogger(__name__).warning))
