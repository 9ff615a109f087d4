"""The disk and the memory that a training needs."""

import math
from collections.abc import Iterable

from rich.filesize import decimal

from orchestrator.data.columns import Field
from orchestrator.errors import InputError, Problem
from orchestrator.network.build import Network
from orchestrator.network.graph import Node
from orchestrator.options import Shape
from orchestrator.pipeline.plan import Plan
from orchestrator.resources import memory_limit
from orchestrator.training.rules import RULES
from orchestrator.training.state import averaged_names

_FLOAT_BYTES, _INDEX_BYTES = 4, 8
_BATCHES_HELD = 3
"""The one at work, and two that are read ahead."""


def value_count(shapes: Iterable[Shape]) -> int:
    return sum(map(math.prod, shapes))


def snapshot_bytes(plan: Plan) -> int:
    parameters = plan.network.parameters.values()
    history = RULES[plan.pipeline.solver.type].slots * value_count(p.shape for p in parameters if p.trained)
    raw = value_count(
        plan.network.parameters[name].shape for name in averaged_names(plan.network, plan.pipeline.solver)
    )
    return _FLOAT_BYTES * (value_count(p.shape for p in parameters) + history + raw)


def training_bytes(plan: Plan) -> int:
    """The snapshots that stay, the best and the one being written."""
    schedule = plan.schedule
    written = math.ceil(schedule.max_iter / (schedule.snapshot or schedule.max_iter))
    return snapshot_bytes(plan) * (min(written, plan.pipeline.solver.keep_snapshots or written) + 2)


def _in_a_step(plan: Plan) -> tuple[Network, Iterable[Field]]:
    """The layers that run, and what they read."""
    if (part := plan.keeping.part) is None:
        return plan.network, plan.manifest.fields.values()
    return part.rest, [Field(shape, "float32") for shape in part.rest.train.inputs.values()]


def _batch_bytes(plan: Plan) -> tuple[int, int]:
    """One iteration's samples as they are stored, and one batch as floats."""
    solver, (_, fields) = plan.pipeline.solver, _in_a_step(plan)
    stored = sum(field.nbytes for field in fields) + _INDEX_BYTES
    floats = _FLOAT_BYTES * value_count(field.shape for field in fields)
    return stored * solver.batch_size * solver.iter_size, floats * solver.batch_size


def _inner_values(node: Node) -> int:
    return node.layer.inner_values([blob.shape for blob in node.inputs])


def memory_bytes(plan: Plan) -> int:
    """The state, its gradients and a snapshot's copy; the batches read ahead; each blob and its gradient."""
    (network, _), (stored, floats) = _in_a_step(plan), _batch_bytes(plan)
    blobs = value_count(shape for _, _, shape, _ in network.summary()) + sum(map(_inner_values, network.train.nodes))
    batch = _BATCHES_HELD * stored + 2 * floats + 2 * _FLOAT_BYTES * blobs * plan.pipeline.solver.batch_size
    return 3 * snapshot_bytes(plan) + batch


def require_memory(plan: Plan, *, on_cpu: bool) -> None:
    """Refuses only what cannot fit: past its memory, TensorFlow or the system would end the run without a word."""
    stored, floats = _batch_bytes(plan)
    state, batch = 2 * snapshot_bytes(plan), _BATCHES_HELD * stored
    if on_cpu:
        nodes, solver = _in_a_step(plan)[0].train.nodes, plan.pipeline.solver
        learning = [node for node in nodes if any(plan.network.parameters[name].trained for name in node.parameters)]
        kept = value_count(blob.shape for blob in {node.inputs[0] for node in learning})
        inner = [solver.batch_size * _inner_values(node) for node in learning]
        kept += sum(inner) + max(inner, default=0)  # All are kept for the way back, where each in turn gets a gradient.
        largest = max(math.prod(blob.shape) for node in nodes for blob in node.outputs)
        batch += max(floats, max(kept, largest) * _FLOAT_BYTES // (1 if solver.precision == "float32" else 2))
    if state + batch > (limit := memory_limit()):
        message = f"training needs at least {decimal(state + batch)} of memory, and there is {decimal(limit)}"
        if batch < state:
            raise InputError(Problem(message, "give the network fewer parameters", key=("network",)))
        sizes = f"`batch_size`, which is {plan.pipeline.solver.batch_size:,}"
        fix = f"lower {sizes}{', or `iter_size`' * (plan.pipeline.solver.iter_size > 1)}"
        raise InputError(Problem(message, fix, key=("solver", "batch_size")))
