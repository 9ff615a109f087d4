"""mixup (Zhang et al., 2018): each sample is blended with the next in the stream, and the loss is a blend of two.

A device reads one sample beyond its part of the batch, and all the samples of an iteration get the same shares.
So the result does not depend on how the batch is cut, and any loss will do, since it need only give its sum.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orchestrator.errors import Problem
from orchestrator.labels import TableInput
from orchestrator.network.build import Network
from orchestrator.network.executor import Pass
from orchestrator.network.graph import Blob, Graph, needed_for
from orchestrator.network.layer import ScoringLayer, Tally
from orchestrator.randomness import stream_key
from orchestrator.tf import Tensor, tf
from orchestrator.training.job import TrainingJob

Tensors = Mapping[str, Tensor]
_WHOLE_NUMBERS = {"Embed": 0, "SoftmaxWithLoss": 1, "SoftmaxDiceLoss": 1, "HingeLoss": 1}
"""The input that such a layer takes as indices."""


def partner_share(seed: int, alpha: float, iteration: int) -> float:
    """How much of a blend is the other sample. It is the smaller part, so a sample's own label stays the best one."""
    share = np.random.default_rng([stream_key(seed, "mixup"), iteration]).beta(alpha, alpha)
    return min(share, 1 - share)


def blended_fields(network: Network) -> set[str]:
    """Those that the network works on. The others, such as `label`, are targets that only its losses read."""
    learning = (node for node in network.train.nodes if node.parameters and not isinstance(node.layer, ScoringLayer))
    read = _fields_behind([blob for node in learning for blob in node.inputs], network.train)
    return (read | network.deploy.inputs.keys()) - {"label"}


def _fields_behind(blobs: Sequence[Blob], graph: Graph) -> set[str]:
    earlier = (blob for node in needed_for(blobs, graph.nodes) for blob in node.inputs)
    return {blob.name for blob in (*blobs, *earlier) if blob.maker is None}


def mixup_problems(network: Network, table: TableInput | None) -> Iterator[Problem]:
    def refusal(reason: str, fix: str = "remove `mixup`") -> Problem:
        return Problem(f"`mixup` blends the network's inputs, but {reason}", fix, key=("transform", "mixup"))

    blended = blended_fields(network)
    if table and table.categories and table.field in blended:
        fix = "remove `mixup`, or use a network that takes `convert.categories: one_hot`, such as `mlp`"
        yield refusal("the table's categories are indices, and a blend of two means nothing", fix)
        return
    for node in network.train.nodes:
        position = _WHOLE_NUMBERS.get(node.layer.type)
        if node.layer.type == "ContrastiveLoss":
            yield refusal(f"layer `{node.key}` compares pairs, and a blend of two pairs is neither alike nor unlike")
        elif position is not None and (fields := blended & _fields_behind([node.inputs[position]], network.train)):
            yield refusal(f"layer `{node.key}` takes indices from `{min(fields)}`, and a blend of two means nothing")


def blend(job: TrainingJob, inputs: Tensors, share: Tensor) -> tuple[Tensors, Tensors]:
    """The graph's inputs for all but the last of these samples, and their partners' targets."""
    blended = blended_fields(job.network)
    own, partners = {}, {}
    for name in job.network.train.inputs:
        first, second = inputs[name][:-1], inputs[name][1:]
        mixed = first + share * (second - first)
        if name in blended:
            own[name] = mixed
        elif name == "label" and job.task.amounts:
            # Under a loss that seeks the median, a blend of two losses would ask for the larger part's target alone.
            own[name], partners[name] = (tf.where(tf.math.is_nan(mixed), each, mixed) for each in (first, second))
        else:
            own[name], partners[name] = first, second
    return own, partners


def blended_tallies(graph: Graph, own: Pass, partners: Tensors, share: Tensor) -> dict[str, Tally]:
    """Only the losses are computed twice. Metrics, such as the accuracy, are of each sample's own targets."""
    other, tallies = own.with_inputs(partners), dict(own.tallies)
    for blob in graph.loss_weights:
        parts = zip(own.tallies[blob], other.tallies[blob], strict=True)
        tallies[blob] = Tally(*((1 - share) * first + share * second for first, second in parts))
    return tallies
