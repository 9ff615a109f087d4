"""From the `network` section and the data's shapes to a graph for each phase."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from orchestrator.errors import InputError, Problem, Problems
from orchestrator.labels import LabelMap
from orchestrator.network.advice import advice
from orchestrator.network.binding import Binder
from orchestrator.network.graph import Blob, Graph, Parameter, needed_for
from orchestrator.network.layer import PHASES, Judge, Loss
from orchestrator.network.layers.batch_norm import BatchNorm
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parameters import Parameters
from orchestrator.network.parsing import parse_layers, written_form
from orchestrator.network.rewrites import rewritten
from orchestrator.network.source import Source, read_source, source_of
from orchestrator.network.tasks import Target, finish
from orchestrator.network.units import Units, units_of
from orchestrator.network.wiring import wiring_problems
from orchestrator.options import Shape

if TYPE_CHECKING:
    from orchestrator.network.prototxt import CaffeNet

FORMAT = 1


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
    target: Target
    source: Source

    @classmethod
    def from_definition(cls, definition: Mapping[str, Any]) -> "Network":
        if definition.get("format") != FORMAT:
            message = f"this network was saved in format {definition.get('format')}, and this version reads {FORMAT}"
            raise InputError(Problem(message, "upgrade orchestrator"))
        return _bind(
            Source(parse_layers(dict(definition["layers"]))),
            {name: tuple(shape) for name, shape in definition["inputs"].items()},
            Target(
                definition["task"],
                definition["classes"],
                tuple(definition["label"]),
                definition["units"] and Units(*definition["units"]),
            ),
            definition["batch_size"],
            definition["label_smoothing"],
        )

    def summary(self) -> list[Row]:
        """The layers of training. A shared parameter counts once."""
        rows = []
        for node in self.train.nodes:
            own = (self.parameters[name] for name in node.parameters if self.parameters[name].layer == node.key)
            shape = node.outputs[0].shape[1:] if node.outputs else ()
            rows.append(Row(node.key, node.layer.type, shape, sum(math.prod(each.shape) for each in own)))
        return rows


def check_wiring(raw_layers: Mapping[str, Any], input_names: Collection[str] | None = None) -> list[Problem]:
    """For a whole network's layers as the file writes them, valid or not."""
    return list(map(Source({}).placed, wiring_problems(raw_layers, input_names or ("data", "label"))))


def build_network(
    options: NetworkOptions,
    inputs: Mapping[str, Shape],
    labels: LabelMap,
    batch_size: int,
    targets: np.ndarray | None = None,
) -> Network:
    """`inputs` has the shape of one sample of each field, and `targets` the training labels, if they are at hand."""
    target = Target.of(labels)
    if target.task != "custom":
        inputs = {**inputs, "label": target.label}
    source = rewritten(read_source(options), target, options.freeze, options.label_smoothing)
    target = target._replace(units=_units(options, source, target, targets))
    network = _bind(source, inputs, target, batch_size, options.label_smoothing)
    _check_trainable(network, options)
    more = advice(network.train, dict(network.parameters), options.weights is not None, options.freeze)
    return replace(network, notes=[*network.notes, *more])


def build_caffe_net(net: "CaffeNet", inputs: Mapping[str, Shape], batch_size: int) -> Network:
    """A translated net as it stands, with its own losses or none, to test or predict with."""
    source = replace(source_of(net.layers, {}, net.places), notes=net.notes)
    return _bind(source, inputs, Target("custom", 0, inputs.get("label", ())), batch_size, 0)


def _units(options: NetworkOptions, source: Source, target: Target, targets: np.ndarray | None) -> Units | None:
    own_loss = any(isinstance(layer, Loss) or any(layer.loss_weight or ()) for layer in source.layers.values())
    if target.task == "regress" and not own_loss and targets is not None:
        return None if options.scale_targets is False else units_of(targets, always=bool(options.scale_targets))
    if options.scale_targets:
        message = "`scale_targets` needs `data.task: regress`, no loss layer, and a vector of targets"
        raise InputError(Problem(message, "remove the key, or the loss layer", key=("network", "scale_targets")))
    return None


def _check_trainable(network: Network, options: NetworkOptions) -> None:
    problems = Problems()
    if not network.train.loss_weights:
        fix = "add a loss layer, or set `data.task` to classify, multilabel or regress; a deploy net only predicts"
        problems.add(Problem("the network has no loss to train on", fix, key=("network",)))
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


def _bind(source: Source, inputs: Mapping[str, Shape], target: Target, batch_size: int, smoothing: float) -> Network:
    written = {key: written_form(layer) for key, layer in source.layers.items()}
    problems = Problems(map(source.placed, wiring_problems(written, inputs)))
    if "data" not in inputs and not next(iter(source.layers.values())).input:
        problems.add(Problem("the data has no field `data`", "give the first layer an `input`", key=("network",)))
    parameters = Parameters()
    graphs, notes = {}, list(source.notes)
    for phase in PHASES:
        binder = Binder(source, phase, inputs, batch_size, parameters)
        for key, layer in source.layers.items():
            if layer.phase in (None, phase):
                binder.add(key, layer)
        problems.add(*binder.problems)
        if binder.whole:
            with problems.gather():
                ending = finish(binder, target, smoothing)
                graphs[phase] = binder.graph(ending.printed, ending.accuracy)
                notes += ending.notes
    problems.raise_any()
    deploy = _deployed(graphs["test"], ending.predictions)
    definition = {
        "format": FORMAT,
        # A list keeps its order where JSON's keys are sorted. Defaults are written out, since they may change.
        "layers": [[key, layer.model_dump(mode="json", exclude_none=True)] for key, layer in source.layers.items()],
        "inputs": {name: list(shape) for name, shape in inputs.items()},
        "task": target.task,
        "classes": target.classes,
        "label": list(target.label),
        "units": target.units and list(target.units),
        "batch_size": batch_size,
        "label_smoothing": smoothing,
    }
    output = ending.predictions[0].name if ending.predictions else None
    notes = list(dict.fromkeys(notes))
    return Network(
        graphs["train"], graphs["test"], deploy, output, parameters.by_name, definition, notes, target, source
    )


def _deployed(test: Graph, predictions: list[Blob]) -> Graph:
    """Every layer that can run on what the predictions need, so that side branches still give features."""
    known = {blob for node in needed_for(predictions, test.nodes) for blob in node.inputs if blob.maker is None}
    nodes = []
    for node in test.nodes:
        if node.outputs and known.issuperset(node.inputs) and not isinstance(node.layer, Judge):
            known.update(node.outputs)
            nodes.append(node)
    blobs = {name: blob for name, blob in test.blobs.items() if blob in known}
    outputs = tuple(sorted(blob.name for blob in predictions))
    return Graph("test", test.batch_size, tuple(nodes), blobs, outputs, {})
