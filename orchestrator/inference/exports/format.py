"""What an export format must do. Each registers itself in `FORMATS`, from a file of this package."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from orchestrator.inference.deployed import Deployed, PlainInput
from orchestrator.inference.exports.note import usage_note
from orchestrator.inference.model import Model
from orchestrator.network.executor import run_graph
from orchestrator.registry import Registry
from orchestrator.tf import Tensor, tf


@dataclass(frozen=True)
class Format(ABC):
    model: Model
    folder: Path

    needs: ClassVar[tuple[str, ...]] = ()
    """The modules of the extra that has the format's name."""

    @abstractmethod
    def write(self) -> None:
        """Writes the format's own files. The model folder's and the class names are written for it."""

    @abstractmethod
    def run(self, samples: np.ndarray) -> list[np.ndarray]:
        """Reads those files back, and gives each of `Deployed.outputs` for a batch of decoded samples."""

    @abstractmethod
    def note(self) -> str:
        """How to use the files, in Markdown."""


class TracedFormat(Format):
    """A format that is made from one TensorFlow function, from `PlainInput` to the outputs."""

    title: ClassVar[str]
    usage: ClassVar[str]
    """Python that sets `scores` from `batch`, in the export's folder. {input} is the name of the input."""

    @abstractmethod
    def run_plain(self, batch: np.ndarray) -> Mapping[str, np.ndarray]:
        """The written files' outputs by name."""

    @property
    def input(self) -> PlainInput:
        return PlainInput(self.model)

    @property
    def outputs(self) -> dict[str, str]:
        """The blob behind each output's name."""
        *others, main = Deployed(self.model).outputs
        return {f"output_{index}": blob for index, blob in enumerate(others)} | {"scores": main}

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {name: self.model.weights[name] for name in self.model.network.deploy.parameters}

    @property
    def input_spec(self) -> Any:
        return tf.TensorSpec((None, *self.input.shape), tf.float32, self.input.name)

    def compute(self, batch: Tensor, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        deployed = Deployed(self.model)
        inputs = {deployed.only_input(): self.input.preprocessed(batch)}
        done = run_graph(deployed.graph, weights, inputs)
        return {name: done.blob(blob) for name, blob in self.outputs.items()}

    def module(self) -> Any:
        """A tf.Module whose `__call__` is `compute` with the model's weights."""
        # Constants would be copied with the graph at each step of a conversion, and count towards its limit of 2 GB.
        variables = {name: tf.Variable(values, trainable=False) for name, values in self.weights.items()}
        module = tf.Module()
        module.weights = list(variables.values())
        module.__call__ = tf.function(lambda batch: self.compute(batch, variables), [self.input_spec], autograph=False)
        return module

    def run(self, samples: np.ndarray) -> list[np.ndarray]:
        outputs = self.run_plain(self.input.from_samples(samples))
        return [np.asarray(outputs[name]) for name in self.outputs]

    def note(self) -> str:
        return usage_note(self.model, self.title, self.usage.format(input=self.input.name), self.outputs)


FORMATS: Registry[type[Format]] = Registry("orchestrator.inference.exports")
