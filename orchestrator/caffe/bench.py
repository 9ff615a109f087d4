"""Test nets with their own data and transform: that of `caffe test`, and a solver's further ones."""

import functools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.caffe.feed import Feed, net_of
from orchestrator.caffe.log import Log
from orchestrator.caffe.project import data_section, in_caffe_words
from orchestrator.config.document import Document
from orchestrator.config.validation import validate
from orchestrator.data.dataset import Dataset
from orchestrator.data.manifest import make_manifest
from orchestrator.data.mean import read_mean, write_mean
from orchestrator.data.options import ConvertOptions, DataOptions, MeanOptions
from orchestrator.data.scan import scan
from orchestrator.errors import Problems
from orchestrator.inference.feed import prefetched
from orchestrator.inference.scoring import Outputs, Scorer
from orchestrator.network.build import Network
from orchestrator.network.key import network_in_key
from orchestrator.network.weights import initial_weights, with_parameters
from orchestrator.options import keyed, shown
from orchestrator.tasks.custom import AS_STORED, build_caffe_net
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.pictures import cropped_shape, like_the_image
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.journal import Event, Journal, read_events

_ALWAYS_IN_KEY = {
    *("crop_size", "mirror", "scale", "pad", "resized_crop", "vertical_flip", "rotate", "colour_jitter", "cutout"),
    *("backend", "resize", "fit", "channels", "depth", "encoded", "reduced_decoding"),
}


class Bench:
    def __init__(self, feed: Feed, folder: Path, hashes: FileHashes, log: Log, once: bool = False) -> None:
        """`folder` takes the arrays that no store holds. With `once`, only one batch will be scored."""
        location = feed.location(folder, once=once)
        content: dict[str, Any] = {"data": data_section(feed, location) | {"val": 0}, **feed.sections}
        with in_caffe_words(Document.of("test", content, feed.places("train"))):
            data, convert, mean, transform = _validated(content)
            scanned = scan(make_manifest(data, convert, AS_STORED, hashes, log), hashes, log)
            self._dataset = Dataset(scanned.manifest, "train", scanned.splits["train"])
            field, shapes = (
                self._dataset.fields["data"],
                {name: each.shape for name, each in self._dataset.fields.items()},
            )
            pictures = like_the_image(shapes)
            with tempfile.TemporaryDirectory() as scratch:
                write_mean(self._dataset, mean, Path(scratch), log)
                subtracted = read_mean(Path(scratch))[0]
            self._preprocessing = Preprocessing(transform, field.shape, field.dtype, subtracted, pictures=pictures)
            shapes |= {name: cropped_shape(shape, transform) for name, shape in pictures.items()}
            shapes["data"] = self._preprocessing.output_shape
            self.network = build_caffe_net(net_of(feed), shapes, feed.batch_size)
            AS_STORED.check_labels(self.network, [(self.network.test, scanned.splits["train"])])
        self._manifest, self.batch_size = scanned.manifest, feed.batch_size
        self._scorer = Scorer(self.network, self._preprocessing)
        assert self._preprocessing.mean is not None
        mean_bytes = self._preprocessing.mean.tobytes().hex()
        settings = [
            keyed(transform, _ALWAYS_IN_KEY),
            keyed(convert.model_copy(update={"pixels": "all"}), _ALWAYS_IN_KEY),
            mean_bytes,
        ]
        self.key = content_key(network_in_key(self.network), scanned.fingerprints, settings)
        """All that decides its results, but for the weights."""

    def __len__(self) -> int:
        return len(self._dataset)

    def once(self) -> Iterator[np.ndarray]:
        """Batches that hold each sample once."""
        return (np.arange(at, min(at + self.batch_size, len(self))) for at in range(0, len(self), self.batch_size))

    def wrapping(self, count: int) -> Iterator[np.ndarray]:
        """Caffe's batches: always full, going on from the first sample after the last."""
        return ((number * self.batch_size + np.arange(self.batch_size)) % len(self) for number in range(count))

    def score(
        self, weights: Mapping[str, Tensor], batches: Iterable[np.ndarray], as_caffe: bool = False
    ) -> Iterator[Outputs]:
        """`as_caffe` mirrors half of the images if the net says so, and also gives the outputs that are arrays."""
        tensors = {name: tf.convert_to_tensor(values) for name, values in weights.items()}
        graph, random = self.network.test, np.random.default_rng(0)
        arrays = [name for name in graph.outputs if as_caffe and name not in graph.tallied]
        mirrors = as_caffe and self._preprocessing.options.mirror
        with closing(self._manifest), closing(prefetched(self._dataset.take, batches)) as loaded:
            for batch in loaded:
                mirrored = random.random(len(batch["data"])) < 0.5 if mirrors else None
                yield self._scorer.forward(tensors, batch, arrays, labelled=True, mirrored=mirrored)


def overall(batches: Iterable[Outputs]) -> dict[str, float]:
    """Each loss and metric over all the samples together."""
    sums: dict[str, np.ndarray] = {}
    for batch in batches:
        sums = {name: sums.get(name, 0) + tally.astype(np.float64) for name, tally in batch.tallies.items()}
    return {name: float(total / max(count, 1)) for name, (total, count) in sums.items()}


def _validated(content: dict[str, Any]) -> list[Any]:
    models: dict[str, Any] = {
        "data": DataOptions,
        "convert": ConvertOptions,
        "mean": MeanOptions,
        "transform": TransformOptions,
    }
    results = [validate(model, content[name], (name,)) for name, model in models.items()]
    Problems(problem for _, found in results for problem in found).raise_any()
    return [options for options, _ in results]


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
    by_name, sources, problems = {node.name: node for node in with_parameters(trained)}, dict[str, str](), Problems()
    for node in (node for node in with_parameters(tested) if node.name in by_name):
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
