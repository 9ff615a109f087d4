"""What a run records of its origin, so that it can be told apart from others and made again."""

import platform
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from orchestrator.errors import hide_passwords
from orchestrator.pipeline.plan import Plan
from orchestrator.process import is_guest
from orchestrator.workspace.records import API_COMMAND

_LIBRARIES = ("orchestrator", "tensorflow", "numpy", "opencv-python-headless", "mlflow")


def provenance(plan: Plan) -> dict[str, str]:
    tags = {"command": hide_passwords(_command()), "version.python": platform.python_version()}
    tags |= {f"version.{name}": version(name) for name in _LIBRARIES}
    tags |= {f"data.fingerprint.{split}": value for split, value in plan.scan.fingerprints.items()}
    tags |= {f"data.samples.{split}": str(count) for split, count in plan.counts.items()}
    beside = plan.document.path and _git_commit(plan.document.path.parent)
    if commit := beside or _git_commit(Path.cwd()):
        tags["mlflow.source.git.commit"] = commit
    return tags


def _command() -> str:
    """As it was typed: the `run` command rewrites sys.argv for Hydra. A calling program's arguments are its own."""
    if is_guest():
        return API_COMMAND
    program, *arguments = sys.orig_argv[1:] or sys.orig_argv
    return shlex.join([Path(program).name, *arguments]).encode(errors="backslashreplace").decode()


def _git_commit(folder: Path) -> str | None:
    if not shutil.which("git"):
        return None
    found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=False)
    return found.stdout.strip() if found.returncode == 0 else None
