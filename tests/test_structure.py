"""The rules of docs/architecture.md that the import contract cannot hold."""

import ast
import re
from collections import Counter

from orchestrator.tasks.task import TASKS
from tests.conftest import ROOT

PACKAGE = ROOT / "orchestrator"
NODES = {path.relative_to(PACKAGE): list(ast.walk(ast.parse(path.read_bytes()))) for path in PACKAGE.rglob("*.py")}


def test_no_two_classes_share_a_name():
    names = Counter(node.name for nodes in NODES.values() for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_outside_tasks_asks_which_task_it_is():
    def names_a_task(node):
        is_name = isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in TASKS
        return is_name or getattr(node, "id", None) in {task.__name__ for task in TASKS.values()}

    def is_question(node):
        is_call = isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass")
        return is_call or isinstance(node, ast.Compare | ast.MatchValue)

    asking = [
        f"{path}:{node.lineno}"
        for path, nodes in NODES.items()
        for node in filter(is_question, nodes)
        if path.parts[0] != "tasks" and any(map(names_a_task, ast.walk(node)))
    ]
    assert asking == []


def test_the_folders_of_tests_are_those_of_the_package():
    tested = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    packages = {path.parts[0] for path in NODES if len(path.parts) > 1}
    assert tested - {"released"} == packages - {"model"}  # The served model is tested beside every other prediction.


def paths_in(text):
    return set(re.findall(r"`([\w./]+(?:/|\.py))`", text))


def test_the_architecture_names_every_package_and_only_what_exists():
    named = paths_in((ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    assert {path for path in named if not ((PACKAGE / path).exists() or (ROOT / path).exists())} == set()
    assert {f"{path.parts[0]}/" for path in NODES if len(path.parts) > 1} <= named


def test_the_files_that_a_packages_docstring_names_exist():
    missing = [
        f"{path}: {named}"
        for path, (module, *_) in NODES.items()
        for named in paths_in(ast.get_docstring(module) or "")
        if path.name == "__init__.py" and not any((PACKAGE / folder / named).exists() for folder in path.parents)
    ]
    assert missing == []
