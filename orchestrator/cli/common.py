"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceOption = Annotated[Path, typer.Option("--workspace", help="Where the runs are stored.")]
TrackingUriOption = Annotated[
    str | None,
    typer.Option("--tracking-uri", help="An MLflow server. Default: MLFLOW_TRACKING_URI, else the workspace's store."),
]
SnapshotOption = Annotated[
    str | None,
    typer.Option("--snapshot", metavar="best|ITER", help="Use a snapshot of the run instead of its final weights."),
]
DEFAULT_WORKSPACE = Path("workspace")
