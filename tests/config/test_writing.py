"""A recorded pipeline gives the same run, and holds no secret."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.document import read_document
from orchestrator.config.yaml_writer import as_yaml
from orchestrator.pipeline.run_options import compose
from tests.released.spread import PIPELINES, keys_of, plan_of, planned

PIECES = [
    "${",
    "}",
    "oc.env:HOME",
    "\\",
    "$",
    "1e3",
    "010",
    "no",
    "~",
    " ",
    ": ",
    "#",
    "'",
    '"',
    "“",
    "”",
    "照",
    "1.000",
]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_comes_back_as_it_was(spread, text):
    content = {"tracking": {"run_name": text, "tags": {"note": text}}, "data": {"classes": [text]}}
    (spread / "text.yaml").write_text(as_yaml(content), encoding="utf-8")
    assert compose(read_document(spread / "text.yaml"), [])[0].content == content


UNDER_A_PRESET = {"network": {"preset": "resnet18", "layers": None}, "transform": {"mirror": None}}


@pytest.mark.parametrize(("name", "sections"), [*((name, {}) for name in PIPELINES), ("coordinates", UNDER_A_PRESET)])
def test_the_recorded_settings_give_the_same_keys(spread, monkeypatch, name, sections):
    monkeypatch.chdir(spread)
    plan = planned(name, **sections)
    Path("recorded").mkdir(exist_ok=True)
    Path("recorded/job.yaml").write_text(as_yaml(plan.settings()), encoding="utf-8")
    assert keys_of(plan_of("recorded/job.yaml")) == keys_of(plan)


def test_tokens_from_an_address_or_the_environment_are_not_recorded(spread, monkeypatch):
    monkeypatch.chdir(spread)
    monkeypatch.setenv("LAB_API_KEY", "hunter2")
    monkeypatch.setenv("LAB", "west")
    tags = {"from": "${oc.env:LAB} with ${oc.env:LAB_API_KEY}", "data": "https://host/set.zip?v=2&sig=hunter2"}
    tracking = {"tags": tags, "uri": "postgresql://host/db?password=hunter2"}
    settings = planned("folders", tracking=tracking).settings()
    assert settings["tracking"]["tags"] == {"from": "west with ***", "data": "https://host/set.zip?v=2&sig=***"}
    assert "hunter2" not in str(settings)


@pytest.mark.parametrize("name", ["AUTHOR", "GIT_AUTHOR_NAME", "PWD", "OLDPWD", "MAX_TOKENS"])
def test_an_ordinary_variable_is_no_secret(spread, monkeypatch, name):
    monkeypatch.chdir(spread)
    monkeypatch.setenv(name, "ann")
    monkeypatch.setenv("DB_PWD", "an")
    tracking = {"experiment": f"${{oc.env:{name}}}-plants", "tags": {"db": "planned with ${oc.env:DB_PWD}"}}
    recorded = planned("folders", tracking=tracking).settings()["tracking"]
    assert (recorded["experiment"], recorded["tags"]) == ("ann-plants", {"db": "planned with ***"})
