"""What `init` chooses for some data on some machine, and that all it writes and suggests can be run."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml

from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.config.document import read_document
from orchestrator.labels import LabelMap
from orchestrator.network.presets import PRESETS
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.run_options import compose
from orchestrator.scaffold.backbone import Backbone, backbone_names
from orchestrator.scaffold.choosing import choose
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.duration import Machine, expected_seconds, in_words
from orchestrator.scaffold.job import Inputs, Job
from orchestrator.scaffold.pretrained import BUDGET_SECONDS
from orchestrator.scaffold.starter import write_starter
from orchestrator.tasks.task import task_of
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.data.making import refusal, write_list
from tests.data.masks import FORMS, classes_of, image_of, save

CPU, GPU = Machine(70e9, 2), Machine(4e12, 8, gpu=True)
FILE = Path("my job.yaml")
PLACES = [f"{number}.5 {9 - number}.25" for number in range(6)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photos(labels=(0, 1) * 3, shape=(3, 66, 70)):
    return write_list(Path("set").absolute(), labels, shape=shape)


def written(data, preset=None, machine=CPU, **more):
    write_starter(Draft(data, data if data.is_dir() else data.parent, FILE, preset=preset, **more), machine)
    return yaml.safe_load(FILE.read_text())


def planned(*words):
    """Of a sweep, the last trial. The weights are left out, since they take most of a plan's time."""
    axes, problems = parse_overrides([*(word for word in words if word != "-m"), "network.weights=none"], "-m" in words)
    assert not problems
    document, _ = compose(read_document(FILE), [axis[-1] for axis in axes])
    return make_plan(document, Workspace.at("workspace"), Observer(), writable=False)


def suggestions():
    commands = map(shlex.split, re.findall(r"^#   run (.*)", FILE.read_text(), re.MULTILINE))
    return [[word for word in words if word != f"pipeline={FILE}"] for words in commands]


def learning(plan):
    return {each.layer for each in plan.network.parameters.values() if each.trained}


def job_of(count, classes=10):
    names, size = tuple(map(str, range(classes))), (300, 400)
    task = task_of(LabelMap(task="classify", labels=names, names=names))
    counts = {"train": count * 4 // 5, "val": count // 5, "test": 0}
    return Job(
        Inputs("images", 3, size), task, count, counts, {"data": (3, *size)}, classes=(count // classes,) * classes
    )


@pytest.mark.parametrize("preset", backbone_names())
def test_each_backbone_is_frozen_with_its_weights_and_then_its_last_blocks_are_suggested(preset):
    network = written(photos(), preset)["network"]
    assert network.get("weights", PRESETS[preset]().weights) == PRESETS[preset]().published.address
    frozen, tuned = planned(), planned(*suggestions()[0])
    assert frozen.keeping.part and learning(frozen) == {"fc"}
    assert 10 < len(learning(tuned)) < len({each.layer for each in tuned.network.parameters.values()}) / 2
    assert tuned.schedule.head_first and tuned.pipeline.solver.layer_decay < 1 and tuned.pipeline.transform.mirror


@pytest.mark.parametrize(("spread", "preset"), [(3, "dinov2_small"), (60, "convnext_tiny")])
def test_grey_that_is_saved_as_colour_counts_as_grey_and_the_other_backbone_is_suggested(spread, preset):
    for number in range(4):
        Path(f"set/{number % 2}").mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(number)
        values = random.integers(0, 190, (70, 70, 1)) + random.integers(0, spread, (70, 70, 3))
        tifffile.imwrite(f"set/{number % 2}/{number}.tif", values.astype("uint8"))
    assert written(Path("set").absolute())["network"]["preset"] == preset
    assert {planned(*suggestions()[1]).pipeline.network.preset, preset} == {"dinov2_small", "convnext_tiny"}


def test_a_gpu_fine_tunes_every_layer_and_its_time_is_called_a_guess():
    written(photos(), machine=GPU)
    plan = planned()
    assert "stem_0" in learning(plan) and 0 < plan.schedule.head_first < plan.schedule.max_iter / 2
    assert "rough guess" in FILE.read_text().replace("\n# ", " ")
    assert learning(planned(*suggestions()[0])) == {"fc"}


def test_a_gpu_fine_tunes_a_backbone_under_its_decoder():
    for number in range(3):
        save(f"set/images/{number}.png", image_of(classes := classes_of(number, size=(70, 90))))
        save(f"set/masks/{number}.png", FORMS["rgb"](classes))
    written(Path("set").absolute(), machine=GPU)
    assert {"patch_embed", "score"} <= learning(plan := planned()) and plan.schedule.head_first
    assert {"patch_embed", "score"} & learning(planned(*suggestions()[0])) == {"score"}


@pytest.mark.parametrize(
    ("count", "classes", "preset", "freeze"),
    [
        (400, 10, "dinov2_small", "pool"),
        (20_000, 1000, "dinov2_small", "pool"),
        (3000, 10, "dinov2_small", "blocks_7"),
        (25_000, 10, "dinov2_small", "blocks_(9|10)"),
        (60_000, 10, "mobilenetv3_large", "None|blocks.*"),
        (2_000_000, 10, "mobilenetv3_large", "pool"),
    ],
)
def test_on_a_cpu_fine_tuning_is_for_many_photos_and_stays_within_its_budget(count, classes, preset, freeze):
    recipe, reasons, steps, _ = choose(job_of(count, classes), CPU, "dinov2_small")
    network, seconds = recipe.sections["network"], expected_seconds(recipe, CPU)
    assert network["preset"] == preset and re.fullmatch(freeze, str(network.get("freeze")))
    assert freeze == "pool" or (seconds <= BUDGET_SECONDS and "2 hours" in reasons[0])
    assert in_words(seconds) in reasons[-1]
    assert ("network.preset=dinov2_small" in steps[0].overrides) == (preset != "dinov2_small")


def test_a_backbone_that_was_asked_for_stays_however_long_it_takes():
    recipe, reasons, *_ = choose(job_of(2_000_000), CPU, "dinov2_base", asked=True)
    assert recipe.sections["network"]["preset"] == "dinov2_base" and "days" in reasons[-1]


def test_the_time_follows_the_photos_the_work_and_the_machine():
    def seconds(count=10_000, preset="dinov2_small", machine=CPU):
        return expected_seconds(Backbone(preset, job_of(count)).frozen(places=False), machine)

    assert 10_000 / 14 < seconds() < 10_000 / 7  # Measured on a machine of this rate: about ten a second.
    assert seconds(20_000) / seconds() == pytest.approx(2, rel=0.05)
    assert seconds(machine=CPU._replace(rate=CPU.rate / 2)) / seconds() == pytest.approx(2, rel=0.05)
    assert 3 < seconds(preset="dinov2_base") / seconds() < 4


@pytest.mark.parametrize("blocks", [None, 0, 2])
def test_no_recipe_for_a_regression_moves_pixels(blocks):
    task = task_of(LabelMap(task="regress", labels=("age",), names=("age",), shape=(1,)))
    backbone = Backbone("resnet18", replace(job_of(400), task=task))
    recipe = backbone.frozen(False) if blocks == 0 else backbone.fine_tuned(False, blocks)
    assert not recipe.transform.moves_pixels


@pytest.mark.parametrize("preset", ["dinov2_small", "convnext_tiny", "resnet18"])
def test_positions_get_a_head_that_reads_every_part_of_the_image(preset):
    written(photos(PLACES), preset)
    plan = planned()
    assert plan.keeping.part and learning(plan) == {"parts", "fc"}
    assert np.prod(plan.network.parameters["fc/weight"].shape[1:]) >= 2 * 7 * 7
    tuned, pooled, _ = suggestions()
    assert "parts" in learning(plan := planned(*tuned)) and "No loss" not in str(plan.network.notes)
    assert learning(planned(*pooled)) == {"fc"}


def test_a_single_target_is_taken_for_a_place_by_its_name():
    photos(range(6)).unlink()
    (table := Path("set/t.csv").absolute()).write_text(
        "file,x1,age\n" + "".join(f"{n}.png,{n}.5,{n}.1\n" for n in range(6))
    )
    for label, learned in (("x1", {"parts", "fc"}), ("age", {"fc"})):
        FILE.unlink(missing_ok=True)
        written(table, labels=[label])
        assert learning(planned()) == learned


def test_columns_beside_photos_and_unbalanced_classes():
    photos([0] * 12)
    rows = (f"{row}.png,{('rare', 'usual')[row > 1]},{row}.5\n" for row in range(12))
    Path("set/train.txt").unlink()
    (table := Path("set/t.csv").absolute()).write_text("file,label,weight\n" + "".join(rows))
    written(table, columns={"features": ["weight"]})
    assert len(learning(planned())) == 2
    assert [planned(*words).pipeline.solver.balance for words in suggestions()] == [False, False, False, True]


@pytest.mark.parametrize(
    ("shape", "dtype", "stored"),
    [
        ((70, 70), "uint8", (3, 224, 224)),
        ((70, 70), "uint16", (3, 224, 224)),
        ((5, 70, 70), "uint16", (5, 224, 224)),
        ((64, 70, 70), "float32", (64, 112, 112)),
        ((30, 480), "uint8", (3, 56, 896)),
    ],
)
def test_grey_deep_many_band_and_wide_images_get_the_backbone(shape, dtype, stored):
    for number in range(4):
        Path(f"set/{number % 2}").mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(number).integers(0, 256 if dtype == "uint8" else 60_000, shape).astype(dtype)
        tifffile.imwrite(f"set/{number % 2}/{number}.tif", values, photometric="minisblack")
    assert written(Path("set").absolute())["network"]["preset"] == "dinov2_small"
    assert planned().manifest.fields["data"].shape == stored


@pytest.mark.parametrize("preset", sorted({*PRESETS} - {*backbone_names(), "tabular", "unet"}))
def test_a_preset_without_weights_learns_from_scratch(preset):
    assert written(photos(), preset.upper())["network"] == {"preset": preset}
    assert planned(*suggestions()[0]).pipeline.solver.base_lr > planned().pipeline.solver.base_lr


def test_a_preset_that_is_unknown_or_does_not_suit_the_data_is_refused():
    (table := Path("t.csv").absolute()).write_text("a,label\n" + "1.5,x\n2.5,y\n" * 9)
    assert "did you mean `dinov2_small`" in refusal(written, photos(), "dinov2-small")
    assert "is for rows of a table, and these samples are images" in refusal(written, photos(), "tabular")
    assert "give one of: mlp, tabular" in refusal(written, table, "convnext_tiny")
    assert not FILE.exists()
    assert written(table, "mlp")["network"] == {"preset": "mlp"} and planned()


def test_a_card_that_tensorflow_cannot_use_is_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    machine = Machine.measured()
    assert written(photos(), machine=machine)["network"]["freeze"] == "pool"
    assert machine.rate > 0 and "orchestrator doctor" in FILE.read_text().replace("\n# ", " ")


@pytest.mark.slow
def test_without_a_card_it_needs_neither_tensorflow_nor_the_hub():
    code = "from orchestrator.cli.main import *; init(Path(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, photos()], capture_output=True, text=True, check=True).stdout
    assert "convnext_tiny" in loaded and not {"tensorflow", "huggingface_hub", "mlflow"} & {*loaded.split()}
