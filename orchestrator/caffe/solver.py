"""A solver's prototxt: its settings as a `solver` section, and the nets that it names."""

from pathlib import Path
from typing import Any

from orchestrator.caffe.paths import Finder, flag_paths
from orchestrator.caffe.tools import StateFlags
from orchestrator.errors import InputError, Key, Place, Problems
from orchestrator.formats.caffe_schema import NetState, SolverParameter
from orchestrator.formats.prototxt import Block, read_block
from orchestrator.network.prototxt import Selection, read_net, select
from orchestrator.network.prototxt.keys import plain
from orchestrator.training.options import SolverOptions
from orchestrator.training.policies import POLICIES
from orchestrator.training.rules import RULES

_TRAIN_NETS = ("net", "net_param", "train_net", "train_net_param")
_SAME_DEFAULT = ("iter_size", "momentum2", "rms_decay", "delta", "regularization_type")
_NO_EFFECT = ("snapshot_diff", "debug_info")


def read_solver(path: Path) -> Block:
    solver = read_block(path, SolverParameter)
    message, named = solver.message, [name for name in _TRAIN_NETS if solver.message.HasField(name)]
    if not named:
        fix = 'add `net: "train_val.prototxt"`; if this is the net, give the solver\'s prototxt instead'
        raise InputError(solver.problem("this solver names no net", fix))
    inline = (net for name in ("net_param", "train_net_param", "test_net_param") for net in solver.children(name))
    in_nets = {problem for net in inline for problem in net.unknown_fields()}
    problems = Problems(problem for problem in solver.unknown_fields() if problem not in in_nets)
    if len(named) > 1:
        problems.add(solver.problem(f"`{named[0]}` and `{named[1]}` both name the net", "keep one", named[1]))
    if message.HasField("type") and message.HasField("solver_type"):
        problems.add(solver.problem("`type` and the old `solver_type` are both given", "keep one", "solver_type"))
    if not message.lr_policy:
        problems.add(solver.problem("`lr_policy` is missing", 'add `lr_policy: "fixed"`', "base_lr"))
    if not message.max_iter:
        problems.add(solver.problem("`max_iter` is missing or 0", "add `max_iter: 10000`", "max_iter"))
    problems.raise_any()
    return solver


def solver_section(solver: Block) -> dict[str, Any]:
    """In reading order, with each of Caffe's defaults written out unless a pipeline's is the same."""
    message = solver.message
    kind = message.type
    if message.HasField("solver_type"):
        old = message.DESCRIPTOR.enum_types_by_name["SolverType"].values_by_number[message.solver_type].name
        kind = next(name for name in RULES if name.upper() == old)
    rule = next((rule for name, rule in RULES.items() if name.casefold() == kind.casefold()), RULES["SGD"])
    policy = "fixed" if message.lr_policy == "multistep" and not message.stepvalue else message.lr_policy
    needs = POLICIES[policy.lower()].needs if policy.lower() in POLICIES else {}
    # A rule without momentum must refuse one, as in Caffe.
    keys = ["iter_size", "base_lr", *(["momentum"] if message.momentum else []), *rule.reads]
    keys += ["weight_decay", "regularization_type", *(["clip_gradients"] if message.clip_gradients >= 0 else [])]
    keys += ["lr_policy", *needs, "max_iter", "test_interval", "test_initialization", "display", "average_loss"]
    section = {"type": kind} | {key: _value(getattr(message, key)) for key in [*keys, "snapshot"]}
    usual = {key: SolverOptions.model_fields[key].default for key in _SAME_DEFAULT if key not in rule.defaults}
    return {key: value for key, value in section.items() if value != usual.get(key)} | {"lr_policy": policy}


def _value(value: Any) -> Any:
    return plain(value) if isinstance(value, float) else value if isinstance(value, int | str) else list(value)


def solver_places(solver: Block) -> dict[Key, Place]:
    fields = {field.name for field, _ in solver.message.ListFields()}
    places: dict[Key, Place] = {("solver", name): solver.place(name) for name in fields}
    return {(): Place(solver.file), ("seed",): solver.place("random_seed"), **places}


def solver_warnings(solver: Block) -> list[str]:
    message, section = solver.message, solver_section(solver)
    found = [f"{solver.place(name)}: `{name}` has no effect here." for name in _NO_EFFECT if getattr(message, name)]
    for key in ("base_lr", "gamma", "power"):
        if key in section and not message.HasField(key):
            found.append(f"{solver.place('lr_policy')}: `{key}` is not given, so it is 0, as in Caffe.")
    if section["type"] in ("Adam", "AdaDelta") and not message.HasField("momentum"):
        found.append(f"{solver.file}: `momentum` is not given, so it is 0, as in Caffe; 0.9 is usual.")
    return found


def state_of(flags: StateFlags, base: Any = None) -> Any:
    state = NetState()
    state.MergeFrom(base or NetState())
    state.stage.extend(filter(None, flags.stage.split(",")))
    if flags.level is not None:
        state.level = flags.level
    return state


def nets_of(solver: Block, flags: StateFlags, finder: Finder) -> tuple[Selection, list[Selection]]:
    """The training net, and the test nets in the order in which Caffe numbers them."""
    message, problems = solver.message, Problems()
    name = next(name for name in _TRAIN_NETS if message.HasField(name))
    tests = solver.children("test_net_param")
    for text in message.test_net:
        with problems.gather():
            tests.append(read_net(finder.find(text, solver, "test_net")))
    with problems.gather():
        is_inline = name.endswith("_param")
        net = solver.children(name)[0] if is_inline else read_net(finder.find(getattr(message, name), solver, name))
    problems.raise_any()
    if name in ("net", "net_param"):
        tests += [net] * (len(message.test_iter) - len(tests))
    if len(message.test_state) not in (0, len(tests)):
        text = f"there are {len(message.test_state)} `test_state` for {len(tests)} test nets"
        problems.add(solver.problem(text, "give one for each `test_iter`, or none", "test_state"))
    selections = []
    with problems.gather():
        selections.append(select(net, "train", state_of(flags, message.train_state)))
    for test, state in zip(tests, message.test_state or [None] * len(tests), strict=False):
        with problems.gather():
            selections.append(select(test, "test", state))
    problems.raise_any()
    return selections[0], selections[1:]


def starting_weights(solver: Block, flag: str, finder: Finder) -> list[Path]:
    """Those of --weights, else those that the solver names."""
    written = (part.strip() for text in solver.message.weights for part in text.split(","))
    return flag_paths("--weights", flag) or [finder.find(text, solver, "weights") for text in written]
