"""The parameters of a network, gathered layer by layer over both phases."""

from collections.abc import Sequence

from orchestrator.network.graph import Parameter
from orchestrator.network.layer import Layer, Learner, Misfit, Phase, Slot
from orchestrator.options import shown


class Parameters:
    """A parameter is named `layer/role` after the first layer that uses it.

    As in Caffe, layers share one when they give it the same `param` name, or have the same name in two phases.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, Parameter] = {}
        self._shared: dict[str, str] = {}
        self._by_slot: dict[str, str] = {}
        self._named: dict[tuple[Phase, str], str] = {}

    def claim(self, key: str, layer: Layer, slots: Sequence[Slot], phase: Phase) -> tuple[str, ...]:
        if not slots:
            return ()
        assert isinstance(layer, Learner)
        owner = layer.name or key
        if (other := self._named.setdefault((phase, owner), key)) != key:
            message = f"has the name `{owner}`, as `{other}` has, so a weights file cannot tell them apart"
            raise Misfit(message, "rename one; to share weights, give both the same `param` names", "name")
        names = []
        for index, slot in enumerate(slots):
            own = f"{owner}/{slot.role}"
            name = self._by_slot.get(own, own)
            if index < len(layer.param) and layer.param[index]:
                name = self._shared.setdefault(layer.param[index], name)
            self._by_slot[own] = name
            lr_mult = 0.0 if slot.statistic else _entry(layer.lr_mult, index)
            decay_mult = 0.0 if slot.statistic else _entry(layer.decay_mult, index)
            wanted = Parameter(slot.shape, lr_mult, decay_mult, phase == "train" and lr_mult != 0, slot.filler, key)
            _check_alike(self.by_name.setdefault(name, wanted), wanted, slot.role, phase)
            names.append(name)
        return tuple(names)


def _entry(values: Sequence[float], index: int) -> float:
    return values[0] if len(values) == 1 else values[index] if index < len(values) else 1.0


def _check_alike(owned: Parameter, wanted: Parameter, role: str, phase: Phase) -> None:
    if owned.shape != wanted.shape:
        first = "itself in training" if owned.layer == wanted.layer else f"`{owned.layer}`"
        raise Misfit(
            f"shares its {role} with {first}, but needs {shown(wanted.shape)} where that has {shown(owned.shape)}",
            "give both the same sizes and the same input, or different names",
            "param",
        )
    for key in ("lr_mult", "decay_mult"):
        # 1 is what a layer has when it says nothing, and then the first user's value holds.
        if phase == "train" and getattr(wanted, key) not in (1, getattr(owned, key)):
            message = f"shares its {role} with `{owned.layer}`, but has another `{key}`"
            raise Misfit(message, "give both the same value; `freeze` must cover both or neither", key)
