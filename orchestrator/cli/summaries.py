"""One run, and the file that `summary=` asks for."""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from orchestrator.config.document import Document
from orchestrator.errors import InputError, Place, Problem
from orchestrator.inference.devices import Cluster
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.pipeline.summary import RunFailed, Summary
from orchestrator.workspace.files import explaining_full_disk
from orchestrator.workspace.observer import Observer


def run_and_summarise(document: Document, options: RunOptions, observer: Observer) -> Summary:
    check_summary_path(options.summary)
    try:
        summary = run_pipeline(document, options, observer)
    except RunFailed as failure:
        write_summary(options.summary, failure.summary)
        raise
    write_summary(options.summary, summary)
    return summary


def check_summary_path(path: Path | None) -> None:
    """Before the work, not after it."""
    if path and (path.is_dir() or any(parent.is_file() for parent in path.parents)):
        fix = "name a file in a folder, such as summary=out/summary.json"
        raise InputError(Problem("no file can be written here", fix, Place(f"summary={path}")))


def write_summary(path: Path | None, summary: Summary | list[Summary]) -> None:
    if path is None or not Cluster.from_environment().is_chief:
        return
    with explaining_full_disk(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Through Python's json, since Pydantic's refuses a path that is not UTF-8. It is written with JSON's escapes.
        plain = json.loads(json.dumps(to_jsonable_python(summary)), parse_constant=lambda not_finite: None)
        path.write_text(json.dumps(plain, indent=1, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")
