"""The manual's commands and Python run, its pipeline files are valid, and its links lead somewhere.

The data here is made up, so the outputs that it shows are not compared.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import orchestrator
from orchestrator.caffe.tools import run_tool
from tests.conftest import ROOT
from tests.manual import FENCED, PAGES, Shell, blocks, write_data, write_if_named
from tests.support import write_pipeline


def pages_with(*languages):
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in PAGES if blocks(page, *languages)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The data, a caffemodel, and a short run of `mytask`. A file in ./pipelines comes before the bundled one."""
    write_data(folder := tmp_path_factory.mktemp("trained"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shutil.copytree(folder, tmp_path_factory.mktemp("caffe") / "project", symlinks=True))
        run_tool(["convert_imageset", "--resize_height=32", "--resize_width=32", "images/", "train.txt", "train_lmdb"])
        run_tool(["compute_image_mean", "train_lmdb", "mean.binaryproto"])
        run_tool(["train", "--solver=solver.prototxt"])
        shutil.copy("snapshots/net_iter_20.caffemodel", folder / "trained.caffemodel")
    content = yaml.safe_load((ROOT / "pipelines" / "mytask.yaml").read_bytes())
    content["solver"]["max_iter"] = 4
    (folder / "pipelines").mkdir()
    pipeline = write_pipeline(folder / "pipelines" / "mytask.yaml", content)
    return folder, orchestrator.run(pipeline, {"workspace": folder / "workspace"}).run_id


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_a_pages_commands_and_python_run_in_their_order(page, trained, tmp_path, monkeypatch, capfd):
    folder, run_id = trained
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "project", symlinks=True))
    with Shell(monkeypatch, capfd, run_id) as shell:
        for language, text in blocks(page, "sh", "python", "yaml"):
            if language == "sh":
                shell.give_all(text)
            elif not write_if_named(Path(), text) and language == "python":
                exec(compile(text, page.name, "exec"), {})
    if (installed := Path("installed").absolute()).exists():
        works_outside_the_checkout(installed, tmp_path)


def works_outside_the_checkout(installed, folder):
    program = "import orchestrator.cli.run as run; print(run.__file__); run.main()"
    command = [sys.executable, "-c", program, "pipeline=mytask", "solver=adam", "network=lenet", "dry_run=true"]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(str(installed)) and "type Adam" in done.stdout


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_a_pages_pipeline_files_can_be_planned(page, tmp_path):
    write_data(tmp_path)
    plugins = [path for _, text in blocks(page, "python") if (path := write_if_named(tmp_path, text))]
    overrides = {"dry_run": True, "workspace": tmp_path / "workspace", "plugins": plugins}
    for _, text in blocks(page, "yaml"):
        shown = write_if_named(tmp_path, text) or write_if_named(tmp_path, f"# shown.yaml\n{text}")
        if not shown.is_relative_to(tmp_path / "conf"):  # Those are parts, which the page's commands choose.
            assert orchestrator.run(shown, overrides).status == "planned"


def test_no_command_hides_in_a_block_that_is_not_run():
    others = [block for page in PAGES for block in FENCED.findall(page.read_text(encoding="utf-8"))]
    assert {language for language, _ in others} <= {"sh", "python", "yaml", "text", "toml"}
    shown = "\n".join(text for language, text in others if language == "text")
    assert re.findall(r"^(?:run|orchestrator|python|pip|make|mlflow|curl) (?! ).*", shown, re.MULTILINE) == []


def test_the_benchmarks_that_the_figures_name_exist():
    text = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    listed = subprocess.run([sys.executable, "-m", "benchmarks", "--help"], cwd=ROOT, capture_output=True, text=True)
    assert (named := set(re.findall(r"`(?:python -m )?benchmarks (\w+)", text)))
    assert named - set(re.findall(r"\w+", listed.stdout)) == set()
    for module in re.findall(r"benchmarks[./]([\w/]+)", text):
        assert (ROOT / "benchmarks" / f"{module}.py").is_file()


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """To files of this repository: each one's path and anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_to_files_and_headings(page):
    assert [link for link in links(page) if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []


def test_the_readme_and_the_reference_lead_to_every_page():
    contents = (PAGES[0], ROOT / "docs" / "reference.md")
    assert {page.resolve() for page in PAGES[1:]} <= {path for page in contents for path, _ in links(page)}
