"""Recipes for a pretrained network. All that they need of it is read from its preset."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.labels import LabelMap
from orchestrator.network.build import Network, build_network
from orchestrator.network.decoder import backbone_layers
from orchestrator.network.graph import Node, needed_for
from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS, Preset
from orchestrator.scaffold.job import Job
from orchestrator.scaffold.recipe import Recipe
from orchestrator.tasks.task import task_of

POOL, HEAD = "pool", "fc"
"""Every backbone's last layer, and the last of its head."""
_STANDARDISED = ("BatchNorm", "TokenPooling")
"""What these give the head has a deviation near 1 already: tokens are pooled after their LayerNorm."""
_WIDE = 2
"""From this ratio of the sides, images keep their proportions."""
_MOST_BANDS = 16
"""An image with more is enlarged less, since the store would grow by gigabytes."""


def backbone_names() -> list[str]:
    return [name for name in PRESETS if PRESETS[name]().published]


class FeatureMap(NamedTuple):
    """Where a backbone gives up the places of what it has seen."""

    pooling: list[str]
    """The layer that does so, and all others that serve only the usual head."""
    last: str
    """The backbone's last layer, once these are removed."""
    of_tokens: bool


@dataclass(frozen=True)
class Backbone:
    name: str
    job: Job
    gpu: bool = False

    @functools.cached_property
    def preset(self) -> Preset:
        return PRESETS[self.name]()

    @functools.cached_property
    def _side(self) -> int:
        sections = self.preset.defaults
        return int(sections["transform"].get("crop_size") or min(sections["convert"]["resize"]))

    @functools.cached_property
    def _network(self) -> Network:
        """With its usual head."""
        task = task_of(LabelMap(task="classify", labels=("0",))) if self.job.task.per_pixel else self.job.task
        return build_network(NetworkOptions(preset=self.name), {"data": (3, self._side, self._side)}, task, 1)

    @functools.cached_property
    def blocks(self) -> list[str]:
        """Each can be named by `freeze`. Of a use and its last repeat, which end together, the name is the use's."""
        source, names = self._network.source, dict[str, str]()
        repeats = {f"{group.name}_{index}" for group in source.groups for index in range(group.repeat or 0)}
        for group in sorted(source.groups, key=lambda group: group.depth):
            if group.name in repeats or group.depth == 0:
                names.setdefault(group.last, group.name)
        return [names[key] for key in source.layers if key in names]

    @property
    def _nodes(self) -> list[Node]:
        """Without the head."""
        return needed_for([self._network.deploy.blobs[POOL]], self._network.deploy.nodes)

    @property
    def _head(self) -> Node:
        return next(node for node in self._network.deploy.nodes if node.key == HEAD)

    @property
    def _grid(self) -> FeatureMap:
        nodes = self._nodes
        at = max(at for at, node in enumerate(nodes) if len(shape := node.outputs[0].shape) > 2 and shape[2] > 1)
        before, pooling = nodes[at : at + 2]
        last, deploy = before.key if pooling.key == POOL else POOL, self._network.deploy
        kept = {node.key for node in needed_for([deploy.blobs[last]], deploy.nodes)} - {pooling.key}
        removed = [node.key for node in needed_for(self._head.inputs, deploy.nodes) if node.key not in kept]
        return FeatureMap(removed, last, len(before.outputs[0].shape) == 3)

    def _size(self, zoom: float) -> int | list[int]:
        """The preset's own count of pixels, in sides that its strides divide."""
        inputs, shapes = self.job.inputs, (node.outputs[0].shape for node in self._nodes)
        stride = self._side // min(shape[2] for shape in shapes if len(shape) == 4 and shape[2] > 1)
        (height, width), own = inputs.size, self._side**2
        area = min(own, max(height * width, own * _MOST_BANDS / inputs.channels)) * zoom**2
        ratio = max(height, width) / min(height, width)
        short = max(2, round(math.sqrt(area / (ratio if ratio >= _WIDE else 1)) / stride))
        if ratio < _WIDE:
            return stride * short
        long = max(short, round(area / stride**2 / short))
        return [stride * side for side in ((short, long) if width > height else (long, short))]

    def _recipe(self, template: str, zoom: float = 1, **values: Any) -> Recipe:
        return Recipe.of(
            template, self.job, name=self.name, preset=self.preset, size=self._size(zoom), gpu=self.gpu, **values
        )

    def frozen(self, places: bool) -> Recipe:
        """With `places`, the head sees where things are."""
        grid = self._grid if places else None
        standardises = self._network.deploy.type_behind(self._head.inputs[0].name) not in _STANDARDISED
        return self._recipe("frozen", grid=grid, freeze=grid.last if grid else POOL, standardises=standardises)

    def under_a_decoder(self, zoom: float = 1, fine_tuned: bool = False) -> Recipe:
        """`zoom` multiplies the sides of the images."""
        freeze = None if fine_tuned else list(backbone_layers(self.preset))[-1]
        template = "masks_fine_tuned" if fine_tuned else "masks_frozen"
        return self._recipe(template, zoom, grid=None, freeze=freeze, standardises=False)

    def fine_tuned(self, places: bool, blocks: int | None = None, augmented: bool = True) -> Recipe:
        """Of so many last `blocks`; by default, of every layer."""
        freeze = self.blocks[-blocks - 1] if blocks and blocks < len(self.blocks) else None
        augmented &= not self.job.task.may_be_positions
        grid = self._grid if places else None
        return self._recipe("fine_tuned", grid=grid, freeze=freeze, augmented=augmented, standardises=False)
