"""An exception from a plugin's code as a problem at the plugin's own line."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from orchestrator.errors import Place, Problem, RunError
from orchestrator.network.plugins.code import Plugin
from orchestrator.tf import tf

_LONGEST_REASON = 300
_SCOPE = re.compile(r"\bplugin_layer_(\d+)")
_traced: list[tuple[str, Plugin, Place]] = []
"""By the number in the names of its operations: a layer's type, its plugin, and its `forward`."""


def raised_at(error: BaseException, plugin: Plugin, otherwise: Place) -> Place:
    """The innermost line of the plugin's own."""
    files = {str(path): path for path in plugin.paths.values()}
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines.append((error.filename, error.lineno))
    return next((Place(files[file], line) for file, line in reversed(lines) if file in files), otherwise)


def defined_at(thing: Any, plugin: Plugin) -> Place:
    """Of a class or a method. `inspect` would read the file, which may have changed or gone."""
    with suppress(AttributeError):
        code = inspect.unwrap(thing).__code__
        return Place(code.co_filename, code.co_firstlineno)
    file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    name = next((name for name, path in plugin.paths.items() if str(path) == file), plugin.main)
    found = re.search(rb"^[ \t]*class +%b\b" % re.escape(thing.__name__.encode()), plugin.sources[name], re.MULTILINE)
    return Place(plugin.paths[name], found and plugin.sources[name].count(b"\n", 0, found.start()) + 1)


def reason(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {_shortened(text.strip().partition(chr(10) * 2)[0])}".removesuffix(": ")


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]} ..."


def scope_of(kind: str, plugin: Plugin, forward: Place) -> Any:
    """Names a layer's operations, so that `explaining_plugins` can tell whose they are."""
    if (entry := (kind, plugin, forward)) not in _traced:
        _traced.append(entry)
    return tf.name_scope(f"plugin_layer_{_traced.index(entry)}")


@contextmanager
def explaining_plugins() -> Iterator[None]:
    """For an operation that fails after `forward` has returned: as it runs, is compiled, or is asked for a gradient."""
    try:
        yield
    except Exception as error:
        # Only the text tells which operation it was, and the line that made it.
        found = _SCOPE.search(text := str(error)) if _traced else None
        if not found or isinstance(error, tf.errors.ResourceExhaustedError):
            raise
        kind, plugin, place = _traced[int(found[1])]
        files = {str(path): path for path in plugin.paths.values()}
        lines = [Place(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', text) if file in files]
        said = [line for line in text.splitlines() if line.strip() and not _is_frame(line)]
        fix = "`forward` must work for a batch of any size, with operations that have a gradient"
        fix += "; solver.xla=false avoids XLA" * ("XLA" in text)
        message = f"an operation of `{kind}` failed: {_shortened(' '.join(said))}"
        raise RunError(Problem(message, fix, lines[-1] if lines else place)) from error


def _is_frame(line: str) -> bool:
    return line.lstrip().startswith(("File ", "Detected at node", "Graph execution error", "[[", "<stack traces"))
