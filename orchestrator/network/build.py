"""From the `network` section and the data's shapes to a graph for each phase."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from orchestrator.errors import InputError, Problem, Problems, did_you_mean
from orchestrator.labels import LabelMap, TableInput, Units
from orchestrator.network.advice import advice
from orchestrator.network.binding import Binder, Parameters
from orchestrator.network.expansion import Group
from orchestrator.network.graph import Blob, Graph, Node, Parameter, needed_for
from orchestrator.network.head import Head, Objective, needs_scaling
from orchestrator.network.late_layers import check_late_layers
from orchestrator.network.layer import PHASES, Loss, ScoringLayer
from orchestrator.network.layers.batch_norm import BatchNorm
from orchestrator.network.layers.recurrent import reads_streams
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parsing import parse_layers
from orchestrator.network.presets import PRESETS
from orchestrator.network.source import LayerSource, read_source
from orchestrator.network.whole_batches import WHOLE_BATCHES, WholeBatchBinder, by_sample
from orchestrator.network.wiring import wiring_problems
from orchestrator.options import Shape

FORMAT = 1
NO_LOSS = "no loss"


class Row(NamedTuple):
    name: str
    type: str
    shape: Shape
    parameters: int


@dataclass(frozen=True)
class Network:
    train: Graph
    test: Graph
    deploy: Graph
    """The test phase without labels, losses and metrics."""
    output: str | None
    """The blob that `LabelMap` describes, in `test` and `deploy`."""
    parameters: Mapping[str, Parameter]
    definition: dict[str, Any]
    """JSON that gives this network again, with no path in it."""
    notes: list[str]
    task: Objective
    source: LayerSource

    @classmethod
    def from_definition(cls, definition: Mapping[str, Any], task_of: Callable[[LabelMap], Objective]) -> "Network":
        if definition.get("format") != FORMAT:
            message = f"this network was saved in format {definition.get('format')}, and this version reads {FORMAT}"
            raise InputError(Problem(message, "upgrade orchestrator"))
        classes, learned = tuple(map(str, range(definition["classes"]))), definition.get("learned", {})
        groups = [Group(**each) for each in definition.get("blocks", ())]
        return bind_network(
            LayerSource(parse_layers(dict(definition["layers"])), groups=groups),
            {name: tuple(shape) for name, shape in definition["inputs"].items()},
            task_of(LabelMap(task=definition["task"], labels=classes, shape=definition["label"], learned=learned)),
            definition["batch_size"],
            definition["label_smoothing"],
            definition["units"] and Units(*definition["units"]),
            definition.get("huber_delta", 0),
            {name: tuple(shape) for name, shape in definition.get("uncropped", {}).items()},
        )

    def summary(self) -> list[Row]:
        """The layers of training."""
        shapes = {node.key: self.train.one_sample(node.outputs[0]) for node in self.train.nodes if node.outputs}
        return [
            Row(node.key, node.layer.type, shapes.get(node.key, ()), self.own_parameters(node))
            for node in self.train.nodes
        ]

    def own_parameters(self, node: Node) -> int:
        """A shared one counts once."""
        used = (self.parameters[name] for name in node.parameters)
        return sum(math.prod(each.shape) for each in used if each.layer == node.key)


def check_layers(
    options: NetworkOptions,
    input_names: Collection[str] | None = None,
    added: Collection[str] = (),
    per_pixel: bool = False,
) -> list[Problem]:
    """What can be known without the data's shapes."""
    problems = Problems()
    with problems.gather():
        source = read_source(options, added=added, per_pixel=per_pixel)
        knows_inputs = input_names or not options.prototxt
        problems.add(*source.problems)
        problems.add(*wiring_problems(source.written, input_names or ("data", "label")) if knows_inputs else ())
    return problems.found


def build_network(
    options: NetworkOptions,
    inputs: Mapping[str, Shape],
    task: Objective,
    batch_size: int,
    table: TableInput | None = None,
    added: Collection[str] = (),
    uncropped: Mapping[str, Shape] | None = None,
) -> Network:
    """`inputs` has the shape of one sample of each field. One of them may be a `table`.

    `uncropped` are those that have another shape outside training."""
    if not task.as_stored:
        inputs = {**inputs, "label": task.labels.shape}
    if options.preset and PRESETS[options.preset]().for_table and not (table and table.field == "data"):
        fix = "use `mlp` for arrays, and another preset for images; it joins any columns beside them itself"
        raise InputError(Problem(f"`{options.preset}` is for a table without images", fix, key=("network", "preset")))
    source = rewritten(
        read_source(options, table, added, task.per_pixel), task, options.freeze, options.label_smoothing
    )
    for key in (key for key, layer in source.layers.items() if options.prototxt and reads_streams(layer)):
        message = "takes the rows of a batch as steps in time, and a pipeline's `data` takes them as separate samples"
        fix = "use `orchestrator caffe train` or `caffe import`, which keep each batch whole"
        raise InputError(source.problem(key, message, fix, "type"))
    huber = (
        options.huber_delta
        if options.huber_delta is not None or not options.preset
        else PRESETS[options.preset]().huber_delta
    )
    huber = (huber or 0) if task.labels.units else 0
    units = _units(options, source, task.labels, bool(huber))
    network = bind_network(source, inputs, task, batch_size, options.label_smoothing, units, huber, uncropped)
    _check_trainable(network, options)
    late = check_late_layers((network.train, network.test), source, task)
    idle = [f"The block `{each.key[2]}` is not used." for each in source.idle if len(each.key) == 3]
    more = advice(network.train, dict(network.parameters), bool(options.weights), options.freeze)
    return replace(network, notes=[*network.notes, *late, *idle, *more])


def _units(options: NetworkOptions, source: LayerSource, labels: LabelMap, for_median: bool) -> Units | None:
    """A logarithm keeps the median, and would move the mean."""
    units = (labels.log_units if for_median else None) or labels.units
    own_loss = any(isinstance(layer, Loss) or any(layer.loss_weight or ()) for layer in source.layers.values())
    if units and not own_loss:
        return (
            units
            if (for_median or needs_scaling(units) if options.scale_targets is None else options.scale_targets)
            else None
        )
    if options.scale_targets:
        message = "`scale_targets` needs `data.task: regress`, no loss layer, and a vector of targets"
        raise InputError(Problem(message, "remove the key, or the loss layer", key=("network", "scale_targets")))
    return None


def _check_trainable(network: Network, options: NetworkOptions) -> None:
    problems = Problems()
    if not network.train.loss_weights:
        fix = "add a loss layer, or set `data.task` to classify, multilabel or regress; a deploy net only predicts"
        problems.add(Problem("the network has no loss to train on", fix, key=("network",), kind=NO_LOSS))
    if options.freeze and not any(each.trained for each in network.parameters.values()):
        message = f"`freeze: {options.freeze}` leaves nothing to train"
        problems.add(Problem(message, "freeze up to a layer before the last with weights", key=("network", "freeze")))
    elif not any(each.trained for each in network.parameters.values()):
        fix = "add a layer with weights, such as InnerProduct, with an `lr_mult` above 0"
        problems.add(Problem("the network has nothing to train", fix, key=("network",)))
    if options.label_smoothing and not any(hasattr(node.layer, "label_smoothing") for node in network.train.nodes):
        message = "`label_smoothing` needs a softmax or sigmoid loss, and this network has neither"
        problems.add(Problem(message, "remove the key", key=("network", "label_smoothing")))
    problems.raise_any()


def check_batch_norm(network: Network, samples: int) -> None:
    """`samples` are those that one device trains on at a time."""
    larger = "give `solver.batch_size` 2 or more for each device (`iter_size` does not help), or remove the layer"
    uses = (
        (network.train, samples, f"in a batch of {samples}", larger),
        (network.deploy, 1, "in predicting one sample", "remove `use_global_stats: false`"),
    )
    for graph, count, when, fix in uses:
        for node in graph.nodes:
            shape = node.inputs[0].shape
            by_batch = isinstance(node.layer, BatchNorm) and not node.layer.uses_stored(graph.phase == "train")
            if by_batch and count * math.prod(shape) <= graph.batch_size * shape[1]:
                message = f"sees one value for each channel {when}, so its output is always 0"
                raise InputError(network.source.problem(node.key, message, fix))


def bind_network(
    source: LayerSource,
    inputs: Mapping[str, Shape],
    task: Objective,
    batch_size: int,
    smoothing: float = 0,
    units: Units | None = None,
    huber_delta: float = 0,
    uncropped: Mapping[str, Shape] | None = None,
) -> Network:
    problems = Problems([*source.problems, *wiring_problems(source.written, inputs)])
    if "data" not in inputs and source.layers and not next(iter(source.layers.values())).input:
        problems.add(Problem("the data has no field `data`", "give the first layer an `input`", key=("network",)))
    parameters = Parameters()
    graphs, notes = {}, list(source.notes)
    whole_batches = any(map(reads_streams, source.layers.values()))
    notes += [WHOLE_BATCHES] * whole_batches
    for phase in PHASES:
        shapes = {**inputs, **uncropped} if uncropped and phase == "test" else inputs
        binder = (
            WholeBatchBinder(source, phase, shapes, parameters)
            if whole_batches
            else Binder(source, phase, shapes, batch_size, parameters)
        )
        for key, layer in source.layers.items():
            if layer.phase in (None, phase):
                binder.add(key, layer)
        problems.add(*binder.problems)
        if binder.whole and not source.problems:
            with problems.gather():
                task.add_head(head := Head(binder, units, {"label_smoothing": smoothing, "huber_delta": huber_delta}))
                graphs[phase] = binder.graph(head.printed, head.accuracy)
                notes += head.notes
    problems.raise_any()
    deploy = _deployed(graphs["test"], head.predictions)
    if whole_batches:
        graphs["test"], deploy = by_sample(graphs["test"], deploy.outputs), by_sample(deploy, deploy.blobs)
    definition = {
        "format": FORMAT,
        # A list keeps its order where JSON's keys are sorted. Defaults are written out, since they may change.
        "layers": [[key, layer.model_dump(mode="json", exclude_none=True)] for key, layer in source.layers.items()],
        "inputs": {name: list(shape) for name, shape in inputs.items()},
        **({"uncropped": {name: list(shape) for name, shape in uncropped.items()}} if uncropped else {}),
        "task": task.labels.task,
        "classes": len(task.labels.labels or task.labels.names),
        "label": list(task.labels.shape),
        "units": units and units.as_json(),
        **({"huber_delta": huber_delta} if huber_delta else {}),
        **({"learned": task.labels.learned} if task.labels.learned else {}),
        **({"blocks": [group._asdict() for group in source.groups]} if source.groups else {}),
        "batch_size": batch_size,
        "label_smoothing": smoothing,
    }
    output = head.predictions[0].name if head.predictions else None
    notes = list(dict.fromkeys(notes))
    return Network(graphs["train"], graphs["test"], deploy, output, parameters.by_name, definition, notes, task, source)


def _deployed(test: Graph, predictions: list[Blob]) -> Graph:
    """Every layer that can run on what the predictions need, so that side branches still give features."""
    known = {blob for node in needed_for(predictions, test.nodes) for blob in node.inputs if blob.maker is None}
    nodes = []
    for node in test.nodes:
        if node.outputs and known.issuperset(node.inputs) and not isinstance(node.layer, ScoringLayer):
            known.update(node.outputs)
            nodes.append(node)
    blobs = {name: blob for name, blob in test.blobs.items() if blob in known}
    outputs = tuple(sorted(blob.name for blob in predictions))
    return Graph("test", test.batch_size, tuple(nodes), blobs, outputs, {}, whole_batches=test.whole_batches)


def rewritten(source: LayerSource, task: Objective, freeze: str | None, smoothing: float) -> LayerSource:
    """With what the network's other keys change in its layers, before they are bound."""
    problems = Problems()
    frozen: list[str] = []
    with problems.gather():
        frozen = _up_to(source, freeze)
    layers = {}
    for key, layer in source.layers.items():
        changes: dict[str, Any] = {"lr_mult": (0.0,), "use_global_stats": True} if key in frozen else {}
        if getattr(layer, "num_output", None) == "classes":
            changes["num_output"] = task.width(layer)
            if not changes["num_output"]:
                message = "has `num_output: classes`, but the data has no classes"
                problems.add(source.problem(key, message, "write the number, or set `data.task`", "num_output"))
        if smoothing:
            changes["label_smoothing"] = smoothing
        changes |= task.layer_settings
        known = {name: value for name, value in changes.items() if name in type(layer).model_fields}
        layers[key] = layer.model_copy(update=known)
    problems.raise_any()
    return replace(source, layers=layers)


def _up_to(source: LayerSource, last: str | None) -> list[str]:
    if last is None or source.problems:
        return []
    keys, ends = list(source.layers), {group.name: group.last for group in source.groups}
    matches = [index for index, key in enumerate(keys) if ends.get(last, last) in (key, source.layers[key].name)]
    if not matches:
        message = f"there is no layer `{last}` to freeze up to"
        raise InputError(Problem(message, did_you_mean(last, [*ends, *keys]), key=("network", "freeze")))
    return keys[: matches[-1] + 1]


def network_defaults(options: NetworkOptions) -> dict[str, dict[str, Any]]:
    """By section, as a pipeline file would write them. The file's own keys win over these."""
    if options.preset:
        return PRESETS[options.preset]().defaults
    if options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        return read_prototxt(options.prototxt).defaults()
    return {}
