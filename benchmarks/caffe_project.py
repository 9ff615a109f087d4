"""A workload's layers as prototxt files, and the clock of Caffe's log."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.workloads import Layer

_PARAMETERS = {"InnerProduct": "inner_product_param"}


def fields(values: dict[str, Any]) -> str:
    return " ".join(f"{key}: {value}" for key, value in values.items())


def data_layer(store: Path, batch: int, transform: str, phase: str = "TRAIN") -> str:
    return (
        f'layer {{ name: "data" type: "Data" top: "data" top: "label" include {{ phase: {phase} }} '
        f'transform_param {{ {transform} }} data_param {{ source: "{store}" batch_size: {batch} backend: LMDB }} }}\n'
    )


def computing_layers(layers: list[Layer]) -> str:
    """With Xavier fillers and doubled bias rates, as in Caffe's LeNet. The last top is `scores`."""
    lines, bottom = [], "data"
    for number, layer in enumerate(layers):
        kind, options = layer["type"], fields({key: value for key, value in layer.items() if key != "type"})
        top = bottom if kind in ("ReLU", "Dropout") else "scores" if number == len(layers) - 1 else f"blob{number}"
        rates = ""
        if "num_output" in layer:
            options += ' weight_filler { type: "xavier" }'
            rates = "param { lr_mult: 1 } param { lr_mult: 2 }"
        block = f"{_PARAMETERS.get(kind, kind.lower() + '_param')} {{ {options} }}"
        lines.append(f'layer {{ name: "l{number}" type: "{kind}" bottom: "{bottom}" top: "{top}" {rates} {block} }}\n')
        bottom = top
    loss = 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }\n'
    return "".join(lines) + loss


def time_of(log: str, pattern: str) -> float:
    """The time of day, in seconds, of the first line that matches."""
    found = re.search(rf"^I\d+ (\S+) .*{pattern}", log, re.MULTILINE)
    assert found, f"no line with {pattern} in Caffe's log"
    return (datetime.strptime(found[1], "%H:%M:%S.%f") - datetime(1900, 1, 1)).total_seconds()
