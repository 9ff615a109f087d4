"""Where a recurrent net would train otherwise in Caffe: by state that it carries on, and by faults of its own."""

from collections.abc import Callable, Iterator

import numpy as np

from orchestrator.data.dataset import Batch
from orchestrator.errors import InputError, Problem
from orchestrator.network.build import Network
from orchestrator.network.executor import run_graph
from orchestrator.network.graph import Graph, Node, needed_for
from orchestrator.network.layers.recurrent import Recurrent
from orchestrator.network.layout import to_runtime
from orchestrator.tf import tf

_USED_AT_EACH_STEP = ("hidden_weight", "output_weight", "output_bias")


def solver_faults(network: Network, clips: bool) -> Iterator[Problem]:
    """`clips` is whether the solver has `clip_gradients`."""
    graph, parameters = network.train, network.parameters
    fix = "or `orchestrator caffe import` the solver, and train it as it is meant"
    for node in (node for node in graph.nodes if isinstance(node.layer, Recurrent)):
        slots = node.layer.slots([blob.shape for blob in node.inputs])
        for slot, name in zip(slots, node.parameters, strict=True):
            if slot.role in _USED_AT_EACH_STEP and parameters[name].layer != node.key:
                message = (
                    f"shares its {slot.role} with `{parameters[name].layer}`, but Caffe 1.0 trains it with a stale "
                    "copy in all steps after the first"
                )
                yield network.source.problem(node.key, message, f"take that `param` name away; {fix}", "param")
                break
        goes_back = any(
            parameters[name].trained for each in needed_for(node.outputs, graph.nodes) for name in each.parameters
        )
        if clips and goes_back and not all(parameters[name].trained for name in node.parameters):
            message = "has an `lr_mult` of 0, but Caffe 1.0 still counts that gradient towards `clip_gradients`"
            yield network.source.problem(
                node.key, message, f"write `lr_mult: 1e-30` for Caffe's result; {fix}", "lr_mult"
            )


def marker_check(network: Network, carries: bool) -> Callable[[Batch, int], None]:
    """It refuses a batch whose `cont` would give another result in Caffe. `carries` is whether several will run."""
    graph = network.train
    nodes = [node for node in graph.nodes if isinstance(node.layer, Recurrent)]
    markers = {node.key: node.inputs[1] for node in nodes}
    for node in nodes:
        if any(each.parameters for each in needed_for([markers[node.key]], graph.nodes)):
            message = "gets its `cont` from a layer with weights, so it is not known where its sequences begin"
            raise InputError(network.source.problem(node.key, message, "read `cont` from the data", "input"))
    source = Graph("test", 1, tuple(needed_for(markers.values(), graph.nodes)), markers, (), {})

    @tf.function(autograph=False)
    def computed(batch: Batch) -> Batch:
        inputs = {name: to_runtime(tf.reshape(batch[name], (1, *shape))) for name, shape in source.inputs.items()}
        done = run_graph(source, {}, inputs)
        return {key: done.blob(key) for key in markers}

    def check(batch: Batch, number: int) -> None:
        found = computed({name: batch[name] for name in source.inputs})
        for node in nodes:
            if mistake := _mistake(node, np.asarray(found[node.key]), number, carries):
                raise InputError(network.source.problem(node.key, *mistake, "input"))

    return check


def _mistake(node: Node, cont: np.ndarray, number: int, carries: bool) -> tuple[str, str] | None:
    assert isinstance(node.layer, Recurrent)
    if (odd := cont[(cont != 0) & (cont != 1)]).size:
        message = f"gets a `cont` of {odd[0]:g} in batch {number:,}, for which Caffe's gradient is not the true one"
        return message, "mark a sequence's first step with 0, and the others with 1"
    if carries and not node.layer.expose_hidden and cont[0].any():
        return (
            f"gets a `cont` of 1 at the first step of batch {number:,}, where Caffe goes on from the state that the "
            "batch before left; here no state passes from one batch to the next",
            "begin every stream of every batch with a `cont` of 0, and pad shorter sequences to the batch's steps",
        )
    return None
