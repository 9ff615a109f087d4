"""`orchestrator clean`"""

from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption


def command(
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
