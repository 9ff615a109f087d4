"""caffe import: a solver or a net as a pipeline file."""

from pathlib import Path
from typing import Any

from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import Finder, flag_path, flag_paths
from orchestrator.caffe.project import Project
from orchestrator.caffe.solver import nets_of, read_solver, starting_weights, state_of
from orchestrator.caffe.tools import Import
from orchestrator.config.interpolation import escaped
from orchestrator.config.yaml_writer import as_pipeline_file
from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.formats.caffe_schema import NetParameter
from orchestrator.formats.prototxt import Block, read_block
from orchestrator.network.layer import LAYERS, Loss
from orchestrator.network.parsing import DATA_TYPES
from orchestrator.network.prototxt import CaffeNet, select
from orchestrator.network.source import prototxt_source
from orchestrator.options import each_text, found_in
from orchestrator.system import command_line, relative_path
from orchestrator.workspace.files import write_text
from orchestrator.workspace.outputs import refuse_replacing

_REMARKS: dict[Key, str] = {
    ("data", "task"): "labels reach the net's own loss layers as they are stored",
    ("data", "colour"): "arrays reach the net as they are stored",
    ("convert", "pixels"): "no alpha, further pages or bits beyond 8; `all` keeps them",
    ("mean", "values"): "RGB; Caffe lists them as BGR",
}


def run(flags: Import, log: Log) -> None:
    source, out = flag_path("PROTOTXT", flags.prototxt), Path(flags.out) if flags.out else None
    if out and out.exists() and (out.is_dir() or not flags.force):
        raise InputError(Problem("this exists already", "give another name, or add --force", Place(out)))
    folder, finder = out.parent if out else Path(), Finder(source, lenient=True)
    block = read_block(source, NetParameter)
    if block.message.layer or block.message.layers:
        project, weights = _net_alone(block, flags, finder), flag_paths("--weights", flags.weights)
    else:
        solver = read_solver(source)
        nets = nets_of(solver, flags, Finder(source, notes=finder.notes, homes=finder.homes))  # These must exist.
        project = Project.of(solver, *nets, finder)
        weights = starting_weights(solver, flags.weights, finder)
    for layer in project.train.selection.recurrent if project.train.from_a_program else ():
        message = f"layer `{layer.message.name}` takes axis 0 for time, and this net has no data to keep in its batches"
        fix = (
            "import the net that has data layers; or write the layer with one input, which makes each sample a sequence"
        )
        raise InputError(layer.problem(message, fix, "type"))
    net = project.net(keep_in_place=False)
    prototxt_source(net)  # A mistake in a layer is best shown at its line of the prototxt.
    content = project.document(net, flags.shuffle, folder, program_data=True).content
    if weights:
        content["network"] = {"weights": weights[0] if len(weights) == 1 else weights} | content["network"]
    remarks = dict(_REMARKS)
    if len(content["mean"].get("values", ())) != 3:
        del remarks["mean", "values"]
    _tidy(content, project, net, remarks)
    heading = f"Imported from {source.name}, with Caffe's defaults written out."
    text = as_pipeline_file(each_text(_plain(content, folder), escaped), heading, remarks)
    if out:
        nets_read = (feed.selection.net.file for feed in (project.train, *project.tests))
        refuse_replacing([out], [source, *nets_read, *found_in(content, Path)], "give --out another name")
        write_text(out, text)
    else:
        print(text, end="")
    for warning in (*project.warnings(), *net.notes, *finder.notes):
        log.warn(warning)
    for difference in project.differences(flags.shuffle):
        log.differs(difference)
    for fault in project.faults_of_caffe():
        log.differs(f"the pipeline trains as the net is meant: {fault.message}.")
    for number in project.side_tests:
        log.warn(f"Test net #{number} is left out: a pipeline has one validation set, which is read as train is.")
    if out:
        log.note(f"Wrote {out}. Check it with: run {command_line(f'pipeline={out}')} dry_run=true")


def _net_alone(net: Block, flags: Import, finder: Finder) -> Project:
    """Its TEST phase is the validation, if that has data of its own."""
    train, test = select(net, "train", state_of(flags)), select(net, "test", state_of(flags))
    train_data, test_data = (
        [each.place() for each in one.layers if each.message.type in DATA_TYPES] for one in (train, test)
    )
    if not train_data:
        return Project.of(None, test, [], finder)
    return Project.of(None, train, [test] if test_data and test_data != train_data else [], finder)


def _tidy(content: dict[str, Any], project: Project, net: CaffeNet, remarks: dict[Key, str]) -> None:
    """Leaves out what goes without saying, and marks what the user has yet to fill in."""
    data = content["data"]
    roots = [(data["train"], data.get("root")), (data["val"], data.get("val_root", data.get("root")))]
    if all(isinstance(path, Path) and root and path.parent.resolve() == root.resolve() for path, root in roots if path):
        del data["root"]
        data.pop("val_root", None)
    if "convert" in content and all(origin.layer.type != "ImageData" for origin in project.train.origins):
        del content["convert"]["pixels"]  # It is for image files.
        if not content["convert"]:
            del content["convert"]
    if project.val is None:
        remarks["data", "val"] = "no validation; 0.2 would hold out a fifth of train"
        for key in ("test_interval", "test_initialization"):
            content["solver"].pop(key, None)
    if project.train.from_a_program:
        remarks["data", "train"] = "your arrays: " + ", ".join(sorted(project.train.fields))
    if any(issubclass(LAYERS[layer["type"]], Loss) or layer.get("loss_weight") for layer in net.layers.values()):
        return
    del data["task"]  # A pipeline's task supplies the loss.
    if project.train.from_a_program:  # A deploy net says only what size it takes.
        sizes, network = project.train.main.layer.defaults()["convert"], content["network"]
        content.clear()
        content.update({"data": {"train": "train.txt"}, **({"convert": sizes} if sizes else {}), "network": network})
        remarks["data", "train"] = "your samples: a list, class folders, LMDB, HDF5 or npz"


def _plain(value: Any, folder: Path) -> Any:
    """Paths start from the file's folder, unless the project wrote them in full."""
    if isinstance(value, dict):
        return {key: _plain(each, folder) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, folder) for each in value]
    if isinstance(value, Path):
        is_near = not value.is_absolute() or value.is_relative_to(folder.resolve())
        value = relative_path(value.parent.resolve() / value.name, folder.resolve()) if is_near else str(value)
    return value
