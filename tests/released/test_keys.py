"""A stage's key follows from what changes its result, so that a release finds the work of those before it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.formats.images import ImageReading
from orchestrator.labels import LabelMap
from orchestrator.network.layer import LAYERS
from orchestrator.network.source import LayerSource
from orchestrator.training.options import SolverOptions
from tests.released.spread import keys_of, planned

PINNED = {path.parent.name: json.loads(path.read_bytes()) for path in Path(__file__).parent.glob("*/keys.json")}
AS_RELEASED = {("1.0", "early stop"): {"solver": {"final_weights": "last"}}}
"""The changelog's upgrade steps."""


@pytest.fixture(autouse=True)
def in_the_data_folder(spread, monkeypatch):
    monkeypatch.chdir(spread)


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in PINNED for name in PINNED[release]])
def test_each_release_s_keys_stay(release, name):
    plan = planned(name, **AS_RELEASED.get((release, name), {}))
    stored = replace(plan, may_tune=False) if release == "1.0" else plan  # As its run's record says.
    assert keys_of(stored) == PINNED[release][name]


def test_an_early_stop_that_now_ends_with_its_best_is_a_new_run_of_the_same_training():
    keys, pinned = keys_of(planned("early stop")), PINNED["1.0"]["early stop"]
    assert [name for name in keys if keys[name] != pinned[name]] == ["run"]


def grown(options, base, value):
    """As a later release might have them: under another class name, and with one more option."""

    class Later(base):
        novelty: int = 1

    return Later.model_construct(**dict(options), novelty=value)


@pytest.mark.parametrize("part", ["solver", "layer", "labels", "reading"])
def test_a_new_option_changes_a_key_only_when_it_is_used(part):
    plan = planned("folders")

    def with_manifest(**changes):
        return replace(plan, scan=replace(plan.scan, manifest=replace(plan.manifest, **changes)))

    def keys_with(value):
        if part == "solver":
            solver = grown(plan.pipeline.solver, SolverOptions, value)
            return keys_of(replace(plan, pipeline=plan.pipeline.model_copy(update={"solver": solver})))
        if part == "layer":
            layer = grown(plan.network.source.layers["fc"], LAYERS["InnerProduct"], value)
            return keys_of(replace(plan, network=replace(plan.network, source=LayerSource({"fc": layer}))))
        if part == "labels":
            return keys_of(with_manifest(task=replace(plan.task, labels=grown(plan.labels, LabelMap, value))))
        kind = plan.manifest.kinds["data"]
        kinds = {"data": kind.model_copy(update={"reading": grown(kind.reading, ImageReading, value)})}
        return keys_of(with_manifest(kinds=kinds))

    assert keys_with(1) == keys_of(plan) != keys_with(2)


def test_a_reworded_finding_changes_no_key():
    plan = planned("labels from 1")
    reworded = [replace(finding, message="In other words.") for finding in plan.scan.findings]
    assert reworded and replace(plan, scan=replace(plan.scan, findings=reworded), data_keys={}).key("scan") == plan.key(
        "scan"
    )


def test_what_is_only_shown_or_kept_changes_no_key():
    shown = {"display": 7, "snapshot": 3, "keep_snapshots": 1, "test_batch_size": 5, "test_interval": 2}
    assert keys_of(planned("folders", solver=shown, tracking={"tags": {"by": "me"}})) == keys_of(planned("folders"))


def test_the_keys_do_not_wait_for_a_fit_that_keeps_the_shape():
    plan = planned("hdf5")
    keys_of(plan)
    assert "learned" not in vars(plan.manifest)
    assert 0.9 < plan.manifest.learned["data"]["largest"] < 1
