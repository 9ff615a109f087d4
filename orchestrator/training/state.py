"""The weights and the solver's history on the devices, and the update that changes them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from orchestrator.inference.devices import Devices
from orchestrator.network.build import Network
from orchestrator.tf import Tensor, tf
from orchestrator.training.options import SolverOptions
from orchestrator.training.rules import RULES, Coefficients
from orchestrator.workspace.snapshots import Arrays, Snapshot

Variables = dict[str, Tensor]


@dataclass(frozen=True)
class Replica:
    """One device's copy. All copies receive the same summed gradients, so they stay equal without being mirrored."""

    weights: Variables
    history: tuple[Variables, ...]
    sums: Variables
    """The gradients of the batches so far, where `iter_size` is above 1."""

    def values(self) -> tuple[Arrays, tuple[Arrays, ...]]:
        return _values(self.weights), tuple(map(_values, self.history))


def _values(variables: Variables) -> Arrays:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def trained_names(network: Network) -> list[str]:
    return [name for name, parameter in network.parameters.items() if parameter.trained]


def make_replicas(network: Network, solver: SolverOptions, start: Snapshot, devices: Devices) -> list[Replica]:
    """A copy on each local device. Every worker gets the chief's values, which tf.distribute broadcasts."""
    local: list[dict[str, Variables]] = [{} for _ in devices.local]

    def add(group: str, name: str, values: np.ndarray) -> None:
        with devices.strategy.scope():
            variable = tf.Variable(
                values, dtype=tf.float32, trainable=False, synchronization=tf.VariableSynchronization.ON_READ
            )
        for groups, copy in zip(local, devices.strategy.experimental_local_results(variable), strict=True):
            groups.setdefault(group, {})[name] = copy

    slots = range(RULES[solver.type].slots)
    for name, parameter in network.parameters.items():
        add("weights", name, start.weights[name])
        if parameter.trained:
            zeros = np.zeros(parameter.shape, np.float32)
            for slot in slots:
                add(f"history{slot}", name, start.history[slot][name] if start.history else zeros)
            if solver.iter_size > 1:
                add("sums", name, zeros)
    return [
        Replica(groups["weights"], tuple(groups[f"history{slot}"] for slot in slots), groups.get("sums", {}))
        for groups in local
    ]


def apply_update(
    replica: Replica,
    network: Network,
    solver: SolverOptions,
    gradients: Mapping[str, Tensor],
    rate: Tensor,
    count: Tensor,
) -> None:
    """In Caffe's order: clip the summed gradients, divide by iter_size, add the decay, then the rule."""
    rule = RULES[solver.type]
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
        coefficients = Coefficients(
            rate * parameter.lr_mult, count, solver.momentum, solver.momentum2, solver.rms_decay, solver.delta
        )
        change, history = rule.update(gradient, tuple(slot[name] for slot in replica.history), coefficients)
        if decay is not None and rule.decoupled:
            change = change + coefficients.rate * decay
        weight.assign_sub(change, read_value=False)
        for slot, values in zip(replica.history, history, strict=True):
            slot[name].assign(values, read_value=False)
