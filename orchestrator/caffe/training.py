"""caffe train: a solver's project through the ordinary stages."""

import itertools
from dataclasses import replace
from pathlib import Path

from orchestrator.caffe.bench import Bench, SideTest
from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import Finder, flag_path, flag_paths
from orchestrator.caffe.project import Project, in_caffe_words
from orchestrator.caffe.shared_flags import device_for, gpu_numbers, tell_unfilled
from orchestrator.caffe.snapshots import SnapshotFiles
from orchestrator.caffe.solver import nets_of, read_solver, starting_weights
from orchestrator.caffe.solving import Solving
from orchestrator.caffe.tools import Train
from orchestrator.config.document import Document
from orchestrator.errors import InputError, Interrupted, Place, Problem, Problems
from orchestrator.formats.prototxt import Block
from orchestrator.inference.devices import Cluster
from orchestrator.network.advice import never_trained
from orchestrator.pipeline.plan import Plan, make_plan
from orchestrator.pipeline.recording import place_run
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace

_MADE_ARRAYS = "caffe"


def run(flags: Train, log: Log) -> None:
    if flags.weights and flags.snapshot:
        fix = "keep --snapshot to go on with a training, or --weights to start a new one"
        raise InputError(Problem("--weights and --snapshot both say where to start", fix))
    solver = read_solver(flag_path("--solver", flags.solver))
    finder, workspace = Finder(solver.file), Workspace.at(flags.workspace)
    project = Project.of(solver, *nets_of(solver, flags, finder), finder)
    _require_data(project)
    Problems(project.faults_of_caffe()).raise_any()
    gpus, asked_by = _gpus(solver, flags)
    net = project.net()
    document = project.document(net, flags.shuffle, workspace.root / _MADE_ARRAYS)
    _lay_flags_over(document, flags, starting_weights(solver, flags.weights, finder), len(gpus))
    with in_caffe_words(document):
        plan = make_plan(document, workspace, log, writable=True)
        plan, solving = _replayable(project, plan, SnapshotFiles.of(solver, finder), flags, log)
        solving.check_files()
        for warning in (*project.warnings(), *net.notes, *finder.notes):
            log.warn(warning)
        for difference in project.differences(flags.shuffle):
            log.differs(difference)
        _tell_start(plan, flags, log)
        options = RunOptions(workspace=workspace.root, device=device_for(gpus, asked_by, log))
        if not Cluster.from_environment().is_chief:  # Only the chief logs and writes.
            run_pipeline(document, options, log, plan=plan)
            return
        try:
            summary = run_pipeline(document, options, solving, plan=plan)
        except Interrupted:
            solving.stop()
            raise
    if summary.stages["train"].cached:
        log.differs("this training was done before, so it is only shown again; another `random_seed` gives a new one.")
    solving.finish()


def _require_data(project: Project) -> None:
    fix = "give it a Data, ImageData or HDF5Data layer; or save the arrays as .npz, and use `orchestrator caffe import`"
    for feed in (project.train, *project.tests):
        for origin in feed.from_a_program:
            raise InputError(origin.problem(f"is {origin.layer.type}, which only a program can fill", fix, "type"))


def _gpus(solver: Block, flags: Train) -> tuple[list[int], str]:
    """Their numbers, and what asks for them."""
    message = solver.message
    if flags.gpu or message.solver_mode == message.CPU:
        return gpu_numbers(flags.gpu), "--gpu"
    written = "`solver_mode: GPU`" if message.HasField("solver_mode") else "a solver without `solver_mode: CPU`"
    return [max(0, message.device_id)], written


def _lay_flags_over(document: Document, flags: Train, weights: list[Path], gpus: int) -> None:
    content = document.content
    content["solver"]["batch_size"] *= max(1, gpus)  # In Caffe, each GPU takes a whole batch.
    if flags.snapshot:
        content["solver"]["solverstate"] = flag_path("--snapshot", flags.snapshot)
    elif weights:
        content["network"]["weights"] = weights[0] if len(weights) == 1 else weights
        document.places["network", "weights"] = Place(",".join(map(str, weights)))
    if flags.tracking_uri:
        content["tracking"] = {"uri": flags.tracking_uri}
        document.places["tracking",] = Place("--tracking_uri")


def _replayable(project: Project, plan: Plan, files: SnapshotFiles, flags: Train, log: Log) -> tuple[Plan, Solving]:
    """A train folder may lack snapshots or lines that this solver asks for, say after `snapshot` was changed.

    Other runs may share that folder, so it is left alone, and the training gets the first sibling that lacks nothing.
    """
    benches, chosen = _benches(project, plan, log), plan
    for attempt in itertools.count(1):
        chosen, _ = place_run(chosen, None)
        sides = {number: SideTest(bench, plan.network, chosen.train_folder) for number, bench in benches.items()}
        solving = Solving(project, chosen, sides, files, flags, log)
        if solving.can_replay():
            break
        chosen = replace(plan, start=replace(plan.start, identity=f"{plan.start.identity}, again {attempt}"))
    if attempt > 1 and not chosen.train_folder.exists():
        log.note("The workspace has this training, but not every snapshot and line asked for, so it is done again.")
    for number, side in sides.items():
        log.note(f"The results of test net #{number} are only in this log, not in MLflow or the report.")
        if side.untrained:
            log.warn(never_trained(side.untrained))
    return chosen, solving


def _benches(project: Project, plan: Plan, log: Log) -> dict[int, Bench]:
    hashes, folder = FileHashes(plan.workspace, writable=True), plan.workspace.root / _MADE_ARRAYS
    benches = {number: Bench(feed, folder, hashes, log) for number, feed in project.side_tests.items()}
    hashes.save()
    return benches


def _tell_start(plan: Plan, flags: Train, log: Log) -> None:
    if flags.snapshot:
        log.line("caffe.cpp:242", f"Resuming from {flags.snapshot}")
        log.differs("a resumed training goes on from its place in the data, not from the first sample.")
    for path in flag_paths("--weights", flags.weights):
        log.line("caffe.cpp:155", f"Finetuning from {path}")
    if plan.start.pretrained:
        tell_unfilled(plan.start.pretrained, log)
