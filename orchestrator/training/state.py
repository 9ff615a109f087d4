"""The weights and the solver's history on the devices, and the update that changes them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orchestrator.inference.devices import Devices
from orchestrator.network.build import Network
from orchestrator.network.layers.batch_norm import BatchNorm
from orchestrator.tf import Tensor, tf
from orchestrator.training.job import TrainingJob
from orchestrator.training.options import SolverOptions
from orchestrator.training.rules import RULES, Coefficients
from orchestrator.workspace.snapshots import Arrays, Snapshot

Variables = dict[str, Tensor]


class Pace(NamedTuple):
    """What changes with the iteration: numbers for the host, and scalar tensors inside the step."""

    rate: Tensor
    count: Tensor
    """Which update this is, from 1."""
    late_rate: Tensor
    late_count: Tensor
    """Those two for the layers below the head. They differ where those have waited for it."""
    average_share: Tensor
    """Of the new weights in their moving average."""
    partner_share: Tensor
    """Of the other sample in mixup's blends."""


@dataclass(frozen=True)
class Replica:
    """One device's copy. All copies receive the same summed gradients, so they stay equal without being mirrored."""

    weights: Variables
    history: tuple[Variables, ...]
    sums: Variables
    """The gradients of the batches so far, where `iter_size` is above 1."""
    averages: Variables
    """Under `solver.ema`, of the weights that training changes."""
    behind: Arrays
    """The weights behind kept features. No graph here reads them, so they stay on the host."""

    @property
    def model_weights(self) -> Variables:
        """Those that are validated, and that a model gets."""
        return self.behind | self.weights | self.averages

    def snapshot(self, iteration: int, notes: dict[str, Any]) -> Snapshot:
        raw = _values({name: self.weights[name] for name in self.averages})
        return Snapshot(iteration, _values(self.model_weights), tuple(map(_values, self.history)), notes, raw)

    def restore(self, start: Snapshot) -> None:
        """Of this device alone: other workers hear nothing of it."""
        groups = [(self.weights, {**start.weights, **start.raw}), (self.averages, start.weights), (self.sums, {})]
        groups += [(slot, start.history[number] if start.history else {}) for number, slot in enumerate(self.history)]
        for variables, values in groups:
            for name, variable in variables.items():
                variable.assign(values[name] if values else np.zeros(variable.shape, np.float32), read_value=False)


def _values(variables: Variables) -> Arrays:
    return {name: np.asarray(variable) for name, variable in variables.items()}


def trained_names(network: Network) -> list[str]:
    return [name for name, parameter in network.parameters.items() if parameter.trained]


def averaged_names(network: Network, solver: SolverOptions) -> set[str]:
    """Statistics are averaged with the weights that they belong to. What stays as it is needs no second copy."""
    if not solver.ema:
        return set()
    statistics = {
        name
        for node in network.train.nodes
        if not (isinstance(node.layer, BatchNorm) and node.layer.uses_stored(training=True))
        for name, slot in zip(node.parameters, node.layer.slots([blob.shape for blob in node.inputs]), strict=True)
        if slot.statistic
    }
    return {*trained_names(network), *statistics}


def make_replicas(network: Network, solver: SolverOptions, start: Snapshot, devices: Devices) -> list[Replica]:
    """A copy on each local device. Every worker gets the chief's values, which tf.distribute broadcasts."""
    local: list[dict[str, Variables]] = [defaultdict(dict) for _ in devices.local]

    def add(group: str, name: str, values: np.ndarray) -> None:
        with devices.strategy.scope():
            variable = tf.Variable(
                values, dtype=tf.float32, trainable=False, synchronization=tf.VariableSynchronization.ON_READ
            )
        for groups, copy in zip(local, devices.strategy.experimental_local_results(variable), strict=True):
            groups[group][name] = copy

    slots, averaged = range(RULES[solver.type].slots), averaged_names(network, solver)
    read = {*network.train.parameters, *network.test.parameters, *trained_names(network)}
    behind = {name: start.weights[name] for name in network.parameters if name not in read}
    for name, parameter in network.parameters.items():
        if name in behind:
            continue
        add("weights", name, start.raw.get(name, start.weights[name]))
        if name in averaged:
            add("averages", name, start.weights[name])
        if parameter.trained:
            zeros = np.zeros(parameter.shape, np.float32)
            for slot in slots:
                add(f"history{slot}", name, start.history[slot][name] if start.history else zeros)
            if solver.iter_size > 1:
                add("sums", name, zeros)
    return [
        Replica(
            groups["weights"],
            tuple(groups[f"history{slot}"] for slot in slots),
            groups["sums"],
            groups["averages"],
            behind,
        )
        for groups in local
    ]


def apply_update(replica: Replica, job: TrainingJob, gradients: Mapping[str, Tensor], pace: Pace) -> None:
    """In Caffe's order: clip the summed gradients, divide by iter_size, add the decay, then the rule."""
    network, solver, rule = job.network, job.solver, RULES[job.solver.type]
    factor = 1 / solver.iter_size
    if solver.clip_gradients:
        norm = tf.linalg.global_norm(list(gradients.values()))
        factor *= solver.clip_gradients / tf.maximum(norm, solver.clip_gradients)
    for name, gradient in gradients.items():
        parameter, weight = network.parameters[name], replica.weights[name]
        if solver.clip_gradients or solver.iter_size > 1:
            gradient = gradient * factor
        decay = None
        if strength := solver.weight_decay * parameter.decay_mult:
            decay = strength * (tf.sign(weight) if solver.regularization_type == "L1" else weight)
        if decay is not None and not rule.decoupled:
            gradient = gradient + decay
        depth = job.depths.get(name, 0)
        rate, count = (pace.late_rate, pace.late_count) if depth else (pace.rate, pace.count)
        rate = rate * (parameter.lr_mult * solver.layer_decay**depth)
        coefficients = Coefficients(rate, count, solver.momentum, solver.momentum2, solver.rms_decay, solver.delta)
        change, history = rule.update(gradient, tuple(slot[name] for slot in replica.history), coefficients)
        if decay is not None and rule.decoupled:
            change = change + coefficients.rate * decay
        weight.assign_sub(change, read_value=False)
        for slot, values in zip(replica.history, history, strict=True):
            slot[name].assign(values, read_value=False)
    for name, average in replica.averages.items():
        if name in gradients or not network.parameters[name].trained:  # A layer that waits is its own average.
            average.assign_sub(pace.average_share * (average - replica.weights[name]), read_value=False)
