"""Exporting a model: written aside, run, compared with the trained model, and only then moved into place."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.kinds.table import Table
from orchestrator.errors import InputError, Place, Problem, RunError, did_you_mean, missing_extra
from orchestrator.inference.deployed import Deployed, PlainInput
from orchestrator.inference.exports.columns import ExportedColumns
from orchestrator.inference.exports.format import FORMATS, OTHER_FORMAT, Format, Quantizable, converting
from orchestrator.inference.int8 import FindSplit, Quantized, Quantizer
from orchestrator.inference.model import DESCRIPTION, Model
from orchestrator.system import patiently
from orchestrator.tf import native_logs_hidden, tf
from orchestrator.workspace.files import explaining_full_disk, partial_beside
from orchestrator.workspace.observer import Observer

FORMAT = 1
MARK = "export.json"
TOLERANCE = 1e-4
"""Of an output, as a share of its largest value where that is above 1."""
INT8 = "int8"
_ON_THRESHOLDS = """
A class is present where its score is above its line of thresholds.txt:
`present = scores > np.loadtxt("thresholds.txt", np.float32)`.
"""


def check_destination(name: str, out: Path, quantize: str | None = None) -> None:
    """Refuses a format that is not at hand, and any folder but a new or empty one, or an earlier export like it."""
    if name not in FORMATS:
        raise InputError(Problem(f"`{name}` is not an export format", did_you_mean(name, FORMATS)))
    if quantize not in (None, INT8):
        raise InputError(
            Problem(f"--quantize does not take `{quantize}`", f"write `--quantize {INT8}`, or leave it out")
        )
    if quantize and not issubclass(FORMATS[name], Quantizable):
        able = " or ".join(f"`--format {each}`" for each in FORMATS if issubclass(FORMATS[each], Quantizable))
        raise InputError(Problem(f"the format `{name}` cannot be quantized", f"give {able}, or leave out --quantize"))
    if not all(map(find_spec, FORMATS[name].needs)):
        raise missing_extra(name, f"exporting to {name}")
    if out.exists() and not out.is_dir():
        raise InputError(Problem("this is a file, and an export is a folder", "name a new folder", Place(out)))
    if not _is_export(out, name) and any(entry != partial_beside(out / MARK) for entry in out.glob("*")):
        message = f"this folder holds files that are not from an export to {name}"
        raise InputError(Problem(message, "name a new or empty folder", Place(out)))


def export_model(model: Model, name: str, out: Path) -> float:
    """Returns the largest difference that the check found."""
    check_destination(name, out)
    with _aside(model, name, out) as export:
        difference = _written_and_checked(export, name)
        _publish(export, export.note(), _mark(name))
    return difference


def export_int8(model: Model, name: str, out: Path, find: FindSplit, observer: Observer) -> Quantized:
    """Its score on validation takes the place of the check."""
    check_destination(name, out, INT8)
    with _aside(model, name, out) as export:
        assert isinstance(export, Quantizable)
        quantized = Quantizer(export, name, find, observer).write()
        note = export.note() + quantized.note(export.file)
        _publish(export, note, _mark(name) | {"quantize": INT8, **quantized.as_json()})
    return quantized


def _mark(name: str) -> dict[str, Any]:
    return {"format": FORMAT, "export": name}


def _is_export(folder: Path, name: str) -> bool:
    with suppress(OSError, ValueError):
        content = json.loads((folder / MARK).read_bytes())
        return isinstance(content, dict) and _mark(name).items() <= content.items()
    return False


@contextmanager
def _aside(model: Model, name: str, out: Path) -> Iterator[Format]:
    """A failure leaves `out` as it was, and none of the folders that were made for it."""
    FORMATS[name].check(model)
    partial = partial_beside(out / MARK)
    new = [folder for folder in (out, *out.parents) if not folder.exists()]
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        # On the CPU, since a GPU may multiply with fewer digits than the tolerance allows.
        with explaining_full_disk(out), tf.device("/CPU:0"), native_logs_hidden():
            yield FORMATS[name](model, partial)
    except BaseException:
        shutil.rmtree(out if new else partial)
        with suppress(OSError):  # Another program may have put something there.
            for folder in new[1:]:
                folder.rmdir()
        raise


def _publish(export: Format, note: str, mark: dict[str, Any]) -> None:
    model, partial = export.model, export.folder
    model.save(partial)
    _write_names(model, partial / "labels.txt")
    if model.data.table:
        ExportedColumns(model.data.table).write_mapping(partial)
    if thresholds := model.task.exported_thresholds():
        (partial / "thresholds.txt").write_text("".join(f"{each!r}\n" for each in thresholds), encoding="utf-8")
        note += _ON_THRESHOLDS
    (partial / "README.md").write_text(note + model.task.exported_lines(), encoding="utf-8")
    (partial.parent / MARK).write_text(json.dumps(mark), encoding="utf-8")
    _move_up(partial)


def _written_and_checked(export: Format, name: str) -> float:
    samples = {name: _trial_samples(plain) for name, plain in PlainInput.all_of(export.model).items()}
    deployed = Deployed(export.model)
    expected = deployed.run(samples, deployed.outputs)
    with converting(name):
        export.write()
        found = export.run(samples)
    difference = float(np.max([_difference(*pair) for pair in zip(found, expected, strict=True)]))
    if not difference <= TOLERANCE:
        message = f"the {name} export differs from the trained model by {difference:.2g}, so it was not kept"
        raise RunError(Problem(message, OTHER_FORMAT))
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
        patiently(entry.replace, partial.parent / entry.name)
    partial.rmdir()
