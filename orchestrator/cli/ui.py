"""`orchestrator ui`"""

from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption


def command(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5000, or any free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, when given at a desktop's terminal.")] = True,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Open MLflow on the workspace's runs, for this machine only. Ctrl-C stops it."""
    import os
    import sys
    import webbrowser

    from orchestrator.errors import Interrupted, hide_passwords
    from orchestrator.tracking import ui
    from orchestrator.tracking.console import Console
    from orchestrator.tracking.publish import catch_up
    from orchestrator.tracking.store import Store
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.lookup import existing_workspace

    def show(page: str) -> None:
        print(page, flush=True)
        # Without a desktop, Python would start a text browser in this terminal.
        has_desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if browser and has_desktop and sys.stdout.isatty():
            webbrowser.open(page)

    store, console = Store.resolve(Workspace.at(workspace), tracking_uri), Console()
    if store.is_local:
        existing_workspace(workspace)
    store.check()
    if store.is_server:
        catch_up(store, console)
        show(hide_passwords(store.address) + ui.first_page(store, store.uri))
        return
    port = ui.free_port(port)
    console.note(f"Starting MLflow on {store.shown}. Ctrl-C stops it.")
    try:
        ui.serve(store, port, console, show)
    except Interrupted as interruption:
        interruption.message = "MLflow has stopped."
        raise
