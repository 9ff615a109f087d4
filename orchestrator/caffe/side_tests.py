"""A solver's further test nets, which a pipeline's one validation set cannot hold."""

import functools
from collections.abc import Mapping
from pathlib import Path

from orchestrator.caffe.bench import Bench, overall
from orchestrator.errors import Problems
from orchestrator.network.build import Network
from orchestrator.network.weights import initial_weights, learners
from orchestrator.options import shown
from orchestrator.tf import Tensor
from orchestrator.workspace.journal import Event, Journal, read_events


class SideTest:
    """Its results go to a journal of its own inside the train folder, so that they can be printed again."""

    def __init__(self, bench: Bench, trained: Network, train_folder: Path) -> None:
        self._bench, self.graph = bench, bench.network.test
        self._folder = train_folder / "tests" / bench.key
        self._sources = _shared_by_name(bench.network, trained)
        self._own = {
            name: values for name, values in initial_weights(bench.network, 0).items() if name not in self._sources
        }
        self.untrained = list(dict.fromkeys(bench.network.parameters[name].layer for name in self._own))

    def events(self) -> dict[int, Event]:
        return {event.iteration: event for event in read_events(self._folder)}

    @functools.cached_property
    def _journal(self) -> Journal:
        self._folder.mkdir(parents=True, exist_ok=True)
        return Journal(self._folder)

    def score(self, iteration: int, variables: Mapping[str, Tensor]) -> Event:
        journal = self._journal
        if ("val", iteration) not in journal.events:
            weights = self._own | {name: variables[source] for name, source in self._sources.items()}
            journal.append(Event("val", iteration, outputs=overall(self._bench.score(weights, self._bench.once()))))
        return journal.events["val", iteration]


def _shared_by_name(tested: Network, trained: Network) -> dict[str, str]:
    """For each parameter of the test net, the trained one of the layer with the same name."""
    by_name, sources, problems = {node.name: node for node in learners(trained)}, dict[str, str](), Problems()
    for node in (node for node in learners(tested) if node.name in by_name):
        theirs = by_name[node.name].parameters
        needed = " and ".join(shown(tested.parameters[name].shape) for name in node.parameters)
        given = " and ".join(shown(trained.parameters[name].shape) for name in theirs)
        if needed == given:
            sources.update(zip(node.parameters, theirs, strict=True))
        else:
            message = f"needs weights of {needed} in the test net, and has {given} in training"
            problems.add(tested.source.problem(node.key, message, "give it the same sizes and the same input in both"))
    problems.raise_any()
    return sources
