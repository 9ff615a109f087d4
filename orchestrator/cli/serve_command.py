"""The command `serve`."""

import os
from typing import Annotated

import typer

from orchestrator.cli.flags import (
    DEFAULT_WORKSPACE,
    DeployFlags,
    LabelsOption,
    MeanOption,
    ModelArgument,
    PluginsOption,
    ScaleOption,
    SnapshotOption,
    TrackingUriOption,
    WeightsOption,
    WorkspaceOption,
    open_model,
)


def serve(
    model: ModelArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 5001,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines ask, with no password.")
    ] = "127.0.0.1",
    snapshot: SnapshotOption = None,
    weights: WeightsOption = None,
    mean: MeanOption = None,
    scale: ScaleOption = None,
    labels: LabelsOption = None,
    plugins: PluginsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Answer requests for predictions over HTTP, with MLflow's server. Ctrl-C stops it."""
    from orchestrator.errors import Interrupted
    from orchestrator.system import command_line
    from orchestrator.tracking.client import QUIET
    from orchestrator.tracking.console import Console

    os.environ.update(QUIET)
    console = Console()
    deploy = DeployFlags(weights, mean, scale, labels)
    found = open_model(model, workspace, tracking_uri, snapshot, plugins, deploy, console)
    with console.working("Starting the server"):
        from orchestrator.model import server

        listener = server.listen(host, port)
        app = server.build_app(found)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    print(address, flush=True)
    console.note(f"Ctrl-C stops it. To ask it:\n  {command_line(*server.sample_request(found, address))}")
    try:
        server.serve(app, listener)
    except Interrupted as interruption:
        interruption.message = "The server has stopped."
        raise
