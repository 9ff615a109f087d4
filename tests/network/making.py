"""Networks for tests, from layers written as YAML."""

import pytest
import yaml

from orchestrator.data.labelling import Targets
from orchestrator.errors import InputError
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.options import NetworkOptions
from orchestrator.tasks.task import task_of


def build(layers=None, *, shape=(3, 8, 8), task="classify", classes=3, label=(), batch_size=4, targets=None, **keys):
    layers = yaml.safe_load(layers) if isinstance(layers, str) else layers
    options = NetworkOptions.model_validate({"layers": layers or {}, **keys})
    labels = LabelMap(task=task, labels=tuple(map(str, range(classes))), shape=label)
    fitted = task_of(labels) if targets is None else task_of(labels).fit(Targets(targets, targets))
    return build_network(options, {"data": shape, "label": label}, fitted, batch_size)


def problems_of(function, *arguments, **keys):
    with pytest.raises(InputError) as refusal:
        function(*arguments, **keys)
    assert all(problem.fix for problem in refusal.value.problems)
    return refusal.value.problems


def reads(graph, key):
    return [blob.maker or blob.name for node in graph.nodes if node.key == key for blob in node.inputs]
