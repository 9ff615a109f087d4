"""What is generated from the models: the JSON Schema and docs/reference.md."""

import pytest
import yaml
from jsonschema import Draft202012Validator

from orchestrator.cli.reference import reference
from orchestrator.config.json_schema import json_schema
from orchestrator.network.layer import LAYERS
from orchestrator.resources import bundled
from tests.conftest import ROOT

LEAST = "data: {train: train.txt}\nnetwork: {preset: lenet}\n"


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(json_schema())


def test_the_reference_is_up_to_date():
    written = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert written == reference() + "\n", "run: orchestrator schema --markdown > docs/reference.md"


def test_every_layer_says_what_it_does():
    assert [name for name, layer in LAYERS.items() if not layer.__doc__] == []


def test_the_schema_is_valid_and_describes_every_key(validator):
    def undescribed(schema):
        if isinstance(schema, dict):
            yield from (name for name, key in schema.get("properties", {}).items() if not key.get("description"))
            schema = [inner for word, inner in schema.items() if word != "if"]
        for inner in schema if isinstance(schema, list) else ():
            yield from undescribed(inner)

    Draft202012Validator.check_schema(validator.schema)
    assert list(undescribed(validator.schema)) == []


@pytest.mark.parametrize("path", sorted(bundled("pipelines").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_bundled_pipelines_fit_the_schema(validator, path):
    validator.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("transform: {scale: 1/255}", True),
        ("solver: {base_lr: 1e-3, snapshot: '${solver.max_iter}', test_interval: 2 epochs}", True),
        ("convert: {resize: 32}\nmean:", True),
        ("tracking: {uri: null, tags: {batch: 7}}", True),
        ("x-shared: {any: thing}", True),
        ("network: {layers: {a: {type: Convolution, num_output: classes, weight_filler: xavier}}}", True),
        ("solver: {baselr: 0.1}", False),
        ("solver: {base_lr: fast}", False),
        ("solver: {momentum: 1}", False),
        ("solvr: {}", False),
        ("network: {layers: {a: {type: ReLU, num_output: 3}}}", False),
    ],
)
def test_an_editor_takes_what_a_file_may_say_and_marks_the_rest(validator, text, fits):
    assert validator.is_valid(yaml.safe_load(LEAST + text)) == fits
