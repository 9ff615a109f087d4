"""`defaults:`, experiments and one's own groups."""

import pickle
from pathlib import Path

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.config.document import document_of
from orchestrator.config.locating import SECTIONS
from orchestrator.config.overrides import Override
from orchestrator.config.schema import Pipeline
from orchestrator.config.validation import known_keys
from orchestrator.errors import InputError
from orchestrator.options import anchored
from orchestrator.pipeline.run_options import compose
from orchestrator.sweeps.trials import Space

BASE = """\
data: {train: train.txt, val: val.txt}
mean: {values: [1, 2, 3]}
network:
  layers:
    conv: {type: Convolution, num_output: 4, kernel_size: 3, input: data}
    drop: {type: Dropout}
    fc: {type: InnerProduct, num_output: classes}
solver:
  base_lr: 0.1
  gamma: 0.5
  max_iter: 50
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(base=BASE)


def write(files=None, **more):
    for name, text in ((files or {}) | more).items():
        path = Path(name if name.endswith(".yml") else f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def trials(line, config_dir=None):
    return Space(*parse_overrides(line.split(), True, config_dir), config_dir).grid()


def composed(line="pipeline=job", config_dir=None):
    (trial,) = trials(line, config_dir)
    assert not trial.document.problems
    return trial.document


def mistakes(line="pipeline=job"):
    try:
        return "\n".join(map(str, trials(line)[0].document.problems))
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    "defaults",
    [
        "[a]",
        "[a, b]",
        "[b, a, _self_]",
        "[_self_, a]",
        "[a, _self_, b.yaml]",
        "[chain]",
        "[{transform: flip}, b]",
        "[_self_, {transform: [flip, crop]}]",
        "[transform/flip]",
        "[{optional transform: absent}, {mean: null}]",
        "[{experiment: wide}]",
        "[chosen, {override transform: crop}]",
        "[{transform@x-spare: flip}]",
    ],
)
def test_files_are_laid_as_hydra_lays_them(defaults, tmp_path):
    write(
        {
            "a": "seed: 1\nsolver: {base_lr: 1, stepvalue: [1, 2], gamma: 1}",
            "b": "seed: 2\nsolver: {base_lr: 2, stepvalue: [3]}\ntransform: {mirror: false}",
            "chain": "defaults: [a, _self_]\nsolver: {gamma: 3}",
            "chosen": "defaults: [{transform: flip}, _self_]\nseed: 5",
            "transform/flip": "mirror: true\nscale: 2",
            "transform/crop": "crop_size: 4\nscale: 3",
            "experiment/wide": "# @package _global_\nseed: 7\nconvert: {resize: 9}",
            "job": f"defaults: {defaults}\nsolver: {{base_lr: 9, power: 2}}\ntransform: {{scale: 9}}",
        }
    )
    ours = composed().content
    if "_self_" not in defaults:  # The same to Hydra, which warns without it.
        own = yaml.safe_load(Path("job.yaml").read_text())
        own["defaults"].insert(len(own["defaults"]) - ("override" in defaults), "_self_")
        write(job=yaml.safe_dump(own))
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        theirs = OmegaConf.to_container(hydra.compose("job"))
    assert ours == {name: value for name, value in theirs.items() if not name.startswith("x-")}


def test_a_path_is_relative_to_the_file_that_says_it(tmp_path):
    write({"tries/job.yml": "defaults: ../base\ndata: {val: mine.txt}", "conf/mean/big": "file: ../../m.npy"})
    document = composed("pipeline=tries/job mean=big data.test=t.txt")
    paths = [
        anchored(value).resolve() for value in [*document.content["data"].values(), document.content["mean"]["file"]]
    ]
    assert paths == [tmp_path / name for name in ("train.txt", "tries/mine.txt", "t.txt", "m.npy")]
    assert document.name == "job"


def test_each_key_keeps_its_own_file_and_line():
    write({"tries/job": "defaults: [../base]\nsolver:\n  gamma: 2", "conf/transform/flip": "# Flips.\nmirror: true"})
    places = composed("pipeline=tries/job transform=flip").places
    keys = [("solver", "base_lr"), ("solver", "gamma"), ("network", "layers", "fc"), ("transform", "mirror")]
    assert [str(places[key]) for key in keys] == [
        "base.yaml:9",
        "tries/job.yaml:3",
        "base.yaml:7",
        "conf/transform/flip.yaml:2",
    ]


def test_a_shared_base_does_not_undo_the_first_file_that_builds_on_it():
    write(a="defaults: [base]\nsolver: {base_lr: 1, gamma: null}", b="defaults: [base]\nsolver: {gamma: null}")
    write(job="defaults: [a, b]")
    assert composed().content["solver"] == {"base_lr": 1, "max_iter": 50}


def test_an_experiment_that_builds_on_the_pipeline_does_not_lay_it_again():
    write({"conf/experiment/a": "solver: {gamma: 1}", "conf/experiment/b": "defaults: [../../base]"})
    assert composed("pipeline=base +experiment=[a,b]").content["solver"]["gamma"] == 1


def test_a_header_is_read_below_comments_and_with_any_line_ending():
    Path("fc.yaml").write_bytes(b"\xef\xbb\xbf# Wider.\r\n\r\n# @package network.layers.fc\r\nnum_output: 9\r\n")
    write(job="defaults: [base, fc]")
    assert composed().content["network"]["layers"]["fc"]["num_output"] == 9


def test_a_file_can_build_on_the_bundled_pipeline_whose_name_it_takes():
    write({"pipelines/mytask": "defaults: [mytask]\nseed: 3"})
    assert composed("pipeline=mytask").content.items() >= {"seed": 3, "mean": {"kind": "image"}}.items()


@pytest.mark.parametrize(
    ("text", "section", "expected"),
    [
        ("solver: {gamma: null, epochs: 2}", "solver", {"base_lr": 0.1, "epochs": 2}),
        ("solver:\n  # base_lr: 1", "solver", {"base_lr": 0.1, "gamma": 0.5, "max_iter": 50}),
        ("solver: null", "solver", None),
        ("mean: {kind: image}", "mean", {"kind": "image"}),
        ("mean: {std: true}", "mean", {"values": [1, 2, 3], "std": True}),
        ("network: {preset: lenet}", "network", {"preset": "lenet"}),
        (
            "network: {preset: lenet, layers: {ip1: {pad: 1}}}",
            "network",
            {"preset": "lenet", "layers": {"ip1": {"pad": 1}}},
        ),
    ],
)
def test_what_a_file_takes_away_from_its_base(text, section, expected):
    write(job=f"defaults: [base]\n{text}")
    assert composed().content.get(section) == expected


@pytest.mark.parametrize(
    ("layers", "order"),
    [
        ("drop: null", "conv fc"),
        ("fc: {pad: 1}, drop: {pad: 1}, conv: {pad: 1}", "conv drop fc"),
        ("new: {type: ReLU}, conv: {pad: 1}", "conv drop fc new"),
        ("conv: {type: Convolution}, new: {type: ReLU}, drop: null, fc: {type: InnerProduct}", "conv new fc"),
    ],
)
def test_layers_keep_the_bases_order_unless_all_are_written_out(layers, order):
    write(job=f"defaults: [base]\nnetwork: {{layers: {{{layers}}}}}")
    assert list(composed().content["network"]["layers"]) == order.split()


def test_a_layer_of_another_type_keeps_only_its_wiring():
    write(job="defaults: [base]\nnetwork: {layers: {conv: {type: Flatten}}}")
    assert composed().content["network"]["layers"]["conv"] == {"type": "Flatten", "input": "data"}


def test_changes_to_a_preset_last_as_long_as_the_preset():
    write(base="network: {preset: lenet, layers: {ip1: {num_output: 8}}}", tweak="network: {layers: {ip1: {pad: 1}}}")
    for text, has_layers in {
        "base]\nnetwork: {preset: LeNet}": True,
        "base]\nnetwork: {preset: mlp}": False,
        "tweak]\nnetwork: {preset: mlp}": True,
    }.items():
        write(job=f"defaults: [{text}")
        assert ("layers" in composed().content["network"]) == has_layers


def test_a_presets_arguments_go_with_it():
    write(base="network: {preset: resnet20, args: {depth: 5}}", job="defaults: [base]\nnetwork: {preset: lenet}")
    assert composed().content["network"] == {"preset": "lenet"}


def test_null_makes_a_blocks_argument_required():
    write(
        base="network: {blocks: {b: {args: {w: 1, d: 2}}}}",
        job="defaults: [base]\nnetwork: {blocks: {b: {args: {w: null}}}}",
    )
    assert composed("pipeline=job network.blocks.b.args.d=null").content["network"]["blocks"] == {
        "b": {"args": {"w": None, "d": None}}
    }


@pytest.mark.parametrize(
    ("line", "rule"),
    [("", "AdamW"), ("+experiment=plain", "Nesterov"), ("solver=sgd +experiment=plain", "SGD")],
)
def test_a_later_choice_takes_the_place_of_an_earlier_one(line, rule):
    write(
        {
            "job": "defaults: [base, {solver: adamw}]",
            "conf/experiment/plain": "defaults: [{override /solver: nesterov}]",
        }
    )
    solver = composed(f"pipeline=job {line}").content["solver"]
    assert (solver["type"], "weight_decay" in solver, solver["max_iter"]) == (rule, rule == "AdamW", 50)


def test_an_experiment_is_over_the_file_and_under_groups_and_keys():
    write(
        {
            "conf/experiment/2024/fast": "seed: 1\nsolver: {base_lr: 1, power: 1, epochs: 1}",
            "conf/solver/mine": "power: 2",
        }
    )
    document = composed("pipeline=base seed=3 solver=mine +experiment=2024/fast")
    assert (document.content["seed"], document.content["solver"]) == (
        3,
        {"base_lr": 1, "gamma": 0.5, "power": 2, "epochs": 1},
    )
    assert (document.name, document.chosen) == ("base", ["experiment=2024/fast", "solver=mine"])


def test_an_own_option_replaces_the_network_and_can_build_on_a_bundled_one():
    write(
        {
            "conf/network/mine": "defaults: [lenet]\nfreeze: conv1",
            "conf/solver/slow": "defaults: [{/solver: adam}]\nbase_lr: 2",
        }
    )
    content = composed("pipeline=base +network=mine solver=slow").content
    assert content["network"] == {"preset": "lenet", "freeze": "conv1"}
    assert (content["solver"]["type"], content["solver"]["base_lr"]) == ("Adam", 2)


@pytest.mark.parametrize("header", ["# @package _global_\n", ""])
def test_a_group_of_any_name_and_an_option_of_whole_sections(header):
    write({"conf/debug/1": f"{header}seed: 4", "conf/data/cats": f"{header}data: {{val: 0}}\nconvert: {{resize: 8}}"})
    content = composed("pipeline=base +debug=1 data=cats").content
    assert (content["seed"], content["data"]["val"], content["convert"]) == (4, 0, {"resize": 8})


def test_the_sections_are_the_groups_and_no_key_is_named_like_one():
    assert {*SECTIONS, "seed"} == Pipeline.model_fields.keys()
    assert not any(set(known_keys(Pipeline, (section,))) & set(SECTIONS) for section in SECTIONS)


@pytest.mark.parametrize("typed", ["a,b", "glob(*)", "glob(*,exclude=c)"])
def test_experiments_are_swept(typed):
    write({"conf/experiment/a": "seed: 1", "conf/experiment/b.yml": "seed: 2"})
    found = trials(f"pipeline=base +experiment={typed}")
    assert [(each.name, each.document.content["seed"]) for each in found] == [("experiment=a", 1), ("experiment=b", 2)]


@pytest.mark.parametrize(("entry", "name"), [("../../base", "whole"), ("override /pipeline: mytask", "mytask")])
def test_an_experiment_can_be_the_whole_pipeline(entry, name):
    write({"conf/experiment/whole": f"defaults:\n  - {entry}\nseed: 1", "conf/experiment/part": "seed: 1"})
    document = composed("+experiment=whole")
    assert (document.name, document.content["seed"], "network" in document.content) == (name, 1, True)
    assert "convert" not in composed("pipeline=base +experiment=whole").content
    assert "add pipeline=FILE" in mistakes("+experiment=part")


def test_a_bundled_name_wins_over_conf_with_a_warning_and_loses_to_config_dir():
    write({"conf/solver/adam": "base_lr: 3"})
    document = composed("pipeline=base solver=adam")
    assert (
        document.content["solver"]["base_lr"] == 0.001 and "conf/solver/adam.yaml is not used" in document.warnings[0]
    )
    document = composed("pipeline=base solver=adam", Path("conf").absolute())
    assert (document.content["solver"]["base_lr"], document.warnings) == (3, [])


def test_other_training_data_beside_the_files_validation_data_is_doubted():
    write({"conf/data/half": "train: a", "conf/data/whole": "train: a\nval: null"})
    assert "`data.val` is still that of base.yaml:1" in composed("pipeline=base data=half").warnings[0]
    assert not composed("pipeline=base data=whole").warnings


@pytest.mark.parametrize(
    "text",
    [
        "# @package _global_\nplugins: mine.py",
        "# @package plugins\nfile: mine.py",
        "# @package _global_\nhydra: {callbacks: {bell: {_target_: mine.ring}}}",
        "# @package hydra.launcher\n_target_: mine.ring",
        "defaults: [{override /hydra/launcher: joblib}]",
    ],
)
@pytest.mark.parametrize("way", ["pipeline=job", "pipeline=base +experiment=mine", "pipeline=base solver=mine"])
def test_no_file_can_set_plugins_or_hydras_keys(text, way):
    Path("mine.py").write_text("open('ran', 'w')")
    write({"conf/experiment/mine": text, "conf/solver/mine": text, "job": "defaults: [base, conf/experiment/mine]"})
    assert "command line" in mistakes(way) and "mine.yaml" in mistakes(way)
    assert not Path("ran").exists()


def test_a_folder_named_like_a_key_of_the_command_is_no_group():
    write({"conf/workspace/big": "seed: 1"})
    (trial,) = trials("pipeline=base workspace=big")
    assert trial.options.workspace.name == "big" and "seed" not in trial.document.content


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("defaults:\n  - _self_\n  - bsae", "job.yaml:3: there is no pipeline file `bsae`|did you mean `base`?"),
        ("defaults: [job]", "job.yaml:1: the files build on each other in a circle: job.yaml -> job.yaml"),
        ("defaults: [loop]", "loop.yaml:2: |job.yaml -> loop.yaml -> job.yaml"),
        ("defaults: [broken]", "broken.yaml:2: this is not valid YAML"),
        ("defaults: [base, twice]", "twice.yaml:2: duplicate key"),
        ("defaults: [base, keys]", "keys.yaml:1: unknown key `solvr`"),
        ("defaults:\n  - base\n  - solver: adma", "job.yaml:3: `adma` is not an option|did you mean `adam`?"),
        ("defaults:\n  - base\n  - solver: ???", "job.yaml:3: |add solver=NAME"),
        ("defaults: [base, {solvr: adam}]", "job.yaml:1: there is no group `solvr`|did you mean `solver`?"),
        ("defaults: [[base]]", "job.yaml:1: this is not an entry"),
        ("defaults: [base, {solver: {base_lr: 1}}]", "job.yaml:1: this is not an entry"),
        ("defaults: [_self_, base, _self_]", "listed twice"),
        ("defaults: ['${x-base}']", "no interpolations"),
        ("default: [base]", "did you mean `defaults`?"),
        ("defaults: [base]\nsolver:\n  gama: null", "job.yaml:3: |did you mean `gamma`?"),
        ("defaults: [base]\nnetwork: {layers: {dorp: null}}", "job.yaml:2: |did you mean `drop`?"),
        (f"defaults: [{'x' * 5000}/y]", "there is no pipeline file"),
    ],
)
def test_a_mistake_is_one_problem_at_its_file_and_line(text, expected):
    write(
        job=text,
        loop="seed: 1\ndefaults: [job]",
        broken="seed: 1\nsolver: {",
        twice="seed: 1\nseed: 2",
        keys="solvr: 1",
    )
    said = mistakes()
    assert all(words in said for words in expected.split("|")) and said.count("fix:") == 1, said


def test_the_command_settles_a_choice_that_the_file_leaves_open():
    write(job="defaults:\n  - base\n  - solver: ???")
    assert composed("pipeline=job solver=adam").content["solver"]["type"] == "Adam"


def test_the_limits():
    write({f"deep{n}": f"defaults: [deep{n + 1}]" for n in range(60)} | {"deep60": "seed: 1"})
    assert composed("pipeline=deep20").content == {"seed": 1} and "more than 50 deep" in mistakes("pipeline=deep0")
    write({f"fork{n}": f"defaults: [fork{n + 1}, fork{n + 1}.yaml]" for n in range(40)} | {"fork40": "seed: 1"})
    assert composed("pipeline=fork0").content == {"seed": 1}
    write(
        many=f"defaults: [{'base, ' * 300}]", big=f"x-big: {'x' * 400_000}", job="defaults: [big@x-a, big@x-b, big@x-c]"
    )
    assert "more than 200 entries" in mistakes("pipeline=many") and "limit of 1 MB" in mistakes()


def test_a_mapping_from_python_builds_on_files_here():
    document, _ = compose(document_of({"defaults": ["base", {"solver": "adam"}], "solver": {"gamma": None}}), [])
    assert document.content["solver"].keys() == {"type", "base_lr", "momentum", "momentum2", "delta", "max_iter"}


def test_a_trial_carries_nothing_that_a_later_file_replaced():
    write(secret="tracking: {uri: 'http://ann:s3cret@host'}", job="defaults: [base, secret]\ntracking: null")
    assert b"s3cret" not in pickle.dumps(composed())


def layers_after(*overrides):
    lower = {"network": {"layers": {"s": {"type": "InnerProduct", "num_output": 3, "bias_term": False}}}}
    document, _ = compose(document_of(lower), [Override(*each) for each in overrides])
    assert not document.problems
    return document.content["network"].get("layers", {}), {key[-1] for key in document.added}


def test_a_mapping_as_an_override_is_laid_as_a_file_is():
    relu, head = {"type": "ReLU"}, {"type": "InnerProduct"}
    for override in [("network", {"layers": {"r": relu, "s": head}}), ("network.layers", {"r": relu, "s": head})]:
        layers, added = layers_after(override)
        assert (list(layers), layers["s"]["num_output"], added) == (["r", "s"], 3, set())
    assert layers_after(("network.layers.s", relu))[0] == {"s": relu}
    assert layers_after(("network", {"preset": "mlp"}))[0] == {}
    assert layers_after(("network", {"preset": "mlp", "layers": {"s": None}}))[0] == {}
    assert layers_after(("network.layers", {"a": relu, "b": relu}), ("network.layers.c.type", "ReLU"))[1] == set("abc")
    assert list(layers_after(("network.preset", "mlp"))[0]) == ["s"]
    assert layers_after(("network.layers.s.type", "ReLU"))[0]["s"]["num_output"] == 3


def test_a_nested_group_lands_at_its_folders_key():
    write(
        {
            "conf/network/args/wide": "width: 64",
            "conf/network/blocks/own": "mean: {layers: {a: {type: ReLU}}}",
            "conf/network/mine": "defaults: [resnet20, {args: wide}]",
            "conf/tracking/tags/ann": "owner: ann",
            "conf/data/columns/price": "label: price",
            "conf/solver/schedules/slow": "lr_policy: cosine",
        },
        job="defaults: [base, network/args/wide]",
    )
    groups = "+network/args=wide network/blocks=own tracking/tags=ann data/columns=price solver/schedules=slow"
    content = composed(f"pipeline=base {groups} network=resnet20").content
    assert content["network"].keys() == {"preset", "args", "blocks"} and "mean" in content["network"]["blocks"]
    assert (content["tracking"], content["data"]["columns"]) == ({"tags": {"owner": "ann"}}, {"label": "price"})
    assert content["solver"]["lr_policy"] == "cosine"
    for each in (content, composed().content, composed("pipeline=base network=mine").content):
        assert each["network"]["args"] == {"width": 64}


def test_an_option_may_be_named_like_a_number():
    names = ["0.10", "1e-3", "010", "1_000", "True", "0.1"]
    write(
        {f"conf/experiment/{name}": f"seed: {seed}" for seed, name in enumerate(names)},
        job="defaults: [base, experiment: 0.10]",
    )
    write({"1e-3": BASE})
    assert [each.document.content["seed"] for each in trials(f"pipeline=base +experiment={','.join(names)}")] == [
        *range(6)
    ]
    assert composed("pipeline=1e-3 +experiment=[0.1,1e-3]").content["seed"] == 1
    assert composed("pipeline=base +experiment=0.10").content["seed"] == composed().content["seed"] == 0
