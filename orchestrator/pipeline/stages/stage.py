"""What every stage is. A new one is a file in this package with a subclass that registers itself.

The runner, the dry run, `until`, `force`, sweeps and `clean` know the stages only from `stage_table`.
"""

import functools
import graphlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from orchestrator.pipeline.summary import Summary
from orchestrator.registry import Registry
from orchestrator.training.job import Pruner
from orchestrator.workspace.cache import ensure, has_its_content, is_whole
from orchestrator.workspace.files import content_key
from orchestrator.workspace.observer import Observer

if TYPE_CHECKING:
    from orchestrator.pipeline.plan import Plan


@dataclass(frozen=True)
class Context:
    """What the command adds to the plan."""

    observer: Observer
    device: str
    force: bool
    run_key: str
    pruner: Pruner | None = None
    handed_on: dict[str, Any] = field(default_factory=dict)
    """By the name of a later stage of this run: what it would otherwise have to make again."""


@dataclass(frozen=True)
class Stage:
    name: str

    doing: ClassVar[str] = ""
    """What a terminal shows while it runs."""
    inputs: ClassVar[tuple[str, ...]] = ()
    """The stages whose folders it reads."""
    before: ClassVar[tuple[str, ...]] = ()
    """Stages that read its folder too, though they do not name it. Its `result` then enters their keys."""
    format: ClassVar[int] = 1
    """Raise it when the same input must give another result, so that old folders are not taken for new."""
    by_content: ClassVar[bool] = False
    """Whether its `settings` name just what it takes from its inputs, so that other changes there cost it nothing."""
    resumable: ClassVar[bool] = False
    """Whether `build` goes on from what an interrupted one left, and copies from the stage's other folders."""
    uses_device: ClassVar[bool] = False
    """Whether it runs the network, so that a sweep on a cluster must leave it to the trials."""
    trains: ClassVar[bool] = False
    """Whether it runs the solver. Any sweep leaves it to the trials, since one of them may fail in it."""

    def applies(self, plan: "Plan") -> bool:
        """For a stage before training: whether this run has it at all."""
        return True

    def settings(self, plan: "Plan") -> list[Any]:
        """What changes its result, beside its inputs. Use `keyed` for a section of the file."""
        return []

    def key(self, plan: "Plan") -> str:
        """The name of its folder."""
        return content_key(*self.key_parts(plan))

    def key_parts(self, plan: "Plan") -> list[Any]:
        """Its format, the results of the stages that it reads, and its settings."""
        named = () if self.by_content else self.inputs
        read = (stage for stage in stage_table().values() if stage.name in named or self.name in stage.before)
        results = [result for stage in read if (result := stage.result(plan)) is not None]
        return [self.format, *results, *self.settings(plan)]

    def result(self, plan: "Plan") -> Any:
        """What it stands for in the keys of the stages that read it. None where it changes nothing for them."""
        return plan.key(self.name)

    def build(self, plan: "Plan", folder: Path, context: Context) -> None:
        """Fills the folder, which then appears whole under its key."""
        raise NotImplementedError

    def run(self, plan: "Plan", context: Context) -> bool:
        """Returns whether the work was already done."""
        return ensure(
            plan.workspace,
            self.name,
            plan.key(self.name),
            lambda folder: self.build(plan, folder, context),
            context.observer,
            force=context.force,
            resumable=self.resumable,
            is_sound=lambda _: self.is_sound(plan),
        )

    def is_done(self, plan: "Plan") -> bool:
        """By a quick look."""
        return is_whole(plan.folder(self.name))

    def is_sound(self, plan: "Plan") -> bool:
        """By its content."""
        return has_its_content(plan.folder(self.name))

    def disk_bytes(self, plan: "Plan") -> int:
        """For the dry run, where it is much."""
        return 0

    def adopt(self, plan: "Plan") -> "Plan":
        """The plan with what only the finished stage can tell."""
        return plan

    def summarise(self, plan: "Plan", summary: Summary, observer: Observer) -> None:
        """Adds its results, such as metrics."""


STAGES: Registry[type[Stage]] = Registry("orchestrator.pipeline.stages")
TRAIN = "train"
"""A run is recorded from this stage on, and the keys of those after it wait for its weights."""


def stage_table() -> Mapping[str, Stage]:
    """In the order of a run."""
    return _in_order(tuple(STAGES))


@functools.cache
def _in_order(names: tuple[str, ...]) -> dict[str, Stage]:
    waits_for = {
        name: [*STAGES[name].inputs, *(other for other in names if name in STAGES[other].before)] for name in names
    }
    order, needs_weights = list(graphlib.TopologicalSorter(waits_for).static_order()), {TRAIN}
    for name in order:
        if needs_weights.intersection(waits_for[name]):
            needs_weights.add(name)
    # A stage comes after training only if it has to.
    return {name: STAGES[name](name) for name in sorted(order, key=needs_weights.__contains__)}


def data_stages() -> list[Stage]:
    """Those before training."""
    return list(itertools.takewhile(lambda stage: stage.name != TRAIN, stage_table().values()))


def result_stages() -> list[Stage]:
    """Those after training."""
    return list(stage_table().values())[len(data_stages()) + 1 :]
