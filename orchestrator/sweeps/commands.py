"""The commands that a sweep suggests. Each runs as it is printed."""

import math
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from orchestrator.config.document import value_at
from orchestrator.config.overrides import Override
from orchestrator.errors import InputError
from orchestrator.network.plugins import using_plugins
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.run_options import MAX_TRIALS, RunOptions
from orchestrator.sweeps.edges import Edge
from orchestrator.sweeps.trials import NEVER_SWEPT, Axis, Space, SweepCommand, interval_of, is_swept
from orchestrator.system import command_line
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.standings import FOLD, REPEATS

_OF_EVERY_RUN = {"workspace", "device", "plugins"}
_OF_THIS_TIME = {"dry_run", "force", "summary"}
_PLAIN = re.compile(r"[\w./:+-]+( [\w./:+-]+)*")
_NO_TEXT = re.compile(r"[-+]?([\d_.]+(e[-+]?\d+)?|inf|nan)|true|false|null", re.IGNORECASE)


def overrides_of(space: Space, varied: Iterable[Override]) -> list[Override]:
    """One value of each axis: those of the trial in which these vary."""
    values = iter(varied)
    return [next(values) if is_swept(axis) else axis[0] for axis in space.axes]


def can_run(space: Space, varied: Sequence[Override], value: Override) -> bool:
    """A trial with one other value. Its plan knows the limits of every key and layer, and of the data."""
    candidate = space.candidate(overrides_of(space, (value if each.key == value.key else each for each in varied)))
    try:
        with using_plugins(space.options.plugins):
            make_plan(candidate.document, Workspace.at(space.options.workspace), Observer(), writable=False)
    except InputError:
        return False
    return True


def alone(command: SweepCommand, varied: Iterable[Override], instead_of_fold: Sequence[Override] | None = None) -> str:
    """One trial as a run of its own."""
    dropped = RunOptions.model_fields.keys() - _OF_EVERY_RUN
    if instead_of_fold is not None:
        dropped |= {FOLD, *(each.key for each in instead_of_fold)}
    kept = [each for each in overrides_of(command.space, varied) if each.key not in dropped]
    if instead_of_fold is not None:
        # A file may name a fold itself, as the one that a fold's run has recorded does.
        if value_at(command.space.candidate(kept).document.content, ("data", "fold")):
            kept.append(Override(FOLD, None))
        kept += instead_of_fold
    return _joined(command, [], [[each] for each in kept])


def extended(command: SweepCommand, varied: Iterable[Override], edges: Sequence[Edge]) -> str:
    """The sweep with further values. It keeps the earlier ones, which cost nothing again, unless they are too many."""
    space, by_key = command.space, {edge.best.key: edge for edge in edges}

    def widened(axis: Axis) -> Axis:
        if (edge := by_key.get(axis[0].key)) is None:
            return axis
        if interval_of(edge.further):
            return edge.further
        numbers = sorted(
            (each for each in (*axis, *edge.further) if type(each.value) in (int, float)), key=attrgetter("value")
        )
        return [*numbers, *(each for each in axis if each not in numbers)]

    axes = [widened(axis) for axis in space.given]
    if not space.is_search and math.prod(map(len, axes)) * (space.options.folds or 1) > MAX_TRIALS:
        pairs = zip(space.given, overrides_of(space, varied), strict=False)
        axes = [widened(axis if best.key in REPEATS else [best]) for axis, best in pairs]
    return _joined(command, ["-m"], [axis for axis in axes if axis[0].key not in _OF_THIS_TIME], command.launcher)


def _joined(command: SweepCommand, flags: list[str], axes: Sequence[Axis], more: Sequence[str] = ()) -> str:
    folder = ["--config-dir", str(command.space.config_dir)] if command.space.config_dir else []
    texts = [f"{axis[0].key}=" + ",".join(map(_typed, axis)) for axis in axes]
    return command_line("run", *flags, *folder, *map(hide_passwords, (*texts, *more)))


def _typed(override: Override) -> str:
    """The command's own keys are read as they stand."""
    value = override.value
    stands = override.key in NEVER_SWEPT and isinstance(value, str) and not re.match(r"['\"\[]|null$", value)
    return value if stands else _spelled(value)


def _spelled(value: Any) -> str:
    """In Hydra's grammar, where a text needs quotes if it has a comma or a bracket, or looks like a number."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_spelled(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_spelled, value)) + "]"
    if not isinstance(value, str):
        return Override("", value).value_text
    if _PLAIN.fullmatch(value) and not _NO_TEXT.fullmatch(value):
        return value
    # Backslashes count as escapes only before a quote.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + '\\"' * len(found[2]), value) + '"'
