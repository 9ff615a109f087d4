"""One command, one set of weights: the step's graph leaves nothing to memory addresses or to the threads' timing.

Either fault shows in the weights only now and then, and only on some processors, so this looks at the causes.
"""

from benchmarks.repeats import NETS
from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.train import job_of
from orchestrator.tf import tf
from orchestrator.training.blocks import Blocks
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import run_here, write_project


def test_the_gradients_lie_in_no_cycle_and_no_sum_has_three_terms(tmp_path):
    pipeline = write_project(tmp_path, network={"layers": NETS["branching"]})
    run_here(pipeline, until="mean")
    plan = make_plan(read_document(pipeline), Workspace.at(tmp_path / "workspace"), Observer(), writable=False)
    with job_of(plan) as job:
        step = Step(job, open_devices("cpu"), plan.start.snapshot(plan.network, 0))
        block = Blocks(job, open_devices("cpu")).load(range(1))

    from tensorflow.python.eager import context

    context.enable_run_metadata()
    try:
        step.run(block)
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    looping = {node.op for function in functions for graph in function.partition_graphs for node in graph.node}
    assert "NextIteration" in looping and not any("MaxPoolGrad" in kind for kind in looping)

    traced = [node for function in step.compiled.graph.as_graph_def().library.function for node in function.node_def]
    assert "MaxPoolGrad" in {node.op for node in traced}
    assert {node.attr["N"].i for node in traced if node.op == "AddN"} == {2}
    assert tf.config.optimizer.get_experimental_options()["arithmetic_optimization"] is False
