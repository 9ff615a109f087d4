"""A network's layers as boxes: a block folded into one, and a ReLU or the like hung under the layer that it follows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.errors import counted
from orchestrator.network.build import Network
from orchestrator.network.costs import Cost, costs_of
from orchestrator.network.expansion import Group
from orchestrator.network.layer import ScoringLayer, Window
from orchestrator.network.windows import Windowed
from orchestrator.options import shown

_MOST_PANELS = 8
_FAMILIES = {
    **dict.fromkeys(("Convolution", "Deconvolution"), "convolution"),
    **dict.fromkeys(("InnerProduct", "Attention", "Embed"), "dense"),
    **dict.fromkeys(("Pooling", "Upsample"), "pooling"),
}


@dataclass
class Box:
    name: str
    kind: str
    figures: str
    family: str
    hint: str = ""
    strips: list[tuple[str, str]] = field(default_factory=list)
    """The name and type of each layer that hangs under it."""
    sources: list[int] = field(default_factory=list)
    """The boxes that it reads, by their positions, which are before its own."""


class Panel(NamedTuple):
    title: str
    note: str
    boxes: list[Box]


def panels_of(network: Network) -> list[Panel]:
    """The whole network, and then the inside of each block, once for each form that it takes."""
    costs, groups = costs_of(network), network.source.groups
    positions = {key: index for index, key in enumerate(network.source.layers)}
    by_key = {cost.node.key: cost for cost in costs}
    keys = list(positions)

    def inside(group: Group) -> list[Cost]:
        return [by_key[key] for key in keys[positions[group.first] : positions[group.last] + 1]]

    def folded(depth: int, among: Sequence[Cost]) -> dict[str, tuple[Group, list[Cost]]]:
        present = {cost.node.key for cost in among}
        found = [(group, inside(group)) for group in groups if group.depth == depth and group.first in present]
        return {cost.node.key: each for each in found for cost in each[1]}

    panels, forms = [Panel("", _figures(costs, "multiply-adds"), _boxes(costs, folded(0, costs), ""))], set()
    for group in (group for group in groups if group.repeat is None):
        layers = inside(group)
        form = (group.block, *(cost.node.layer.type for cost in layers))
        if form not in forms and len(panels) <= _MOST_PANELS:
            forms.add(form)
            boxes = _boxes(layers, folded(group.depth + 1, layers), f"{group.name}_")
            panels.append(Panel(group.block, f"as in {group.name}", boxes))
    return panels


def _boxes(costs: Sequence[Cost], folded: dict[str, tuple[Group, list[Cost]]], prefix: str) -> list[Box]:
    boxes: list[Box] = []
    homes: dict[str, int] = {}
    readers = Counter(blob.maker for cost in costs for blob in cost.reads)

    def sources(cost: Cost) -> Iterator[int]:
        for blob in cost.reads:
            if blob.maker is None and blob.name == "label" and isinstance(cost.node.layer, ScoringLayer):
                continue  # Its line would run the whole length of the picture.
            if (name := blob.maker or f"{blob.name} field") not in homes:
                homes[name] = len(boxes)
                boxes.append(Box("input" if prefix else blob.name, "", shown(blob.shape[1:]), "input"))
            yield homes[name]

    for cost in costs:
        key, name = cost.node.key, cost.node.key.removeprefix(prefix)
        if key in homes:
            continue
        group, members = folded.get(key, (None, [cost]))
        for member in members[1:]:
            homes[member.node.key] = -1
        homes[key] = -1
        read = list(dict.fromkeys(source for member in members for source in sources(member) if source >= 0))
        maker = cost.reads[0].maker
        if not group and _is_slight(cost) and readers[maker] == 1 and boxes[read[0]].family not in ("input", "block"):
            boxes[read[0]].strips.append((name, _kind(cost)))
            homes[key] = read[0]
            continue
        box = _block(group, members, prefix) if group else _layer(cost, name)
        box.sources = read
        homes |= {member.node.key: len(boxes) for member in members}
        boxes.append(box)
    return boxes


def _is_slight(cost: Cost) -> bool:
    node = cost.node
    if len(cost.reads) != 1 or [blob.shape for blob in node.outputs] != [node.inputs[0].shape]:
        return False
    return (
        node.layer.type not in _FAMILIES
        and not cost.multiply_adds
        and node.layer.window([node.inputs[0].shape]) == Window()
    )


def _layer(cost: Cost, name: str) -> Box:
    layer = cost.node.layer
    family = "scoring" if isinstance(layer, ScoringLayer) else _FAMILIES.get(layer.type, "other")
    figures = "" if family == "scoring" else _output([cost])
    return Box(name, _kind(cost), figures, family, _hint([cost]))


def _block(group: Group, costs: Sequence[Cost], prefix: str) -> Box:
    kind = group.block + (f" × {group.repeat}" if group.repeat else "")
    return Box(group.name.removeprefix(prefix), kind, _output(costs), "block", f"{len(costs)} layers\n{_hint(costs)}")


def _kind(cost: Cost) -> str:
    layer, words = cost.node.layer, [cost.node.layer.type]
    words += [getattr(layer, key) for key in ("pool", "operation") if isinstance(getattr(layer, key, None), str)]
    if getattr(layer, "global_pooling", False):
        words.append("global")
    elif isinstance(layer, Windowed):
        words += [
            shown(layer.kernel),
            *[f"/{'×'.join(map(str, dict.fromkeys(layer.strides)))}"] * (max(layer.strides) > 1),
        ]
    return " ".join(words) + (f" ({layer.phase} only)" if layer.phase else "")


def _output(costs: Sequence[Cost]) -> str:
    shape = costs[-1].shape
    return " · ".join(filter(None, [counted(int(shape), "output") if shape.isdecimal() else shape, _figures(costs)]))


def _figures(costs: Sequence[Cost], work: str = "") -> str:
    counts = {"parameters": sum(cost.parameters for cost in costs), work: sum(cost.multiply_adds for cost in costs)}
    return ", ".join(f"{_short(count)} {unit}" for unit, count in counts.items() if count and unit)


def _hint(costs: Sequence[Cost]) -> str:
    parameters, work = sum(cost.parameters for cost in costs), sum(cost.multiply_adds for cost in costs)
    field = f"\nreceptive field: {costs[-1].field}" if costs[-1].field else ""
    return f"{parameters:,} parameters\n{work:,} multiply-adds{field}"


def _short(count: int) -> str:
    rounded = float(f"{count:.3g}")
    size, unit = next(each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if rounded >= each[0])
    return f"{rounded / size:g}{unit}"
