"""The step by itself, on a pipeline's own data and starting weights."""

from dataclasses import replace
from typing import NamedTuple

from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.train import job_of
from orchestrator.training.blocks import Blocks
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import run_here


class Stepped(NamedTuple):
    before: list
    after: list
    step: Step
    outputs: list


def plan_of(pipeline, **solver):
    document = read_document(pipeline)
    document.content["solver"] = document.content.get("solver", {}) | solver
    return make_plan(document, Workspace.at(pipeline.parent / "workspace"), Observer(), writable=False)


def as_a_gpu(has_bfloat16=True):
    """The CPU under a GPU's name, so that it runs what is written for one."""
    return replace(open_devices("cpu"), kind="gpu", has_bfloat16=has_bfloat16)


def trained(pipeline, steps, at_once=3, devices=None, **solver):
    run_here(pipeline, until="features")
    plan, outputs = plan_of(pipeline, **solver), []
    start = plan.start.snapshot(plan.network, 0)
    with job_of(plan) as job:
        devices = devices or open_devices("cpu")
        step, blocks = Step(job, devices, start), Blocks(job, devices)
        for first in range(0, steps, at_once):
            outputs += step.run(blocks.load(range(first, min(first + at_once, steps)))).outputs
    after = step.replicas[0].snapshot(steps, {}).weights
    return Stepped(list(start.weights.values()), list(after.values()), step, outputs)


def operations_of(step):
    """With those of the functions that it calls, each function once."""
    graphs, found = [step.compiled.graph], {}
    while graphs:
        new = {name: function.graph for name, function in graphs.pop()._functions.items() if name not in found}
        found |= new
        graphs += new.values()
    return [operation for graph in (step.compiled.graph, *found.values()) for operation in graph.get_operations()]
