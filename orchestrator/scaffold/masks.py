"""Recipes for masks: a decoder on a pretrained backbone, or a U-Net from scratch."""

import math

from orchestrator.network.presets import PRESETS
from orchestrator.scaffold.backbone import Backbone
from orchestrator.scaffold.duration import Machine, expected_seconds, in_words
from orchestrator.scaffold.job import Job
from orchestrator.scaffold.recipe import Choice, Recipe, Suggestion

_LARGER = 1.5
"""Times the sides."""


def from_scratch(job: Job, preset: str) -> Recipe:
    """With no more pixels than the preset has, in the images' own proportions."""
    own = math.prod(PRESETS[preset]().defaults["convert"]["resize"])
    shrink = min(1, math.sqrt(own / math.prod(job.inputs.size)))
    size = [max(1, round(side * shrink)) for side in job.inputs.size]
    size = size if shrink == 1 else [16 * max(1, round(side / 16)) for side in size]
    return Recipe.of("masks_from_scratch", job, name=preset, size=size)


def on_a_backbone(backbone: Backbone, machine: Machine) -> Choice:
    recipe, larger = (backbone.under_a_decoder(zoom, fine_tuned=machine.gpu) for zoom in (1, _LARGER))
    published = backbone.preset.published
    assert published
    if machine.gpu:
        how = "training a decoder first and then every layer: there is a GPU"
        others = [("For a quicker result, train only the decoder", backbone.under_a_decoder())]
    else:
        how = "frozen, under a small decoder that gives each pixel's class"
        others = []  # A quarter of an hour of fine-tuning gains nothing.
    others.append(("For thin or small things, keep more pixels", larger))
    reasons = [
        f"Chose {backbone.name}, {how}.",
        f"Its weights ({published.megabytes} MB, licence {published.licence}) are downloaded once.",
    ]
    steps = [
        Suggestion(f"{purpose} (about {in_words(expected_seconds(other, machine))})", recipe.overrides_for(other))
        for purpose, other in others
    ]
    return Choice(recipe, reasons, steps)
