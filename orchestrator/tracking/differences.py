"""The few columns that tell runs apart, from each run's parameters by dotted name."""

import itertools
from collections.abc import Mapping, Sequence

from orchestrator.data.memory import RECORDED

Parameters = Mapping[str, str]
Column = tuple[str, list[str]]
"""A title, and a cell for each run."""

FINGERPRINT = "data.fingerprint."
_FINGERPRINT_LENGTH = 8
_MOST_SETTINGS = 5
_MOST_OF_THE_NETWORK = 4
_LONGEST_CELL = 24
_ABSENT = "-"
_NETWORK, _LAYERS, _BLOCKS = "network.", "network.layers.", "network.blocks."
_SOURCES = ("network.preset", "network.prototxt")
_SAID_OTHERWISE = ("tracking.", "solver.max_iter", "solver.display", "solver.snapshot", "solver.test_interval")
_UNRECORDED = {"convert.pixels": "all", "solver.final_weights": "last"}
"""Settings that release 1.0 did not have."""


def columns(runs: Sequence[Parameters]) -> list[Column]:
    """The network has columns of its own, so that no number of other settings can crowd it out."""
    networks = [{name: value for name, value in run.items() if name.startswith(_NETWORK)} for run in runs]
    others = [_UNRECORDED | {name: _said(value) for name, value in run.items() if _is_other(name)} for run in runs]
    # One that is only in some follows from another, as `gamma` from a policy.
    names = sorted(
        _differing(others), key=lambda name: (any(name not in run for run in others), not name.startswith("solver."))
    )
    settings = [_column(name.removeprefix("solver."), name, others) for name in names[:_MOST_SETTINGS]]
    return [*_network_columns(networks), *settings, *_data_columns(runs, settings)]


def _said(value: str) -> str:
    """The description of samples in memory is too long for a cell, and says less than their fingerprint."""
    return "in memory" if value.startswith(RECORDED) else value


def _data_columns(runs: Sequence[Parameters], settings: Sequence[Column]) -> list[Column]:
    """A split's fingerprint, where runs would else seem to have the same data: in memory, or in an edited file."""
    shown, found = [cells for title, cells in settings if title.startswith("data.")], []
    for split in ("train", "val", "test"):
        cells = [run.get(FINGERPRINT + split, _ABSENT)[:_FINGERPRINT_LENGTH] for run in runs]
        rows = {row for row in zip(*shown, cells, strict=True) if row[-1] != _ABSENT}
        if len(rows) > len({row[:-1] for row in rows}):
            shown.append(cells)
            found.append((f"{split} data", cells))
    return found


def _is_other(name: str) -> bool:
    return not name.startswith((_NETWORK, FINGERPRINT, *_SAID_OTHERWISE))


def _differing(runs: Sequence[Parameters]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run)
    return [name for name in names if len({run.get(name) for run in runs}) > 1]


def _column(title: str, name: str, runs: Sequence[Parameters]) -> Column:
    return title, [_shortened(run.get(name, _ABSENT)) for run in runs]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else "..." + text[3 - _LONGEST_CELL :]


def _network_columns(networks: Sequence[Parameters]) -> list[Column]:
    """Two runs whose networks differ never get the same cells: `variant` numbers them where a few keys cannot."""
    sources = [next((run[name] for name in _SOURCES if name in run), "layers") for run in networks]
    found = [("network", list(map(_shortened, sources)))] * (len(set(sources)) > 1)
    # Layers are compared within one source: beside a preset they are only changes, and nothing like a whole list.
    alike = [[run for run, source in zip(networks, sources, strict=True) if source == each] for each in set(sources)]
    of_layers = {name for runs in alike for name in _without_followers(runs)}
    for name in _differing(networks):
        if name in of_layers or not name.startswith((_LAYERS, _BLOCKS, *_SOURCES)):
            found.append(_column(_title(name), name, networks))

    def kinds(chosen: Sequence[Column]) -> int:
        return len(set(zip(*(cells for _, cells in chosen), strict=True))) or 1

    needed: list[Column] = []
    for column in found:
        if len(needed) < _MOST_OF_THE_NETWORK and kinds([*needed, column]) > kinds(needed):
            needed.append(column)
    spare = (column for column in found if column not in needed)
    chosen = sorted([*needed, *itertools.islice(spare, _MOST_OF_THE_NETWORK - len(needed))], key=found.index)
    whole = [
        (sorted(run.items()), _order(run) if source == "layers" else ())
        for run, source in zip(networks, sources, strict=True)
    ]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(map(repr, whole)), 1)}
    if kinds(chosen) < len(numbers):
        chosen.append(("variant", [str(numbers[repr(each)]) for each in whole]))
    return chosen


def _without_followers(runs: Sequence[Parameters]) -> list[str]:
    """The names that differ. For a layer that only some runs have, its type stands for all its keys."""
    differing = _differing(runs)
    types = {name for name in differing if name.endswith(".type")}

    def follows(name: str) -> bool:
        layers = itertools.accumulate(name.split(".")[:-1], "{}.{}".format)
        kind = next((kind for layer in layers if (kind := f"{layer}.type") in types and kind != name), None)
        return kind is not None and len({(run.get(kind), run.get(name)) for run in runs}) == len(
            {run.get(kind) for run in runs}
        )

    return [name for name in differing if not follows(name)]


def _order(run: Parameters) -> list[str]:
    return [name for name in run if name.endswith(".type")]


def _title(name: str) -> str:
    """`drop1` for a layer's type, `conv1.num_output`, `residual.args.width`."""
    short = name.removeprefix(_LAYERS).removeprefix(_BLOCKS).removeprefix(_NETWORK)
    return short.removesuffix(".type").replace(".layers.", ".")
