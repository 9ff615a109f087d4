"""`orchestrator runs`"""

from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption


def command(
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
        output.table(f"{group.pipeline}, by {group.metric}", *listing.as_table(group.metric, group.entries[:top]))
        for entry in group.entries[:top]:
            if entry.status == "failed":
                output.note(f"{entry.run_id[:8]} failed: {entry.reason}")
