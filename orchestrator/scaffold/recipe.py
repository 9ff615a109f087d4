"""The sections after `data`, from a Jinja template in recipes/. Every number of a recipe is in its template."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
import yaml

from orchestrator.config import defaults
from orchestrator.config.yaml_writer import inline
from orchestrator.data.options import ConvertOptions
from orchestrator.network.build import Network, build_network, network_defaults
from orchestrator.network.options import NetworkOptions
from orchestrator.options import Shape
from orchestrator.scaffold.job import Job
from orchestrator.training.options import SolverOptions
from orchestrator.transforms.options import TransformOptions


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("recipes")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )


@dataclass(frozen=True)
class Recipe:
    job: Job
    text: str

    @classmethod
    def of(cls, template: str, job: Job, **values: Any) -> Self:
        def epochs(samples: int, least: int, most: int) -> int:
            """Enough to see so many samples in all."""
            return min(max(math.ceil(samples / job.listed), least), most)

        text = _templates().get_template(f"{template}.yaml").render(job=job, task=job.task, epochs=epochs, **values)
        return cls(job, text.strip())

    @functools.cached_property
    def sections(self) -> dict[str, dict[str, Any]]:
        return dict(yaml.load(self.text, yaml.CSafeLoader))

    @functools.cached_property
    def _options(self) -> NetworkOptions:
        return NetworkOptions(**self.sections.get("network", {}))

    @functools.cached_property
    def _brought(self) -> Mapping[str, dict[str, Any]]:
        return network_defaults(self._options)

    def _laid(self, name: str) -> dict[str, Any]:
        return self._brought.get(name, {}) | self.sections.get(name, {})

    @property
    def solver(self) -> SolverOptions:
        return SolverOptions(**defaults.solver(self.sections["solver"], self._brought.get("solver", {}), set()))

    @property
    def transform(self) -> TransformOptions:
        return TransformOptions(**self._laid("transform"))

    @property
    def stored(self) -> Shape:
        """One sample's shape, before any crop."""
        convert, shape = ConvertOptions(**self._laid("convert")), self.job.shapes["data"]
        return (shape[0], *convert.resize) if convert.resize else shape

    @functools.cached_property
    def network(self) -> Network:
        job = self.job
        inputs = job.shapes | {"data": self.transform.output_shape(self.stored)}
        task, (_, *size) = job.task, inputs["data"]
        if task.per_pixel:
            task = replace(task, labels=task.labels.model_copy(update={"shape": (1, *size)}))
        return build_network(self._options, inputs, task, self.solver.batch_size, job.table)

    def overrides_for(self, other: "Recipe") -> list[str]:
        """Those that make this file mean what the other does."""
        return list(_differences(self.sections, other.sections))


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], start: str = "") -> Iterator[str]:
    for key in {**new, **old}:
        if isinstance(new.get(key), dict):
            yield from _differences(old.get(key, {}), new[key], f"{start}{key}.")
        elif new.get(key) != old.get(key):
            yield f"{start}{key}={inline(new.get(key)).replace(', ', ',')}"


class Suggestion(NamedTuple):
    """What to try next, as a `run` of the same file."""

    purpose: str
    overrides: list[str]
    flags: tuple[str, ...] = ()


class Choice(NamedTuple):
    recipe: Recipe
    reasons: list[str]
    steps: list[Suggestion]
    swept: str = "base_lr"
    """The solver's key that is most worth a sweep."""
