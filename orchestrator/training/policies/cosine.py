"""Half a cosine wave, from base_lr down to 0 at the last iteration."""

import math

from orchestrator.training.policies import Curve, policy


@policy("cosine", spans_run=True)
def cosine(iteration: int, curve: Curve) -> float:
    return (1 + math.cos(math.pi * iteration / curve.max_iter)) / 2
