"""The commands that review a workspace: `runs`, `ui` and `clean`."""

from typing import Annotated

import typer

from orchestrator.cli.flags import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption


def runs(
    pipeline: Annotated[str | None, typer.Argument(metavar="[PIPELINE]", help="Only this pipeline's runs.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Rank by this, such as val/loss. Default: solver.monitor.")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the best N of each pipeline.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A list with every metric and parameter.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """List each pipeline's runs, best first, with the settings in which they differ."""
    import dataclasses
    import json
    import sys

    from orchestrator.tracking import listing
    from orchestrator.tracking.console import Console
    from orchestrator.tracking.publish import catch_up
    from orchestrator.tracking.store import Store
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.lookup import damaged_records, existing_workspace

    store, console = Store.resolve(Workspace.at(workspace), tracking_uri), Console()
    if store.is_local:
        existing_workspace(workspace)
    store.check()
    for problem in damaged_records(store.workspace):
        console.warn(str(problem))
    catch_up(store, console)
    groups = listing.rank(listing.entries(store), pipeline, by)
    if as_json:
        print(json.dumps([dataclasses.asdict(entry) for group in groups for entry in group.entries[:top]], indent=1))
        return
    if not groups:
        console.note(f"There are no runs in {store.workspace.root if store.is_local else store.shown}.")
    output = Console(sys.stdout)
    for group in groups:
        if group is not groups[0]:
            output.note("")
        table = listing.as_table(group.metric, group.entries[:top], group.columns)
        output.table(f"{group.pipeline}, by {group.metric}", *table)
        for remark in group.remarks:
            console.note(remark)
        for entry in group.entries[:top]:
            if entry.status == "failed":
                output.note(f"{entry.run_id[:8]} failed: {entry.reason}")


def ui(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5000, or any free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, when given at a desktop's terminal.")] = True,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Open MLflow on the workspace's runs, for this machine only. Ctrl-C stops it."""
    import os
    import sys
    import webbrowser

    from orchestrator.errors import Interrupted
    from orchestrator.passwords import hide_passwords
    from orchestrator.tracking import ui as pages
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
        show(hide_passwords(store.address) + pages.first_page(store, store.uri))
        return
    port = pages.free_port(port)
    console.note(f"Starting MLflow on {store.shown}. Ctrl-C stops it.")
    try:
        pages.serve(store, port, console, show)
    except Interrupted as interruption:
        interruption.message = "MLflow has stopped."
        raise


def clean(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove it. Without this, nothing is removed.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Show what the workspace can spare, and with --yes remove it.

    That is the runs that you have deleted in MLflow, and the stage folders that no other run uses.
    """
    import sys

    from rich.filesize import decimal

    from orchestrator.pipeline.cleaning import remove, sizes, spare_now
    from orchestrator.tracking.console import Console
    from orchestrator.tracking.store import Store
    from orchestrator.workspace.lookup import existing_workspace

    place, output = existing_workspace(workspace), Console(sys.stdout)
    store = Store.resolve(place, tracking_uri)
    store.check()
    with spare_now(store, Console()) as spare:
        freed = sizes(spare)
        if yes:
            remove(place, spare)
    if not spare:
        output.note("Nothing to remove. To free a run's disk, delete it in MLflow and give this command again.")
        return
    rows = [
        [each.folder.relative_to(place.root).as_posix(), decimal(size), each.reason]
        for each, size in zip(spare, freed, strict=True)
    ]
    output.table("", ["folder", "size", "why"], rows)
    total = decimal(sum(freed))
    output.note(f"Freed {total}." if yes else f"This would free {total}. Add --yes to remove it.")
