"""Learning-rate policies: each a function of the iteration, so resuming needs no state."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.registry import Registry


@dataclass(frozen=True)
class PolicySettings:
    """The solver's settings that a policy may read, with every length in iterations."""

    max_iter: int
    gamma: float
    power: float
    stepsize: int
    stepvalue: tuple[int, ...]


Factor = Callable[[int, PolicySettings], float]


@dataclass(frozen=True)
class Policy:
    factor: Factor
    """The rate at an iteration, as a multiple of base_lr."""
    needs: dict[str, str]
    """The solver's keys that it reads, each with a typical value to suggest."""
    spans_run: bool
    """Whether it reads max_iter, so that a longer run cannot go on from a shorter one."""


POLICIES: Registry[Policy] = Registry(__name__)


def policy(name: str, *, spans_run: bool = False, **needs: str) -> Callable[[Factor], Policy]:
    return lambda factor: POLICIES.register(name)(Policy(factor, needs, spans_run))
