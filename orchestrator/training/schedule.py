"""The solver's settings bound to the size of the data: every length in iterations."""

import math
from dataclasses import dataclass
from typing import Any

from orchestrator.options import keyed
from orchestrator.training.options import SolverOptions, idle_keys
from orchestrator.training.policies import POLICIES, PolicySettings

_DEFAULT_EPOCHS = 10
_FEWEST_DEFAULT_ITERATIONS = 300
_EMA_WARMUP = 10
_ALWAYS_IN_KEY = {
    *("type", "batch_size", "iter_size", "base_lr", "momentum", "momentum2", "rms_decay", "delta", "weight_decay"),
    *("regularization_type", "clip_gradients", "lr_policy", "gamma", "power", "shuffle", "rand_skip", "balance"),
    "precision",
}
_NOT_IN_KEY = {
    *("max_iter", "epochs", "monitor", "early_stop", "final_weights", "solverstate", "test_batch_size"),
    "test_interval",
    *("test_initialization", "display", "average_loss", "snapshot", "keep_snapshots", "xla", "deterministic"),
}
"""Where a run starts and ends, and what is shown and kept on the way. Any other option is taken to change weights."""


@dataclass(frozen=True)
class Schedule:
    solver: SolverOptions
    curve: PolicySettings
    iterations_per_epoch: float
    warmup: int
    head_first: int
    test_interval: int
    display: int
    snapshot: int

    @classmethod
    def of(cls, solver: SolverOptions, samples: int) -> "Schedule":
        per_epoch = samples / (solver.batch_size * solver.iter_size)

        def of_epochs(epochs: float) -> int:
            return math.ceil(round(epochs * per_epoch, 6))

        def iterations(interval: int | str | None, default: int = 0) -> int:
            if isinstance(interval, str):
                return of_epochs(float(interval.split()[0]))
            return default if interval is None else interval

        if solver.epochs:
            max_iter = max(1, of_epochs(solver.epochs))
        else:
            max_iter = solver.max_iter or max(of_epochs(_DEFAULT_EPOCHS), _FEWEST_DEFAULT_ITERATIONS)
        stepvalue = tuple(map(iterations, solver.stepvalue or ()))
        return cls(
            solver,
            PolicySettings(max_iter, solver.gamma or 0, solver.power or 0, iterations(solver.stepsize), stepvalue),
            per_epoch,
            warmup=iterations(solver.warmup),
            head_first=iterations(solver.head_first),
            test_interval=iterations(solver.test_interval, _round_number(max_iter / 10)),
            display=iterations(solver.display, min(100, _round_number(max_iter / 50))),
            snapshot=iterations(solver.snapshot, _round_number(max_iter / 5)),
        )

    @property
    def max_iter(self) -> int:
        return self.curve.max_iter

    @property
    def spans_run(self) -> bool:
        return POLICIES[self.solver.lr_policy].spans_run

    @property
    def average_loss(self) -> int:
        return self.solver.average_loss or self.display or 1

    def learning_rate(self, iteration: int) -> float:
        return self._rate(iteration, min(1.0, (iteration + 1) / self.warmup) if self.warmup else 1.0)

    def late_rate(self, iteration: int) -> float:
        """Of the layers that wait for `head_first` to end. They have a warm-up of their own from there."""
        updates = iteration + 1 - self.head_first
        return self._rate(iteration, min(1.0, max(0, updates) / (self.warmup or self.head_first or 1)))

    def ema_decay(self, iteration: int) -> float:
        """Until it reaches `ema`, the average is mostly of the last fifth of the updates, so the start soon fades."""
        return min(self.solver.ema, (1 + iteration) / (_EMA_WARMUP + iteration))

    def _rate(self, iteration: int, rising: float) -> float:
        try:
            return self.solver.rate * rising * POLICIES[self.solver.lr_policy].factor(iteration, self.curve)
        except OverflowError:  # A gamma above 1 grows without bound; the loop then reports the divergence.
            return math.inf

    def weight_settings(self) -> dict[str, Any]:
        """What decides the weights at any given iteration, the run's length aside."""
        lengths = {"stepsize": self.curve.stepsize, "stepvalue": self.curve.stepvalue, "warmup": self.warmup}
        in_iterations = self.solver.model_copy(update={"head_first": self.head_first})
        settings = keyed(in_iterations, _ALWAYS_IN_KEY) | lengths
        return {key: settings[key] for key in settings.keys() - _NOT_IN_KEY - idle_keys(self.solver)}


def due(iteration: int, interval: int) -> bool:
    return interval > 0 and iteration % interval == 0


def _round_number(about: float) -> int:
    """The first of 1, 2, 5, 10, 20, 50... that is not below `about`."""
    decade = 10 ** max(0, math.floor(math.log10(about)))
    return next(decade * digit for digit in (1, 2, 5, 10) if decade * digit >= about)
