"""Plugins for tests: the manual's own, and one-off layers."""

import re
import textwrap

from tests.conftest import ROOT

_PAGES = "".join(page.read_text("utf-8") for page in (ROOT / "docs").rglob("plugins.md"))
MANUAL = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", _PAGES, re.S))
FOCAL = ROOT / "examples" / "focal_loss.py"
HEADER = "import tensorflow as tf; from orchestrator import Layer, Loss, ShapeError, Slot, Tally\n"
"""One line, so that a plugin's own begin at 2."""


def write_plugin(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def from_manual(folder, name):
    (folder / name).write_text(MANUAL[name], encoding="utf-8")
    return folder / name


def one_liner(expression, name="Mine", base="Layer"):
    """A class whose `forward` returns this, of `x` and `call`, on line 5."""
    body = f"    def forward(self, call):\n        x = call.inputs[0]\n        return {expression}\n"
    return f"class {name}({base}):\n{body}"


def install(site, package, entry):
    """As pip leaves a package whose files are in `site`."""
    record = site / f"{package}-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[orchestrator.plugins]\nlayers = {entry}\n")
