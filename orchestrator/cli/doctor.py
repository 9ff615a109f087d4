"""`orchestrator doctor`."""

import itertools
from collections.abc import Iterable

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption
from orchestrator.doctor.check import Check


def command(workspace: WorkspaceOption = DEFAULT_WORKSPACE, tracking_uri: TrackingUriOption = None) -> None:
    """Check the libraries, GPU, disk and MLflow store, and say how to mend each.

    The exit status is 1 if something would stop a run.
    """
    from orchestrator.doctor.packages import check_packages

    _show(check_packages())  # First, since the other checks import some of them.

    from orchestrator.doctor.gpu import check_tensorflow
    from orchestrator.doctor.storage import check_storage
    from orchestrator.workspace.layout import Workspace

    _show(itertools.chain(check_storage(Workspace.at(workspace), tracking_uri), check_tensorflow()))


def _show(checks: Iterable[Check]) -> None:
    failed = False
    for check in checks:
        print(check, flush=True)
        failed |= check.state == "FAIL"
    if failed:
        raise typer.Exit(1)
