"""Which recipe suits the data and the machine, why, and what to try next."""

import math
from typing import Any

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.network.decoder import UNET
from orchestrator.network.presets import PRESETS
from orchestrator.scaffold import masks
from orchestrator.scaffold.backbone import Backbone
from orchestrator.scaffold.duration import Machine, expected_seconds, in_words
from orchestrator.scaffold.job import SMALL_SIDE, Inputs, Job
from orchestrator.scaffold.pretrained import COLOUR_BACKBONE, GENERAL_BACKBONE, BackboneChooser
from orchestrator.scaffold.recipe import Choice, Recipe, Suggestion

_UNBALANCED = 5
"""The largest class over the smallest."""
_FORMS = {"table": "rows of a table", "vectors": "vectors", "images": "images"}


def preset_named(name: str) -> str:
    if name.casefold() not in PRESETS:
        raise InputError(Problem(f"there is no preset `{name}`", did_you_mean(name, PRESETS), Place("--preset")))
    return name.casefold()


def preset_for(asked: str | None, inputs: Inputs, per_pixel: bool = False) -> str | None:
    """The one that was asked for, if it suits; else the usual one. Small images have none, unless they have masks."""
    if per_pixel:
        suitable = [name for name in PRESETS if name == UNET or PRESETS[name]().decoder]
        if asked not in (None, *suitable):
            fix = f"leave out --preset, or give one of: {', '.join(suitable)}"
            raise InputError(Problem(f"`{asked}` gives no class for each pixel", fix, Place(f"--preset {asked}")))
        return asked or (GENERAL_BACKBONE if inputs.are_photos else UNET)
    if asked == UNET:
        fix = "leave out --preset; if there are masks, add --data task=segment"
        raise InputError(Problem(f"`{asked}` is for masks, and none were found", fix, Place(f"--preset {asked}")))
    if asked is None:
        backbone = COLOUR_BACKBONE if inputs.in_colour else GENERAL_BACKBONE
        return {"table": "tabular", "vectors": "mlp"}.get(inputs.form, backbone if inputs.are_photos else None)
    if (form := _form_for(asked)) not in (None, inputs.form):
        suitable = [name for name in PRESETS if _form_for(name) in (None, inputs.form) and name != UNET]
        message = f"`{asked}` is for {_FORMS[str(form)]}, and these samples are {_FORMS[inputs.form]}"
        fix = f"leave out --preset, or give one of: {', '.join(suitable)}"
        pixels = ". If the columns are pixels, add --data shape=[HEIGHT,WIDTH]" * (inputs.form == "table")
        raise InputError(Problem(message, fix + pixels, Place(f"--preset {asked}")))
    return asked


def _form_for(name: str) -> str | None:
    """None if it takes any."""
    preset = PRESETS[name]()
    return "table" if preset.for_table else "images" if "resize" in preset.defaults.get("convert", {}) else None


def choose(job: Job, machine: Machine, preset: str | None, asked: bool = False) -> Choice:
    """Unless it was `asked` for, a backbone may give way to a lighter one."""
    if preset and PRESETS[preset]().published and job.task.per_pixel:
        recipe, reasons, steps, swept = masks.on_a_backbone(Backbone(preset, job, machine.gpu), machine)
    elif preset and PRESETS[preset]().published:
        recipe, reasons, steps, swept = BackboneChooser(Backbone(preset, job, machine.gpu), machine, asked).choice()
    else:
        recipe, reason = _from_scratch(job, preset, asked)
        reasons, steps, swept = [reason], [], "base_lr"
    value = getattr(recipe.solver, swept)
    lower, higher = (float(f"{value * factor:.1g}") for factor in (1 / 3, 3))
    steps.append(Suggestion(f"Other values of {swept}", [f"solver.{swept}={lower},{value},{higher}"], ("-m",)))
    reasons.append(f"`run` should take about {in_words(expected_seconds(recipe, machine))} on {machine}.")
    if machine.idle_card:
        reasons.append("TensorFlow cannot use this machine's GPU: `orchestrator doctor` says why.")
    if job.classes and max(job.classes) >= _UNBALANCED * min(job.classes):
        purpose = f"The classes have {min(job.classes):,} to {max(job.classes):,} samples. If each matters alike"
        monitor = ["solver.monitor=val/balanced_accuracy"] * bool(job.counts["val"])
        steps.append(Suggestion(purpose, ["solver.balance=true", *monitor]))
    return Choice(recipe, reasons, steps, swept)


def _from_scratch(job: Job, preset: str | None, asked: bool) -> tuple[Recipe, str]:
    inputs, form = job.inputs, _form_for(preset) if preset else None
    if preset and job.task.per_pixel:
        recipe = masks.from_scratch(job, preset)
    elif form == "table":
        recipe = Recipe.of("table", job, name=preset, **_table_solver(job))
    elif form == "images":
        recipe = Recipe.of("from_scratch", job, name=preset, size=None)
    else:
        shrink = min(1, SMALL_SIDE / math.sqrt(math.prod(inputs.size)))
        resizes = inputs.form == "images" and (shrink < 1 or inputs.may_differ)
        size = [max(1, round(side * shrink)) for side in inputs.size] if resizes else None
        recipe = Recipe.of("vectors" if preset else "small_images", job, name=preset, size=size)
    if asked:
        why = "as asked" + (". It has no published weights, and learns from scratch" if form == "images" else "")
    elif preset and not job.task.per_pixel:
        why = f"since the samples are {_FORMS[inputs.form]}"
    else:
        why = "since images of {}×{} get little from one that learned on photos".format(*inputs.size)
    return recipe, f"Chose {preset or 'a small network'}, {why}."


def _table_solver(job: Job) -> dict[str, Any]:
    """More rows get larger batches and more of them, and need less decay: it should act over a few epochs."""
    rows = job.listed
    batch = 128 if rows < 20_000 else 256 if rows < 200_000 else 512
    iterations = 200 * round(min(max(15 * rows / batch, min(rows / 2, 1200), 400), 8000) / 200)
    rate = 0.03 if rows < 20_000 else 0.015
    decay = float(f"{min(1, batch / (rate * 2.5 * rows)):.1g}")
    return {"rate": rate, "decay": decay, "batch": batch, "iterations": iterations}
