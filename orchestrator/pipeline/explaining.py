"""What a report needs beside the scores: the samples' pictures, their heat maps, and the worth of a table's columns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.errors import RunError
from orchestrator.inference.heat_maps import has_heat_maps, heat_maps
from orchestrator.inference.model import Model
from orchestrator.inference.permutation import column_losses
from orchestrator.inference.scoring import Scorer, metrics_of
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tf import tf

_PIXELS_AT_ONCE = 2**17
"""For heat maps, which hold every layer's output."""


def explained(
    scored: ScoredSplit, model: Model, split: Dataset, scorer: Scorer, fed: Dataset, trained_on: int = 0
) -> ScoredSplit:
    """`scorer` has scored `fed`, which is the `split` or its kept features."""
    network, task = model.network, model.task.for_prediction(model.network)

    def heat(samples: np.ndarray) -> list[np.ndarray]:
        weights = {name: tf.constant(model.weights[name]) for name in network.deploy.parameters}
        step = max(2, _PIXELS_AT_ONCE // int(np.prod(model.preprocessing.shape[1:])))
        batches = (split.take(samples[at : at + step]) for at in range(0, len(samples), step))
        with suppress(RunError):  # The report is worth having without them.
            return [each for batch in batches for each in heat_maps(network, model.preprocessing, weights, task, batch)]
        return []

    scored = replace(scored, pixels=lambda samples: split.take(samples)["data"])
    if has_heat_maps(network, model.preprocessing, task):
        scored = replace(scored, heat=heat)
    if model.data.table is None or not scored.metrics:
        return scored
    is_frozen_in = model.data.table is model.data.kind or not fed.fields.keys() >= split.fields.keys()
    if fed is not split and is_frozen_in:
        scorer, fed = Scorer(network, model.preprocessing), split

    def measure(samples: Dataset, batch_size: int) -> Mapping[str, float]:
        return scorer.score(model.weights, model.task, samples, batch_size, keep_rows=False).metrics

    metrics = metrics_of(network, model.task)
    return replace(scored, columns=column_losses(split, fed, scorer.graph(labelled=True), metrics, measure, trained_on))
