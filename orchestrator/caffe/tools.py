"""The tools and their flags. Each tool's code is imported only when it runs, which keeps `--help` quick."""

import importlib
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from orchestrator.caffe.flags import Flags, parse_flags
from orchestrator.errors import InputError, Problem, did_you_mean
from orchestrator.options import Count, Whole, mistake, one_of


def _gpus(text: str) -> str:
    if text == "-1":  # How scripts for Caffe before 1.0 name no GPU.
        return ""
    if text not in ("", "all") and not all(part.strip().isdecimal() for part in text.split(",")):
        raise mistake("these are not the numbers of GPUs", "write 0, or 0,1, or all")
    return text


Text = Annotated[str, Field(min_length=1)]
Size = Annotated[Whole, Field(ge=0)]
Backend = Annotated[Literal["lmdb", "leveldb"], one_of("lmdb", "leveldb")]
Effect = Annotated[Literal["stop", "snapshot", "none"], one_of("stop", "snapshot", "none")]


class StateFlags(Flags):
    level: Whole | None = Field(None, description="The level that `include` and `exclude` rules are matched with.")
    stage: str = Field("", description="The stages that they are matched with, separated by commas.")


class NetFlags(StateFlags):
    gpu: Annotated[str, AfterValidator(_gpus)] = Field("", description="The GPUs to use: 0, or 0,1, or all.")
    weights: str = Field("", description="Weights files to load, in order, separated by commas.")
    workspace: Text = Field("workspace", description="Where runs are stored.")


class Train(NetFlags):
    """Train a net with a solver's prototxt."""

    solver: Text = Field(description="The solver's prototxt.")
    snapshot: str = Field("", description="A .solverstate to go on from.")
    shuffle: bool = Field(True, description="A fresh order for each epoch; --shuffle=false gives Caffe's order.")
    sigint_effect: Effect = Field("stop", description="What Ctrl-C does: stop, snapshot or none.")
    sighup_effect: Effect = Field("snapshot", description="What SIGHUP does: stop, snapshot or none.")
    tracking_uri: str = Field("", description="An MLflow server. Default: MLFLOW_TRACKING_URI, else the workspace's.")


class Test(NetFlags):
    """Score a net on the data of its TEST phase."""

    model: Text = Field(description="The net's prototxt.")
    weights: Text = Field(description="Weights files to load, in order, separated by commas.")
    iterations: Count | None = Field(
        None, description="Score so many batches, as Caffe does. Default: each sample once."
    )


class Time(NetFlags):
    """Time a net's forward and backward passes."""

    model: Text = Field(description="The net's prototxt.")
    iterations: Count = Field(50, description="Passes to average over.")
    phase: Annotated[Literal["TRAIN", "TEST"], one_of("TRAIN", "TEST")] = Field("TRAIN", description="TRAIN or TEST.")


class ConvertImageset(Flags):
    """Store a list's images as an LMDB or LevelDB."""

    arguments = ("root", "list", "db")
    root: str = Field(description="What is put before each listed path.")
    list: Text = Field(description="A file with a path and a whole-number label on each line.")
    db: Text = Field(description="The database to make.")
    backend: Backend = Field("lmdb", description="lmdb or leveldb.")
    gray: bool = Field(False, description="Store one channel.")
    shuffle: bool = Field(False, description="Store the images in a random order.")
    seed: Size = Field(0, description="Decides that order, which is the same for lists of the same length.")
    resize_height: Size = Field(0, description="With --resize_width, the size to stretch each image to.")
    resize_width: Size = Field(0, description="With --resize_height, the size to stretch each image to.")
    check_size: bool = Field(False, description="Refuse images of different sizes.")
    encoded: bool = Field(False, description="Store image files, not pixels.")
    encode_type: str = Field("", description="The format to encode them in, such as png or jpg.")


class ComputeImageMean(Flags):
    """Work out the mean image of a database."""

    arguments = ("db", "output")
    db: Text = Field(description="The database.")
    output: str = Field("", description="The .binaryproto to write.")
    backend: Backend = Field("lmdb", description="lmdb or leveldb.")


class Import(StateFlags):
    """Write a solver or a net as a pipeline file."""

    arguments = ("prototxt",)
    prototxt: Text = Field(description="A solver, or a net.")
    out: str = Field("", description="The pipeline file to write. Default: standard output.")
    weights: str = Field("", description="Weights files to start from, separated by commas.")
    shuffle: bool = Field(True, description="--shuffle=false keeps Caffe's order of samples.")
    force: bool = Field(False, description="Replace the file if it exists.")


TOOLS: dict[str, tuple[type[Flags], str]] = {
    "train": (Train, "training"),
    "test": (Test, "testing"),
    "time": (Time, "timing"),
    "convert_imageset": (ConvertImageset, "convert_imageset"),
    "compute_image_mean": (ComputeImageMean, "compute_image_mean"),
    "import": (Import, "importing"),
}
"""Each tool's flags, and the module whose `run(flags, log)` does its work."""
_HELP = {"-h", "-help", "--help"}


def run_tool(words: Sequence[str]) -> None:
    """The tool's name may come after flags, as in Caffe."""
    tool = next((word for word in words if word in TOOLS), None)
    if tool is None and (not words or _HELP.intersection(words)):
        print(_overview())
        return
    if tool is None:
        fix = "`orchestrator doctor` shows the GPUs" if "device_query" in words else did_you_mean(words[0], TOOLS)
        raise InputError(Problem(f"there is no tool `{words[0]}`", fix))
    model, module = TOOLS[tool]
    if _HELP.intersection(words):
        print(model.help(tool))
        return
    from orchestrator.caffe.log import open_log

    at = words.index(tool)
    flags = parse_flags(model, tool, [*words[:at], *words[at + 1 :]])
    with open_log(flags, tool) as log:
        importlib.import_module(f"orchestrator.caffe.{module}").run(flags, log)


def _overview() -> str:
    rows = (f"  {name:<20}{model.__doc__}" for name, (model, _) in TOOLS.items())
    footer = "Flags are spelled as in Caffe: -solver x, --solver=x. `orchestrator caffe TOOL --help` lists them."
    return "\n".join(["Usage: orchestrator caffe TOOL [FLAGS]", "", *rows, "", footer])
