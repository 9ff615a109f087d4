"""Exporting a model: written aside, run, compared with the trained model, and only then moved into place."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from orchestrator.data.kinds.table import Table
from orchestrator.errors import InputError, OrchestratorError, Place, Problem, RunError, did_you_mean, missing_extra
from orchestrator.inference.deployed import Deployed, PlainInput
from orchestrator.inference.exports.columns import ExportedColumns
from orchestrator.inference.exports.format import FORMATS, Format
from orchestrator.inference.model import DESCRIPTION, Model
from orchestrator.tf import native_logs_hidden, tf
from orchestrator.workspace.files import explaining_full_disk, partial_beside

FORMAT = 1
MARK = "export.json"
TOLERANCE = 1e-4
"""Of an output, as a share of its largest value where that is above 1."""
_OTHER_FORMAT = "export to another format; `savedmodel` can hold every network"


def check_destination(name: str, out: Path) -> None:
    """Refuses a format that is not at hand, and any folder but a new or empty one, or an earlier export like it."""
    if name not in FORMATS:
        raise InputError(Problem(f"`{name}` is not an export format", did_you_mean(name, FORMATS)))
    if not all(map(find_spec, FORMATS[name].needs)):
        raise missing_extra(name, f"exporting to {name}")
    if out.exists() and not out.is_dir():
        raise InputError(Problem("this is a file, and an export is a folder", "name a new folder", Place(out)))
    is_earlier_export = (out / MARK).is_file() and (out / MARK).read_bytes() == _mark(name)
    if not is_earlier_export and any(entry != partial_beside(out / MARK) for entry in out.glob("*")):
        message = f"this folder holds files that are not from an export to {name}"
        raise InputError(Problem(message, "name a new or empty folder", Place(out)))


def export_model(model: Model, name: str, out: Path) -> float:
    """Returns the largest difference that the check found."""
    check_destination(name, out)
    FORMATS[name].check(model)
    existed, partial = out.exists(), partial_beside(out / MARK)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        with explaining_full_disk(out):
            export = FORMATS[name](model, partial)
            difference = _written_and_checked(export, name)
            model.save(partial)
            _write_names(model, partial / "labels.txt")
            if model.data.table:
                ExportedColumns(model.data.table).write_mapping(partial)
            (partial / "README.md").write_text(export.note(), encoding="utf-8")
            (out / MARK).write_bytes(_mark(name))
            _move_up(partial)
    except BaseException:
        shutil.rmtree(partial if existed else out)
        raise
    return difference


def _mark(name: str) -> bytes:
    return json.dumps({"format": FORMAT, "export": name}).encode()


def _written_and_checked(export: Format, name: str) -> float:
    samples = {name: _trial_samples(plain) for name, plain in PlainInput.all_of(export.model).items()}
    deployed = Deployed(export.model)
    # On the CPU, since a GPU may multiply with fewer digits than the tolerance allows.
    with tf.device("/CPU:0"), native_logs_hidden():
        expected = deployed.run(samples, deployed.outputs)
        try:
            export.write()
            found = export.run(samples)
        except (OrchestratorError, OSError):
            raise
        except Exception as error:  # Converters and runtimes share no class of errors.
            reason = " ".join(str(error).split())[:300]
            raise RunError(Problem(f"this network cannot be exported to {name}: {reason}", _OTHER_FORMAT)) from error
    difference = float(np.max([_difference(*pair) for pair in zip(found, expected, strict=True)]))
    if not difference <= TOLERANCE:
        message = f"the {name} export differs from the trained model by {difference:.2g}, so it was not kept"
        raise RunError(Problem(message, _OTHER_FORMAT))
    return difference


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.abs(found - expected).max() / max(1, np.abs(expected).max()))


def _trial_samples(plain: PlainInput) -> np.ndarray:
    """Noise around the mean, from faint to strong: strong noise alone can saturate a softmax and hide a fault."""
    random, kind, preprocessing = np.random.default_rng(0), plain.kind, plain.model.preprocessing
    if isinstance(kind, Table):
        return ExportedColumns(kind).trial_values(random)
    if not kind.keeps_shape:  # The mean is that of transformed samples.
        return np.abs(random.normal(size=(3, *kind.shape))).astype(kind.dtype)
    shape, dtype = preprocessing.shape, np.dtype(preprocessing.dtype)
    along_channels = (-1, *[1] * (len(shape) - 1))
    if preprocessing.std is not None:
        spread = preprocessing.std.reshape(along_channels)
    else:
        spread = np.array(64 if dtype == np.uint8 else 1 / preprocessing.options.scale)
    mean = preprocessing.mean if preprocessing.mean is not None and preprocessing.mean.any() else spread
    noise = [random.normal(size=shape) + random.normal(size=shape[0]).reshape(along_channels) for _ in range(3)]
    samples = np.stack([mean + spread * strength * part for strength, part in zip((0.03, 0.2, 1), noise, strict=True)])
    return (samples.clip(0, np.iinfo(dtype).max) if dtype.kind == "u" else samples).astype(dtype)


def _write_names(model: Model, path: Path) -> None:
    deployed = Deployed(model)
    names = deployed.task.exported_names(deployed.shape_of(deployed.output))
    lines = "".join(" ".join(name.splitlines()) + "\n" for name in names)
    path.write_text(lines, encoding="utf-8", errors="surrogateescape")


def _move_up(partial: Path) -> None:
    """The description goes first and comes last, so that a folder that a kill left mixed is not taken for a model."""
    (partial.parent / DESCRIPTION).unlink(missing_ok=True)
    for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == DESCRIPTION):
        shutil.rmtree(partial.parent / entry.name, ignore_errors=True)
        entry.replace(partial.parent / entry.name)
    partial.rmdir()
