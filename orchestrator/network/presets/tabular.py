"""For tables. Up to eight networks share their weights, differ in their factors, and are averaged, as in TabM."""

from typing import Any

import numpy as np

from orchestrator.labels import TableInput
from orchestrator.network.presets import PRESETS, Layers, Preset, Sections

_MOST_MEMBERS, _EMBEDDING = 8, 4
_WORK = 10**9
"""Input values that all members together see in a usual training: about half a minute on two cores."""
_MANY_ROWS = 20_000
_MOST_WITH_STEPS = 128
"""Numbers. A wider table would take too long, and its columns each say less."""
_FARTHEST = 10
"""Deviations from the median."""


def layer(kind: str, **keys: Any) -> dict[str, Any]:
    return {"type": kind, **keys}


@PRESETS.register("tabular")
def tabular() -> Preset:
    defaults: Sections = {
        "convert": {"categories": "index"},
        "mean": {"kind": "none"},
        "solver": {
            "type": "AdamW",
            "base_lr": 0.03,
            "weight_decay": 0.5,
            "lr_policy": "cosine",
            "warmup": 30,
            "batch_size": 128,
            "test_batch_size": 1024,
            "max_iter": 1000,
            "test_interval": 25,
            "early_stop": 20,
        },
    }
    example = TableInput("data", [[0.0, 1.0]], [1.0], [2])
    return Preset(_layers(example), defaults, for_table=_layers, huber_delta=0.3)


def _layers(table: TableInput) -> Layers:
    count = len(table.deviations)
    inputs = count * (len(table.quantiles[0]) if 0 < count <= _MOST_WITH_STEPS else 1) + _EMBEDDING * len(
        table.categories
    )
    members = int(np.clip(_WORK / (inputs * max(150_000, 20 * table.rows)), 2, _MOST_MEMBERS))
    # In training, each member is a sample of its own, with its own loss.
    on_label = {"input": "label", "output": "label", "phase": "train"}
    layers = {
        "label_row": layer("Reshape", axis=1, num_axes=0, shape=[1], **on_label),
        "label_copies": layer("Tile", tiles=members, **on_label),
        "member_labels": layer("Flatten", axis=0, end_axis=1, **on_label),
    }
    parts = ["numbers"] * bool(count) + ["categories"] * bool(table.categories)
    layers["columns"] = layer("Slice", input="data", output=parts, slice_point=[count] * (len(parts) - 1))
    layers |= _numbers(table) if count else {}
    layers |= _categories(table.categories) if table.categories else {}
    dropout = layer("Dropout", dropout_ratio=0.3 if table.rows < 1000 else 0.15 if table.rows < _MANY_ROWS else 0)
    own = {"num_axes": 2, "filler": {"type": "gaussian"}, "decay_mult": 0}
    hidden = {"num_output": 64 if table.rows < _MANY_ROWS else 128, "axis": 2, "decay_mult": [1, 0]}
    scores = {"num_output": "classes", "axis": 2, "decay_mult": [1, 0]}
    return layers | {
        "joined": layer("Concat", input=[f"{part}_encoded" for part in parts]),
        "row": layer("Reshape", shape=[0, 1, -1]),
        "members": layer("Tile", tiles=members),
        "input_factors": layer("Scale", **own),
        "fc1": layer("InnerProduct", **hidden),
        "relu1": layer("ReLU"),
        "drop1": dropout,
        "fc2": layer("InnerProduct", **hidden),
        "relu2": layer("ReLU"),
        "drop2": dropout,
        "output_factors": layer("Scale", **own),
        "fc3": layer("InnerProduct", weight_filler={"type": "gaussian", "std": 0.01}, **scores),
        "linear": layer("InnerProduct", input="row", weight_filler=0, **scores),
        "linear_copies": layer("Tile", tiles=members),
        "sum": layer("Eltwise", input=["fc3", "linear_copies"]),
        "member_scores": layer("Flatten", axis=0, end_axis=1, phase="train"),
        "stacked": layer("Reshape", axis=1, num_axes=0, shape=[1], phase="test"),
        "average": layer("Pooling", pool="AVE", kernel_size=[members, 1], phase="test"),
        "scores": layer("Flatten", phase="test"),
    }


def _numbers(table: TableInput) -> Layers:
    """Each about its median, with outliers pulled in; and as soft steps between its quantiles, as a tree cuts it."""
    quantiles, deviations = np.array(table.quantiles), np.array(table.deviations)
    count, edges = len(deviations), quantiles.T if len(deviations) <= _MOST_WITH_STEPS else quantiles.T[:1]
    centres = np.vstack([np.median(quantiles, axis=1), (edges[1:] + edges[:-1]) / 2])
    widths = np.vstack([_FARTHEST * deviations, (edges[1:] - edges[:-1]) / 3])
    height = round(min(0.25, 0.02 + table.rows / 6000), 2)  # Few rows support little more than a straight line.
    factors = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-6 * np.abs(centres))
    return {
        "copies": layer("Tile", input="numbers", tiles=len(centres)),
        "centred": layer("Rescale", offset=(-centres).ravel().tolist()),
        "scaled": layer("Rescale", factor=factors.ravel().tolist()),
        "bounded": layer("TanH"),
        "heights": layer("Rescale", factor=[_FARTHEST] * count + [height] * (centres.size - count)),
        "by_column": layer("Reshape", shape=[0, len(centres), count]),
        # With the weights' decay, one factor for each column lets training switch off those that do not help.
        "relevance": layer("Scale", axis=2, lr_mult=2, decay_mult=1 / 3),
        "numbers_encoded": layer("Flatten"),
    }


def _categories(sizes: list[int]) -> Layers:
    """One Embed holds all the columns' vectors, each column's after the one before."""
    start = {"type": "gaussian", "std": 0.1}
    return {
        "indices": layer("Rescale", input="categories", offset=np.cumsum([0, *sizes[:-1]]).tolist()),
        "embed": layer("Embed", input_dim=sum(sizes), num_output=_EMBEDDING, bias_term=False, weight_filler=start),
        "categories_encoded": layer("Flatten"),
    }
