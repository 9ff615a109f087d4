"""`base_lr: auto`: the run's first few iterations at several rates, and the rate that follows from their losses.

Each rate starts from the same weights and sees the same batches, so small differences are the rate's and not chance.
One run with a rising rate would be its own warm-up, and so would pass rates that kill a network at a cold start.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import Problem, RunError
from orchestrator.inference.devices import Devices
from orchestrator.inference.scoring import graph_metrics
from orchestrator.training.blocks import Blocks
from orchestrator.training.job import TrainingJob
from orchestrator.training.options import SolverOptions
from orchestrator.training.policies import POLICIES
from orchestrator.training.rules import RULES
from orchestrator.training.schedule import Schedule
from orchestrator.training.step import Step
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot

ITERATIONS = 10
"""At each rate. It is the same for a run of any length, so that a longer run keeps the rate and can go on."""
_USUAL_RATES = 6
"""For the progress bar: how many it needs is known only at the end."""
_BOLD = 0.5
"""For SGD without momentum. A higher rate is lowered, unless the loss crawls even at that."""
_TOLERANCE = 0.03
"""Of the starting loss. Losses that are nearer than this count as equal."""
_RUNGS = range(-30, 10)
"""Rates are 1, 2 or 5 times a power of ten, and rung 0 is 1. These are 1e-10 to 1000."""
_FINE_TUNING_RUNGS = 4
"""How much lower the test begins for pretrained layers. Once they are spoilt, all rates look alike."""

Losses = Callable[[float, int], Iterator[float]]
"""Trains from the start at a rate for so many iterations, as far as their losses are asked for."""


class RangeTest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Literal[1] = 1
    rate: float
    """The choice."""
    fastest: float | None = None
    """The highest rate with about the lowest loss. None where the test shows nothing, and `rate` is the default."""
    has_fallen: bool = False
    untrained: float | None = None
    """The mean loss of the same batches without updates. None where it is not finite."""
    tried: list[tuple[float, float | None]] = []
    """Rising rates, each with its mean loss, or None where that blew up."""

    @property
    def evidence(self) -> str:
        """Why it is this rate, in a sentence."""
        if self.untrained is None:
            return "The loss is not finite before any update, so this is the update rule's default."
        tried = f"Over {ITERATIONS} iterations at each of {len(self.tried)} rates"
        if self.fastest is None:
            return f"{tried}, the rate made no difference to the loss, so this is the update rule's default."
        if not self.has_fallen:
            return f"{tried}, the loss hardly fell. The highest rate that did not raise it was {self.fastest:g}."
        lower = "; a whole run needs less" if self.rate < self.fastest else ""
        return f"{tried}, the loss fell fastest at {self.fastest:g}{lower}."


def steady(schedule: Schedule, rate: float) -> Schedule:
    """As the test trains: every layer from the start, at one rate."""
    fixed = {"base_lr": float(rate), "lr_policy": "fixed", "warmup": 0, "head_first": 0}
    return replace(schedule, solver=schedule.solver.model_copy(update=fixed), warmup=0, head_first=0)


def range_test(
    job: TrainingJob, devices: Devices, start: Snapshot, observer: Observer, *, fine_tunes: bool
) -> tuple[RangeTest, Step]:
    """Also gives the compiled step, which training can take over. Workers all call this, and get the same result."""
    step, blocks = Step(replace(job, schedule=steady(job.schedule, 0)), devices, start), Blocks(job, devices)
    settled = dict(start.notes)
    with observer.progress("Range test", _USUAL_RATES * ITERATIONS) as advance:
        counted = itertools.chain(itertools.repeat(1, _USUAL_RATES * ITERATIONS), itertools.repeat(0))

        def losses(rate: float, iterations: int) -> Iterator[float]:
            step.restart(replace(job, schedule=steady(job.schedule, rate)), replace(start, notes=settled))
            for iteration in range(iterations):
                (outputs,) = step.run(blocks.load(range(iteration, iteration + 1))).outputs
                advance(next(counted))
                yield graph_metrics(job.network.train, outputs)["loss"]
            if not rate:  # A loss scale that is yet to settle would skip some of the few updates.
                settled.update(step.loss_scale.notes())

        return choose_rate(losses, job.solver, fine_tunes=fine_tunes), step


def choose_rate(losses: Losses, solver: SolverOptions, *, fine_tunes: bool = False) -> RangeTest:
    usual, share = RULES[solver.type].defaults["base_lr"], _share(solver)
    unchanged = list(losses(0, ITERATIONS))
    if not all(map(math.isfinite, unchanged)):
        return RangeTest(rate=usual)
    untrained, ceiling = fmean(unchanged), max(unchanged) + max(map(abs, unchanged))
    tolerance, means = _TOLERANCE * abs(untrained), dict[int, float]()
    rung: int | None = min(_rung(2 * usual / share), _RUNGS[-1]) - _FINE_TUNING_RUNGS * fine_tunes
    while rung is not None and rung in _RUNGS:
        means[rung] = fmean(_up_to(ceiling, losses(_rate(rung), ITERATIONS)))
        rung = _next_rung(means, untrained, tolerance)
    if (fastest := _fastest(means, tolerance)) is None:
        fix = "the input or the targets are too large: try mean.std=true, or a smaller transform.scale"
        raise RunError(Problem(f"the loss blew up at every rate down to {_rate(min(means)):g}", fix))
    if rung is not None and rung > _RUNGS[-1]:  # No rate is too high.
        fastest = None
    chosen = _rung(usual if fastest is None else _rate(fastest) * share)
    if fine_tunes:  # Behind a new head, the loss does not show at once what pretrained layers have lost.
        chosen = min(chosen, _rung(usual))
    # Where gradients start small, any rate looks harmless until they have grown, and the steps with them.
    for _ in range(2):
        is_bold = RULES[solver.type].follows_gradient and chosen > _rung(_BOLD * (1 - solver.momentum))
        if not is_bold or _crawls(list(_up_to(ceiling, losses(_rate(chosen), 3 * ITERATIONS))), tolerance):
            break
        chosen -= 1
    return RangeTest(
        rate=_rate(chosen),
        fastest=None if fastest is None else _rate(fastest),
        has_fallen=min(means.values()) < untrained - tolerance,
        untrained=untrained,
        tried=[(_rate(rung), loss if math.isfinite(loss) else None) for rung, loss in sorted(means.items())],
    )


def _up_to(ceiling: float, losses: Iterator[float]) -> Iterator[float]:
    """The first loss above it is infinite, and the last. Such a jump can kill ReLUs, and yet end in a fair loss."""
    for loss in losses:
        if not (math.isfinite(loss) and loss <= ceiling):
            yield math.inf
            return
        yield loss


def _crawls(losses: list[float], tolerance: float) -> bool:
    return abs(fmean(losses[:ITERATIONS]) - fmean(losses[-ITERATIONS:])) <= 2 * tolerance


def _fastest(means: Mapping[int, float], tolerance: float) -> int | None:
    """The highest rung that is as good as the best, with no worse one between them and none below that blew up."""
    calm = list(itertools.takewhile(lambda rung: math.isfinite(means[rung]), sorted(means)))
    if not calm:
        return None
    best = min(calm, key=means.__getitem__)
    return max(itertools.takewhile(lambda rung: means[rung] <= means[best] + tolerance, calm[calm.index(best) :]))


def _next_rung(means: Mapping[int, float], untrained: float, tolerance: float) -> int | None:
    """Two rungs at a time until the best has a worse one on each side, and then the one that was passed over."""
    lowest, highest, fastest = min(means), max(means), _fastest(means, tolerance)
    if fastest is None:
        return lowest - 3
    if fastest == highest and means[highest] <= untrained + tolerance:
        return highest + 2
    is_harmless = lowest < fastest and abs(means[lowest] - untrained) <= tolerance
    if means[lowest] == min(means.values()) and not is_harmless:
        return lowest - 2
    return None if fastest + 1 in means else fastest + 1


def _share(solver: SolverOptions) -> float:
    """Of the fastest rate at the start, what suits a whole run."""
    rule = RULES[solver.type]
    # In a short test, momentum has lengthened the steps by only a part of what it will.
    gathered = fmean(1 - solver.momentum**count for count in range(1, ITERATIONS + 1)) if rule.follows_gradient else 1
    ends_at_zero = POLICIES[solver.lr_policy].spans_run
    return min(1, rule.lasting_share * gathered * (2 if ends_at_zero else 1))


def _rate(rung: int) -> float:
    return float(f"{(1, 2, 5)[rung % 3]}e{rung // 3}")


def _rung(rate: float) -> int:
    """The nearest."""
    return round(3 * math.log10(rate))
