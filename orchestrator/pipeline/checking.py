"""Finding every mistake of a pipeline at once: each check goes on with whatever the ones before it could save."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic import Field as Limits

from orchestrator.config import defaults
from orchestrator.config.document import Document
from orchestrator.config.schema import DataSection, Pipeline, TrackingOptions
from orchestrator.config.validation import validate
from orchestrator.data.columns import Field
from orchestrator.data.kinds.image import SIZES_DIFFER
from orchestrator.data.manifest import Manifest, make_manifest
from orchestrator.data.masks.legend import IGNORED
from orchestrator.data.mean import given_mean
from orchestrator.data.options import ConvertOptions, DataOptions, MeanOptions
from orchestrator.errors import InputError, Problem, Problems, did_you_mean
from orchestrator.formats.extras import Extras
from orchestrator.inference.scoring import metrics_of
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network, build_network, check_batch_norm, check_layers, network_defaults
from orchestrator.network.options import NetworkOptions
from orchestrator.network.source import read_source
from orchestrator.network.written import LAYERS_KEY
from orchestrator.options import Options, Shape, Whole, shown
from orchestrator.pipeline.input_scale import meant_for_bytes, unknown_scale
from orchestrator.tasks.task import Task, task_named, task_of
from orchestrator.training.mixup import mixup_problems
from orchestrator.training.options import SolverOptions, conflicts
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.pictures import cropped_shape, is_like, pictures_among
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

Model = TypeVar("Model", bound=BaseModel)
_EXAMPLES = {"data": "data: {train: train.txt}", "network": "network: {preset: lenet}"}


class _Seed(Options):
    seed: Whole = Limits(0, ge=0)


@dataclass(frozen=True)
class Checked:
    pipeline: Pipeline
    """With its defaults filled in."""
    manifest: Manifest
    network: Network | None
    """None if it does not suit shapes that the fit may yet change."""
    pictures: Mapping[str, Shape]
    """The fields that move with the image."""
    laid: Mapping[str, dict[str, Any]]
    """The sections that have defaults under them, as a file would write them."""


def check(document: Document, hashes: FileHashes, observer: Observer, extras: Extras = Extras.NONE) -> Checked:
    """Raises an InputError whose problems have keys, for the document to place."""
    return _Checker(document).check(functools.partial(make_manifest, hashes=hashes, observer=observer, extras=extras))


def check_fitted(document: Document, manifest: Manifest) -> Checked:
    """Again, with the network for what was learned from the training samples."""
    return _Checker(document).check(lambda *_: manifest)


class _Checker:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._problems = Problems(document.problems)
        self._laid: dict[str, dict[str, Any]] = {}
        self._per_pixel = False

    def check(self, look_at_data: Callable[[DataOptions, ConvertOptions, Task], Manifest]) -> Checked:
        content, problems = self._document.content, self._problems
        self._check_outline()
        seed, found = validate(_Seed, {"seed": content.get("seed", 0)}, ())
        problems.add(*found)

        network_options = self._validated(NetworkOptions, "network") if "network" in content else None
        brought: Mapping[str, dict[str, Any]] = {}
        if network_options:
            with problems.gather():
                brought = network_defaults(network_options)
            problems.add(*unknown_scale(network_options, self._own("transform")))
        from_preset = bool(network_options and network_options.preset)

        data = self._validated(DataSection, "data") if "data" in content else None
        self._per_pixel = bool(data and task_named(data.task).per_pixel)
        data = _ignoring_as_the_net(data, network_options) if data and network_options and self._per_pixel else data

        def look(brought: Mapping[str, dict[str, Any]]) -> tuple[ConvertOptions | None, Manifest | None]:
            convert = self._validated(ConvertOptions, "convert", brought.get("convert", {}) | self._own("convert"))
            with problems.gather():
                return convert, look_at_data(data, convert, task_named(data.task)) if data and convert else None
            return convert, None

        resize = self._own("convert").get("resize")
        steady = defaults.without_moves(brought, self._own("transform"), resize) if from_preset else brought
        brought = (
            steady
            if data
            and (self._per_pixel or task_named(data.task).may_be_positions or _has_own_regression(network_options))
            else brought
        )
        convert, manifest = look(brought)
        if manifest and task_of(manifest.labels).may_be_positions and brought is not steady:
            # Several labels may be in the image's order, as a captcha's are.
            convert, manifest = (convert, manifest) if brought.get("convert") == steady.get("convert") else look(steady)
            brought = steady
        fields = manifest.fields if manifest else _fields_without_data(convert)

        if from_preset and convert and convert.resize:
            brought = defaults.with_smaller_crop(brought, min(convert.resize))
        if from_preset and fields:
            channels = fields["data"].shape[0]
            brought = defaults.preset_for_channels(brought, self._own("mean"), self._own("transform"), channels)
        brightest = _brightest(manifest)
        inferred = brightest == 65535 and convert is not None and convert.depth is None
        if from_preset and brightest != 255:
            brought = defaults.preset_for_floats(brought, self._own("transform"), inferred)
        laid = defaults.mean_and_transform(self._own("mean"), self._own("transform"), brought, brightest)
        mean = self._validated(MeanOptions, "mean", laid[0])
        transform = self._validated(TransformOptions, "transform", laid[1])
        pictures: dict[str, Shape] = {}
        if mean and manifest:
            with problems.gather():
                given = given_mean(mean, manifest.fields["data"])
                problems.add(*meant_for_bytes(given, mean, transform) if inferred and transform else ())
        if mean and manifest and transform:
            problems.add(*_unequal_sizes(manifest, mean, transform))
            with problems.gather():
                pictures = _pictures(manifest, transform)
        solver = self._solver(brought.get("solver", {}), validates=not data or data.validates)
        tracking = self._validated(TrackingOptions, "tracking")

        task = task_of(manifest.labels) if manifest else None
        inputs = self._inputs(fields, transform)
        inputs |= {name: cropped_shape(shape, transform) for name, shape in pictures.items() if transform}
        is_faultless = not problems.found
        network = self._network(network_options, inputs, task, solver.batch_size if solver else 1, manifest)
        # The fit may yet change the shapes, so until then only the layers themselves can be wrong.
        if is_faultless and network_options and manifest and not manifest.is_settled and not network:
            problems.found = check_layers(network_options, inputs, added_layers(self._document, network_options))
        if solver and network and data and task:
            solver = self._monitored(solver, network, task, validates=data.validates)
            with problems.gather():
                check_batch_norm(network, solver.batch_size)
        if network and manifest and transform and transform.mixup:
            problems.add(*mixup_problems(network, manifest.table))
        problems.raise_any()

        assert seed and data and convert and mean and transform and network_options and solver and tracking
        assert manifest
        pipeline = Pipeline.model_construct(
            seed=seed.seed,
            data=data,
            convert=convert,
            mean=mean,
            transform=transform,
            network=network_options,
            solver=solver,
            tracking=tracking,
        )
        return Checked(pipeline, manifest, network, pictures, self._laid)

    def _check_outline(self) -> None:
        for name, example in _EXAMPLES.items():
            mistyped = any(problem.meant == (name,) for problem in self._document.problems)
            if name not in self._document.content and not mistyped:
                self._problems.add(Problem(f"`{name}` is missing", f"add it, such as `{example}`", key=(name,)))

    def _own(self, name: str) -> dict[str, Any]:
        section = self._document.content.get(name)
        return section if isinstance(section, dict) else {}

    def _validated(self, model: type[Model], name: str, with_defaults: dict[str, Any] | None = None) -> Model | None:
        written = self._document.content.get(name, {})
        usable = with_defaults is not None and isinstance(written, dict)
        if with_defaults is not None:
            self._laid[name] = with_defaults
        options, found = validate(model, with_defaults if usable else written, (name,))
        self._problems.add(*found)
        return options

    def _solver(self, brought: dict[str, Any], validates: bool) -> SolverOptions | None:
        validates &= self._own("solver").get("test_interval") != 0
        brought = {key: value for key, value in brought.items() if validates or key != "early_stop"}
        laid = defaults.solver(self._own("solver"), brought, self._document.overridden)
        solver = self._validated(SolverOptions, "solver", laid)
        if solver:
            self._problems.add(*conflicts(solver, set(laid)))
        return solver

    def _inputs(self, fields: Mapping[str, Field], transform: TransformOptions | None) -> dict[str, Shape]:
        inputs = {name: field.shape for name, field in fields.items()}
        if inputs and transform:
            stored = inputs["data"]
            if transform.crop_size and len(stored) == 3:  # If it is too large, the network was still made for it.
                inputs["data"] = (stored[0], transform.crop_size, transform.crop_size)
            with self._problems.gather():
                inputs["data"] = transform.output_shape(stored)
        return inputs

    def _network(
        self,
        options: NetworkOptions | None,
        inputs: dict[str, Shape],
        task: Task | None,
        batch_size: int,
        manifest: Manifest | None,
    ) -> Network | None:
        if not options:
            return None
        added = added_layers(self._document, options)
        if not inputs or (self._per_pixel and not manifest):
            self._problems.add(*check_layers(options, added=added, per_pixel=self._per_pixel))
            return None
        default = LabelMap(task=DataOptions.model_fields["task"].default, labels=("0",))
        tried, table = _as_cropped(task, inputs) if task else task_of(default), manifest.table if manifest else None
        found = Problems()
        with found.gather():
            stored = manifest.val_fields if manifest and tried.per_pixel else {}
            uncropped = {name: field.shape for name, field in stored.items() if field.shape != inputs[name]}
            network = build_network(options, inputs, tried, batch_size, table, added, uncropped)
            check_overrides(self._document, network)
            return network
        # Without the data, only what is wrong with a layer itself is certain.
        self._problems.add(*(problem for problem in found.found if task or len(problem.key) > 2))
        return None

    def _monitored(self, solver: SolverOptions, network: Network, task: Task, validates: bool) -> SolverOptions:
        def refuse(key: str, message: str, fix: str) -> None:
            self._problems.add(Problem(message, fix, key=("solver", key)))

        known = [f"val/{name}" for name in metrics_of(network, task)] if validates else []
        known = known or ["train/loss"]
        if solver.monitor and solver.monitor not in known:
            refuse(
                "monitor", f"this run has no metric `{solver.monitor}` to monitor", did_you_mean(solver.monitor, known)
            )
        if solver.early_stop and (not validates or solver.test_interval == 0):
            refuse("early_stop", "`early_stop` needs validations to compare", "give `data.val` and a `test_interval`")
        if solver.final_weights == "best" and not validates:
            refuse("final_weights", "without validation there are no best weights", "give `data.val`, or write `last`")
        if solver.balance and not task.has_one_class:
            refuse("balance", "`balance` needs one class for each sample", "remove it, or check `data.task`")
        final = "best" if solver.ends_with_best else "last"
        return solver.model_copy(update={"monitor": solver.monitor or known[0], "final_weights": final})


def added_layers(document: Document, options: NetworkOptions) -> list[str]:
    """Those that an override, an experiment or a file that builds on another has added."""
    return [key for key in options.layers if (*LAYERS_KEY, key) in document.added]


def check_overrides(document: Document, network: Network) -> None:
    """One of a block or a default that nothing uses would change nothing, and a sweep of it would rank equals."""
    idle = {problem.key: problem for problem in network.source.idle}
    keys = (key for key in sorted(document.overridden, key=str) if key[:3] in idle or key[:5] in idle)
    Problems(replace(idle.get(key[:3]) or idle[key[:5]], key=key) for key in keys).raise_any()


def _ignoring_as_the_net(data: DataSection, network: NetworkOptions) -> DataSection:
    """A layer's `ignore_label` is a value of the masks. A 255 there is only a habit, and may be a class here."""
    with suppress(InputError):  # The network's own check says why.
        layers = read_source(network, per_pixel=True).layers.values()
        own = {getattr(layer, "ignore_label", None) for layer in layers} - {None, IGNORED}
        return data.model_copy(
            update={"ignore_label": tuple(dict.fromkeys([*data.ignore_label, *sorted(map(str, own))]))}
        )
    return data


def _as_cropped(task: Task, inputs: Mapping[str, Shape]) -> Task:
    """A label that is a picture reaches the network cropped."""
    return replace(task, labels=task.labels.model_copy(update={"shape": inputs.get("label", task.labels.shape)}))


def _brightest(manifest: Manifest | None) -> int | None:
    """The largest value that the data's type can hold; None for floats."""
    bits = manifest.kinds["data"].bits if manifest else 8
    return 2**bits - 1 if bits else None


def _has_own_regression(network: NetworkOptions | None) -> bool:
    stacks = [network.layers, *(block.layers for block in (network.blocks or {}).values())] if network else []
    layers = (layer for stack in stacks for layer in stack.values() if isinstance(layer, dict))
    return any(str(layer.get("type")).casefold() == "euclideanloss" for layer in layers)


def _pictures(manifest: Manifest, transform: TransformOptions) -> dict[str, Shape]:
    shapes = {name: field.shape for name, field in manifest.fields.items()}
    if not task_of(manifest.labels).may_be_positions:
        shapes.pop("label", None)
    image, fit = shapes["data"], manifest.convert.fit
    source = manifest.kinds["data"].source_shape or image
    is_left = is_like(shapes.get("label", ()), source) and not manifest.task.per_pixel  # A mask is fitted alike.
    if is_left and fit != "squash" and source[1] * image[2] != source[2] * image[1]:
        message = f"`fit: {fit}` changes what the image shows, and the label is a picture of all that it showed"
        raise InputError(Problem(message, "remove `fit`, or store both in the size you want", key=("convert", "fit")))
    return pictures_among(shapes, source, transform)


def _unequal_sizes(manifest: Manifest, mean: MeanOptions, transform: TransformOptions) -> list[Problem]:
    """Caffe's projects may store train padded and val not. The crop must then give the network one size."""
    train, val = manifest.fields, manifest.val_fields
    differing = [name for name in train if train[name].shape != val[name].shape]
    if not differing:
        return []
    name = differing[-1]
    sizes = f"`{name}` is {shown(val[name].shape)} in val and {shown(train[name].shape)} in train"
    if differing != ["data"] or not transform.crop_size or transform.crop_size > min(val["data"].shape[1:]):
        fix = "store both in one size, or set `convert.resize`, or a `transform.crop_size` that fits both"
        return [Problem(sizes, fix, key=("data", "val"), kind=SIZES_DIFFER)]
    if mean.file or (mean.kind == "image" and not mean.values):
        return [Problem(f"{sizes}, so no mean image fits both", "use `kind: channel` or `values`", key=("mean",))]
    return []


def _fields_without_data(convert: ConvertOptions | None) -> Mapping[str, Field]:
    """`convert.resize` alone is enough to check the crop and the layers."""
    if not convert or not convert.resize:
        return {}
    return {"data": Field((convert.channels or 3, *convert.resize), "uint8"), "label": Field((), "int32")}
