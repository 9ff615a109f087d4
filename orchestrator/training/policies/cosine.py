"""Half a cosine wave, from base_lr down to 0 at the last iteration."""

import math

from orchestrator.training.policies import PolicySettings, policy


@policy("cosine", spans_run=True)
def cosine(iteration: int, settings: PolicySettings) -> float:
    return (1 + math.cos(math.pi * iteration / settings.max_iter)) / 2
