"""What a report needs beside the scores: pictures, heat maps or masks, and what a table's columns are worth."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.errors import RunError
from orchestrator.formats.placement import Placement
from orchestrator.inference.heat_maps import has_heat_maps, heat_maps
from orchestrator.inference.model import Model
from orchestrator.inference.permutation import column_losses
from orchestrator.inference.scoring import Scorer, metrics_of
from orchestrator.tasks.masks import MaskPainter
from orchestrator.tasks.section import MaskExample, ScoredSplit
from orchestrator.tf import tf

_PIXELS_AT_ONCE = 2**17
"""For heat maps, which hold every layer's output."""
_SHOWN_SIDE = 256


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
    if painter := task.painter:
        scored = replace(
            scored, masks=lambda samples: (_masks(painter, model, split, scorer, fed, at) for at in samples)
        )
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


def _masks(painter: MaskPainter, model: Model, split: Dataset, scorer: Scorer, fed: Dataset, at: int) -> MaskExample:
    indices, output = np.array([at, at]), model.network.output or ""  # One alone would be traced anew.
    inputs = fed.take(indices)
    inputs = {name: inputs[name] for name in scorer.graph(labelled=False).inputs}
    scores = scorer.forward(model.weights, inputs, [output]).blobs[output][0]
    truth = split.whole_masks(indices[:1])[0] if "label" in split.fields else None
    own = scores.shape[1:] if truth is None else truth.shape
    size = tuple(max(1, round(side * _SHOWN_SIDE / max(own))) for side in own)
    back = Placement.of(size, scores.shape[1:], painter.fit).back
    image = np.atleast_3d(back.bilinear(split.take(indices[:1])["data"][0][:3].transpose(1, 2, 0)))
    small = None if truth is None else Placement.of(own, size, "squash").nearest(truth, 0)
    return MaskExample(np.pad(image, [*back.margins, (0, 0)]), small, painter.classes(scores, size))
