"""Whether a run keeps the outputs of its frozen layers, and what it says about that."""

from collections.abc import Collection
from dataclasses import dataclass

from rich.filesize import decimal

from orchestrator.data.options import MeanOptions
from orchestrator.data.scan import Scan
from orchestrator.errors import counted
from orchestrator.inference.features import record_of
from orchestrator.network.build import Network
from orchestrator.network.frozen import FrozenPart, frozen_part
from orchestrator.transforms.options import TransformOptions

_FEW_BYTES, _TIMES_THE_SAMPLES = 2 * 10**9, 4
"""Unasked, features may take the larger of these. The free disk has no say, so that every machine trains alike."""


@dataclass(frozen=True)
class Keeping:
    part: FrozenPart | None = None
    """None if nothing is kept."""
    views: int | None = None
    """Of a training sample. None where training transforms it as validation does."""
    size: int = 0
    note: str | None = None
    for_all_folds: bool = False
    """Whether a fold keeps those of all of train, in a folder that the other folds read too."""


def keeping(
    network: Network, transform: TransformOptions, mean: MeanOptions, pictures: Collection[str], scan: Scan
) -> Keeping:
    fields, counts = scan.manifest.fields, scan.counts
    part, asked = frozen_part(network, pictures), transform.views
    if part is None or asked == 0:
        idle = "Features: `transform.views` has no effect, since the network does not begin with frozen layers."
        return Keeping(note=idle if asked else None)
    augments = transform.augments(fields["data"].shape)
    layers = counted(len(part.graph.nodes), "frozen layer")
    if asked is None and (augments or transform.mixup):
        return Keeping(
            note=f"Features: skipped, since `transform` is random, so every step runs the {layers}. "
            "With transform.views=4 they run once, on 4 views of each sample."
        )
    views = asked if augments else None
    apart = _why_apart(part, mean, scan) if scan.whole else ""
    if for_all_folds := bool(scan.whole and not apart):
        counts = scan.stored.counts | ({"val": scan.stored.counts["train"]} if views else {})
    size = sum(record_of(part, views if views and name == "train" else 1).itemsize * n for name, n in counts.items())
    sample = sum(fields[name].nbytes for name in part.fields)
    if asked is None and size > max(_FEW_BYTES, _TIMES_THE_SAMPLES * sample * sum(counts.values())):
        return Keeping(
            note=f"Features: skipped, since the outputs of the {layers} would take {decimal(size)}. "
            "transform.views=1 keeps them all the same."
        )
    each = f"{counted(views, 'view')} of each training sample" if views else "each sample"
    alike = ". It has one view, since no crop, flip or other change is random" * ((asked or 0) > 1 and not augments)
    folds = apart or ". All folds share them" * for_all_folds
    note = f"Features: {layers}, computed once for {each} ({decimal(size)}){alike}{folds}"
    return Keeping(part, views, size, note, for_all_folds)


def _why_apart(part: FrozenPart, mean: MeanOptions, scan: Scan) -> str:
    """Shared features would carry what was fitted to one fold's validation samples into its training."""
    if any(kind.applies_fit for name, kind in scan.manifest.kinds.items() if name in part.fields):
        return ". Each fold computes its own, since their input is fitted to its training part"
    if mean.is_measured:
        return (
            ". Each fold computes its own, since the mean is measured on its training part. "
            "With `mean.values`, `mean.std: false` and a `transform.scale`, all folds share them"
        )
    return ""
