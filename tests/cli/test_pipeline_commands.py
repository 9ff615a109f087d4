"""`show` and `copy`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from orchestrator.cli.main import build_app
from orchestrator.config.document import read_document
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.run_options import compose
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import write_pipeline, write_project

NET = """
layer { name: "data" type: "Data" top: "data" top: "label" data_param { source: "gone" batch_size: 4 } }
layer { name: "a/fc" type: "InnerProduct" bottom: "data" top: "a" inner_product_param { num_output: 5 } }
layer { name: "a/relu" type: "ReLU" bottom: "a" top: "a" }
layer { name: "fc" type: "InnerProduct" bottom: "a" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project(tmp_path)
    Path("net.prototxt").write_text(NET)


def given(line, status=0):
    done = CliRunner().invoke(build_app(), line.split(), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def rows(line):
    return {cells[0]: cells[1:] for cells in (re.split(r"  +", each) for each in given(line).stdout.splitlines())}


def composed(path):
    return compose(read_document(Path(path)), [])[0]


def training_of(path):
    """Equal keys are equal weights: the second run finds the first one's folder."""
    return make_plan(composed(path), Workspace.at("workspace"), Observer(), writable=False).stage_keys


def test_show_prints_each_layers_figures_and_writes_nothing():
    before = set(Path().rglob("*"))
    shown = rows("show job network=lenet network.layers.conv1.num_output=4")
    assert shown["conv1"] == ["Convolution", "4×24×24", "104", f"{4 * 24 * 24 * 25:,}", "5×5", "data"]
    assert shown["ip2"] == ["InnerProduct", "3", "1,503", "1,500", "all", "relu1"]
    assert set(Path().rglob("*")) == before


def test_show_takes_a_preset_or_a_prototxt_with_no_data():
    assert rows("show resnet18 convert.resize=64")["conv1"][1] == "64×28×28"
    assert "convert.resize=" in given("show net.prototxt", 2).stderr
    assert rows("show net.prototxt convert.resize=4 convert.channels=1")["a_fc"][2] == "85"


def test_show_draws_googlenet(samples):
    assert len(rows(f"show {samples}/bvlc-caffe/models/bvlc_googlenet/deploy.prototxt --svg out/net.svg")) > 140
    assert "inception_5b_output" in Path("out/net.svg").read_text(encoding="utf-8")


def test_show_names_mistakes_and_writes_over_no_input():
    assert "`num_output`?" in given("show job network.layers.fc1.num_ouput=3", 2).stderr
    assert "ends in .svg" in given("show job --svg job.yaml", 2).stderr


@pytest.mark.slow
def test_show_loads_neither_tensorflow_nor_mlflow_and_prints_in_any_locale():
    code = (
        "import sys; from orchestrator.cli.main import build_app;"
        "build_app()(['show', 'job', '--svg', 'net.svg'], standalone_mode=False);"
        "assert not {'tensorflow', 'mlflow'} & sys.modules.keys()"
    )
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=ascii_only)
    assert Path("net.svg").exists() and b"fc2" in done.stdout


def test_a_copy_keeps_its_comments_and_finds_its_data_from_another_folder():
    Path("job.yaml").write_text("# Mine.\n" + Path("job.yaml").read_text().replace("val.txt", "val.txt  # Held out."))
    given("copy job --out other/place/mine.yaml")
    text = Path("other/place/mine.yaml").read_text()
    assert text.startswith("# Mine.") and "../../val.txt  # Held out." in text
    assert training_of("other/place/mine.yaml") == training_of("job.yaml")
    assert "exists already" in given("copy mytask --out job.yaml", 2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [job]\nsolver: {base_lr: 1e-3}",
        "x-list: &list train.txt\ndata: {train: *list}\ntracking: {run_name: *list}\nnetwork: {preset: mlp}",
        "x-data: &data {train: train.txt}\ndata: {<<: *data}\nnetwork: {preset: mlp}",
        "x-list: train\ndata: {train: '${x-list}.txt'}\nnetwork: {preset: mlp}\ntracking: {run_name: '\\${a}'}",
    ],
)
def test_a_copy_of_a_file_that_builds_on_other_things(text):
    Path("it.yaml").write_text(text)
    given("copy it.yaml --out other/it.yaml")
    assert training_of("other/it.yaml") == training_of("it.yaml")
    assert composed("other/it.yaml").content.get("tracking") == composed("it.yaml").content.get("tracking")


@pytest.mark.parametrize(
    ("sections", "has"),
    [
        ("network: {preset: lenet, layers: {drop: {type: Dropout, before: ip2}, pool2: {remove: true}}}", "layers"),
        ("network: {preset: cifar10_quick}\nsolver: {type: Adam, epochs: 2}", "layers"),
        ("network: {preset: caffenet}\nconvert: {resize: 80}", "layers"),
        ("network: {preset: mlp}\ntransform: {scale: 1/255}", "layers"),
        ("network: {preset: resnet18, freeze: layer2, layers: {layer1: {repeat: 1}, bn1: {eps: 1e-3}}}", "blocks"),
        ("network: {preset: resnet20, layers: {layer1_0_relu1: {type: PReLU}}}", "layers"),
        ("network: {preset: resnet20, layers: {layer1: {negative_slope: 0.1}}}", "layers"),
        ("network: {prototxt: net.prototxt, layers: {drop: {type: Dropout, after: a/relu}}}", "layers"),
    ],
)
def test_an_expanded_copy_has_the_layers_and_trains_the_same(sections, has):
    Path("it.yaml").write_text(f"data: {{train: train.txt, val: val.txt}}\n{sections}")
    given("copy it.yaml --out other/it.yaml --expand")
    network = yaml.safe_load(Path("other/it.yaml").read_bytes())["network"]
    assert network[has] and network.keys().isdisjoint({"preset", "prototxt"})
    assert training_of("other/it.yaml") == training_of("it.yaml")


@pytest.mark.parametrize("preset", ["tabular", "lenet"])
def test_an_expanded_copy_has_the_settings_that_suit_its_data(preset):
    random = np.random.default_rng(0)
    prices = random.lognormal(10, 1, 60)
    pd.DataFrame({"size": random.random(60), "town": list("abc") * 20, "price": prices}).to_csv("t.csv", index=False)
    np.savez("a.npz", data=random.random((60, 1, 28, 28), np.float32), label=prices)
    data = {"train": "t.csv", "columns": {"label": "price"}} if preset == "tabular" else {"train": "a.npz"}
    write_pipeline(Path("it.yaml"), {"data": data | {"task": "regress"}, "network": {"preset": preset}})
    given("copy it.yaml --out out.yaml --expand")
    assert training_of("out.yaml") == training_of("it.yaml")


def test_a_bundled_pipeline_and_a_preset_can_be_copied_with_overrides():
    given("copy mytask --out a.yaml")
    assert Path("a.yaml").read_text(encoding="utf-8").startswith("# Handwritten digits")
    given("copy resnet20 data.train=train.txt --out b.yaml")
    write_pipeline(Path("c.yaml"), {"data": {"train": "train.txt"}, "network": {"preset": "resnet20"}})
    assert "basic:" in Path("b.yaml").read_text() and training_of("b.yaml") == training_of("c.yaml")


@pytest.mark.parametrize(
    "override",
    [
        "network.blocks.basic.layers.drop={type:Dropout,after:relu1}",
        "network.layers.layer1_0_relu1.type=GELU",
        "network.layers.layer2.stride={each:[1,1,1]}",
    ],
)
def test_an_override_means_the_same_for_a_preset_its_copy_and_a_copy_of_that(override):
    given("copy job network=resnet20 --expand --out mine.yaml")
    given(f"copy mine.yaml {override} --out again.yaml")
    assert (
        rows(f"show job network=resnet20 {override}") == rows(f"show mine.yaml {override}") == rows("show again.yaml")
    )
    assert rows("show again.yaml") != rows("show mine.yaml")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("show resnet50 network.blocks.basic.layers.relu1.type=GELU", "use one of: bottleneck"),
        ("show job network=resnet20 network.blocks.basic.args.widht=8", "`width`?"),
        ("show resnet20 network.blocks.basic.args.width=8", "every use"),
        ("show lenet network.layers.late.type=Dropout", "`before: ip2`"),
        ("copy job network.layers.late.type=GELU --out late.yaml", "`before: fc2`"),
        ("show tabular", "data.train="),
    ],
)
def test_an_override_that_would_do_nothing_or_harm_is_refused(line, said):
    assert said in given(line, 2).stderr


@pytest.mark.parametrize(("resize", "crop"), [(64, 56), ([300, 128], 112), (224, 224), (300, 224)])
def test_a_presets_crop_follows_a_smaller_resize(resize, crop):
    line = f"show job network=resnet18 convert.resize={resize}".replace(", ", ",")
    assert given(line).stdout.startswith(f"Input: data 3×{crop}×{crop}")
    assert "crop_size" in given(f"{line} transform.crop_size=400", 2).stderr
