"""features: what the frozen layers give for each sample, so that training and validation run only the rest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orchestrator.data.columns import digest_of
from orchestrator.data.convert import open_datasets, stored_as
from orchestrator.data.dataset import Dataset
from orchestrator.errors import counted
from orchestrator.formats.feature_file import is_intact
from orchestrator.inference.devices import Cluster, open_devices
from orchestrator.inference.features import Extractor, FeatureDataset, kept_shapes, record_of
from orchestrator.network.build import Network
from orchestrator.network.frozen import FrozenPart
from orchestrator.network.graph import ignored_label
from orchestrator.options import keyed
from orchestrator.pipeline.final_weights import finished
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.mean import preprocessing_of
from orchestrator.pipeline.stages.stage import STAGES, TRAIN, Context, Stage
from orchestrator.system import bytes_on_disk
from orchestrator.tf import set_determinism, tf
from orchestrator.training.failures import explaining_device_errors
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.files import content_key, require_space

FEATURES = "features"


@STAGES.register(FEATURES)
class FeaturesStage(Stage):
    doing = "Preparing the frozen layers"
    inputs = ("convert", "mean")
    before = (TRAIN,)
    resumable = uses_device = True

    def applies(self, plan: Plan) -> bool:
        return plan.keeping.part is not None

    def settings(self, plan: Plan) -> list[Any]:
        settings = [_frozen_in_key(plan), _transform_in_key(plan, "train"), _transform_in_key(plan, "val")]
        if plan.keeping.for_all_folds:  # Without views, the folder is that of a run without validation.
            return settings + ["all folds"] * bool(plan.keeping.views)
        return settings + [plan.scan.fingerprints] * bool(plan.scan.whole)

    def result(self, plan: Plan) -> None:
        """Training's own settings already say all that is in it."""

    def disk_bytes(self, plan: Plan) -> int:
        return plan.keeping.size

    def is_sound(self, plan: Plan) -> bool:
        """A large file has no checksum but those of its records. A finished training needs its own no more."""
        if not super().is_sound(plan):
            return False
        needed = (name for name in plan.counts if name != "train" or not finished(plan))
        files = {(path, _views(plan, name) or 1) for name in needed for path in _files(plan, name)}
        return all(is_intact(path, record_of(_part(plan), views)) for path, views in files)

    def run(self, plan: Plan, context: Context) -> bool:
        if Cluster.from_environment().workers > 1:  # Workers wait for each other here, so none may hold the lock.
            open_devices(context.device)
        return super().run(plan, context)

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        part, frozen, seed = _part(plan), _frozen_in_key(plan), plan.pipeline.seed
        written = sum(map(bytes_on_disk, folder.iterdir()))
        require_space(folder, self.disk_bytes(plan) - written, "keeping the features (transform.views=0 keeps none)")
        devices, solver = open_devices(context.device), plan.pipeline.solver
        set_determinism(devices.kind == "cpu" or bool(solver.deterministic))
        weights = plan.start.snapshot(plan.network, seed).weights
        extractors: dict[str, Extractor] = {}
        computed = total = 0
        with (
            tf.device(devices.local[0]),
            _to_compute(plan) as datasets,
            explaining_device_errors(batch_size=1, iter_size=1),
        ):
            for name, split in _kept(plan, datasets).items():
                preprocessing, views = preprocessing_of(plan, training=name == "train"), _views(plan, name)
                fields = {field: split.fields[field] for field in part.fields}
                stored = {name: astuple(field) for name, field in fields.items()}
                statistics = [
                    digest_of(each).hex() for each in (preprocessing.mean, preprocessing.std) if each is not None
                ]
                # Files with this key hold the same values for the same sample, in whichever folder or split.
                key = content_key(self.format, frozen, _transform_in_key(plan, name), statistics, stored)
                extractor = Extractor(part, weights, preprocessing, fields, devices, views or 1, views and seed)
                path = folder / f"{name}.{key}"
                earlier = [] if context.force else folder.parent.glob(f"*/*.{key}")
                with context.observer.progress(f"Features of {name}", len(split)) as advance:
                    others = (other for other in earlier if other != path)
                    computed += extractors.setdefault(key, extractor).write(split, path, others, advance)
                total += len(split)
        if reused := total - computed:
            context.observer.note(f"Computed the features of {counted(computed, 'sample')}; {reused:,} were known.")


def _part(plan: Plan) -> FrozenPart:
    assert plan.keeping.part is not None
    return plan.keeping.part


@contextmanager
def _to_compute(plan: Plan) -> Iterator[dict[str, Dataset]]:
    """The samples of each file. Over all folds, every sample of train is both trained and validated on."""
    shared = plan.keeping.for_all_folds
    scan = plan.scan.stored if shared else plan.scan
    with open_datasets(scan, plan.pipeline.convert, plan.folder("convert")) as datasets:
        yield datasets | {"val": datasets["train"]} if shared and plan.keeping.views else datasets


def _files(plan: Plan, split: str) -> Iterator[Path]:
    """One, if the split's features are kept."""
    is_in_train = split == "val" and plan.keeping.for_all_folds and not plan.keeping.views
    return plan.folder(FEATURES).glob(f"{'train' if is_in_train else split}.*")


def _records(plan: Plan, split: str, count: int) -> np.ndarray:
    """Where that file has the split's samples."""
    is_view = plan.keeping.for_all_folds and split in plan.scan.parts
    return stored_as(plan.folder("convert"), split, plan.scan.parts).records if is_view else np.arange(count)


def _views(plan: Plan, split: str) -> int | None:
    return plan.keeping.views if split == "train" else None


def _frozen_in_key(plan: Plan) -> list[Any]:
    """The weights count by their values, so another head, or a run that was trained on them, shares the features."""
    part, loaded = _part(plan), plan.start.pretrained.weights if plan.start.pretrained else {}
    layers = [[node.key, keyed(node.layer), [blob[:2] for blob in node.inputs]] for node in part.graph.nodes]
    weights = [
        digest_of(loaded[name]).hex() if name in loaded else [name, str(plan.pipeline.seed)]
        for name in part.graph.parameters
    ]
    return [layers, weights, [blob[:2] for blob in part.graph.blobs.values()], list(kept_shapes(part).items())]


def _transform_in_key(plan: Plan, split: str) -> list[Any]:
    transform = plan.pipeline.transform
    if views := _views(plan, split):
        moved = [plan.task.amounts, repr(ignored_label(plan.network.train))] * ("label" in _part(plan).passed_on)
        return [keyed(transform.model_copy(update={"mixup": 0})), views, str(plan.pipeline.seed), moved]
    return [transform.scale, transform.crop_size or 0]


def _kept(plan: Plan, samples: Mapping[str, Dataset]) -> dict[str, Dataset]:
    """A test set may lack a field, such as its labels."""
    part = plan.keeping.part
    return {name: split for name, split in samples.items() if part and split.fields.keys() >= set(part.fields)}


class SplitFeed(NamedTuple):
    """What runs on a split."""

    network: Network
    dataset: Dataset
    preprocessing: Preprocessing


def feeds_of(plan: Plan, samples: Mapping[str, Dataset]) -> dict[str, SplitFeed]:
    """The rest of the network on the kept features, or else the whole on the samples."""
    feeds = {
        name: SplitFeed(plan.network, split, preprocessing_of(plan, training=name == "train"))
        for name, split in samples.items()
    }
    for name, split in _kept(plan, samples).items():
        path, part = next(_files(plan, name)), _part(plan)
        features = FeatureDataset(split, part, path, _views(plan, name) or 1, _records(plan, name, len(split)))
        only_mixing = TransformOptions(mixup=plan.pipeline.transform.mixup)
        feeds[name] = SplitFeed(
            part.rest, features, Preprocessing(only_mixing, features.fields["data"].shape, "float32")
        )
    return feeds
