"""MLflow's server as `orchestrator ui` runs it, through the entry point `mlflow.app`."""

from pathlib import Path
from typing import Any

# MLflow keeps these in the browser alone. Without them, a click on a run leads into its pages for language models, and
# a chat covers a third of the window.
_FIRST_VISIT = """<script>
if (location.hash.includes("workflowType=machine_learning") || !localStorage["mlflow.workflowType_v1"])
  localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def create_app() -> Any:
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    index = Path(pages.static_folder, "index.html").read_text(encoding="utf-8")
    pages.view_functions["serve"] = lambda: index.replace("</head>", f"{_FIRST_VISIT}</head>")
    return app
