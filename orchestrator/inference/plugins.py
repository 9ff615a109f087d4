"""A loaded model with its plugins' real layers in the place of their stand-ins."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError, Problem
from orchestrator.inference.model import Model
from orchestrator.network.build import Network
from orchestrator.network.plugins.copies import read_copy
from orchestrator.network.plugins.records import PluginRecord, real_layers, standing_in
from orchestrator.system import command_line
from orchestrator.tasks.task import task_of


def with_plugins(
    model: Model, warn: Callable[[str], None], *, labelled: bool = False, record: Path | None = None
) -> Model:
    """From those that `using_plugins` has at hand. A loss is needed only to score `labelled` data.

    `record` is the folder of the model's run, whose copies are named to the user, and never run.
    """

    def copy_of(plugin: PluginRecord) -> str | None:
        copy = record and not plugin.installed and read_copy(plugin, record)
        return command_line(os.fspath(copy)) if copy else None

    trained = model.network
    real = real_layers(model.plugins, trained.test if labelled else trained.deploy, copy_of)
    if not real:
        return model
    given = {kind: layer.plugin.sha256 for kind, layer in real.items() if layer.plugin}
    changes = [
        f"the source of {each} differs from the one that this model was trained with"
        + (f", which is kept in {copy}" if (copy := copy_of(each)) else "")
        for each in model.plugins
        if any(given.get(kind, each.sha256) != each.sha256 for kind in each.types)
    ]
    try:
        with standing_in(model.plugins, real):
            network = Network.from_definition(trained.definition, task_of)
        if _outline(network) != _outline(trained):
            raise InputError(Problem("it now gives other shapes, weights or predictions"))
    except InputError as error:
        misfit = error.problems[0].message
        fix = "give the plugin as it was, or train again"
        raise InputError(Problem("; ".join([*changes, f"the plugin does not fit the model: {misfit}"]), fix)) from error
    for change in changes:
        warn(f"{change[0].upper()}{change[1:]}. Its results may differ.")
    return replace(model, network=network)


def _outline(network: Network) -> list[Any]:
    return [network.deploy.shapes, network.output, {name: each.shape for name, each in network.parameters.items()}]
