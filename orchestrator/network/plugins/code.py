"""A plugin's source: its file, and the user's own modules that it imports. Reading it runs nothing."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint
from pathlib import Path, PurePosixPath

from orchestrator.errors import InputError, Place, Problem, printable

_PACKAGE = "__init__.py"


@dataclass(frozen=True, eq=False)
class Plugin:
    """It holds the text itself, so the key, the code that runs and the copy that is kept cannot differ."""

    name: str
    """The file's, or the installed package's."""
    main: str
    """The one of `sources` whose layers count."""
    sources: Mapping[str, bytes]
    """By the path that Python would find them at, such as `lib/maths.py`."""
    paths: Mapping[str, Path]
    """Where each was read."""
    installed: bool = False

    def __fspath__(self) -> str:
        return str(self.paths[self.main])

    @cached_property
    def sha256(self) -> str:
        """Neither the file's name nor its line endings count."""
        digest = hashlib.sha256()
        for name, source in sorted(("" if name == self.main else name, text) for name, text in self.sources.items()):
            digest.update(hashlib.sha256(name.encode() + b"\0" + source.replace(b"\r\n", b"\n")).digest())
        return digest.hexdigest()

    @cached_property
    def own_names(self) -> set[str]:
        """The first words of the imports that mean its own modules."""
        return {PurePosixPath(name).parts[0].removesuffix(".py") for name in self.sources}

    @property
    def libraries(self) -> set[str]:
        """The first words of its other imports."""
        imported = {module.partition(".")[0] for name, text in self.sources.items() for module in _imports(name, text)}
        return imported - self.own_names - sys.stdlib_module_names


def module_name(source: str) -> str:
    return source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def read_file(path: Path) -> Plugin:
    if path.suffix.lower() != ".py" or not path.is_file():
        found = "is not a Python file" if path.exists() else "does not exist"
        fix = "name a FILE.py; an installed package with an entry point need not be named"
        raise InputError(Problem(f"this plugin {found}", fix, Place(path)))
    main = re.sub(r"[.\\]|^__(?=init__$)", "_", printable(path.stem)) + ".py"  # It must pass for a plain module.
    return _gathered(printable(path.name), main, {main: path}, path.resolve().parent)


def read_installed(entry: EntryPoint) -> Plugin:
    name, top = entry.dist.name if entry.dist else entry.name, entry.module.partition(".")[0]
    home = _home(top)
    paths = dict(_files_of(entry.module, home)) if home else {}
    main = next((source for source in paths if module_name(source) == entry.module), None)
    if home is None or main is None:
        message = f"the package `{name}` has the entry point `{entry.value}`, but no such Python file"
        raise InputError(Problem(message, "correct the entry point, and install the package again"))
    return _gathered(name, main, paths, None, {top: home})


def _gathered(
    name: str, main: str, paths: dict[str, Path], beside: Path | None, homes: dict[str, Path | None] | None = None
) -> Plugin:
    """With every module of the user's own that these import, in a function or not."""
    sources: dict[str, bytes] = {}
    homes = homes or {}
    while unread := [source for source in paths if source not in sources]:
        for source in unread:
            try:
                sources[source] = paths[source].read_bytes()
            except OSError as error:
                message = f"this file of a plugin cannot be read: {error.strerror}"
                raise InputError(Problem(message, place=Place(paths[source]))) from None
            for module in _imports(source, sources[source]):
                top = module.partition(".")[0]
                if top not in homes or homes[top] is None:
                    homes[top] = _own_home(module, beside)
                if home := homes[top]:
                    paths = dict(_files_of(module, home)) | paths
    return Plugin(name, main, sources, paths, installed=beside is None)


def _imports(name: str, source: bytes) -> Iterator[str]:
    """Every name that may be a module, in full."""
    with suppress(SyntaxError, ValueError):  # Running it reports these, with their lines.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = [*(name.split("/")[: -node.level] if node.level else ()), *filter(None, [node.module])]
                yield from (".".join([*start, each.name]) for each in node.names)


def _own_home(module: str, beside: Path | None) -> Path | None:
    """The file or folder of the module's first word, unless that is a library."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top == __name__.partition(".")[0]:
        return None
    for home in (beside / top, beside / f"{top}.py") if beside else ():
        if any(_files_of(module, home)):
            return home
    found = _home(top)
    is_library = found is None or any(any(found.parent.glob(f"*.{record}-info")) for record in ("dist", "egg"))
    return None if is_library else found


def _home(top: str) -> Path | None:
    """Where Python would import it from."""
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    found = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(found) if found else None


def _files_of(module: str, home: Path) -> Iterator[tuple[str, Path]]:
    """Those that importing it runs: each package's on the way, and its own."""
    top, *inner = module.split(".")
    if home.suffix == ".py" and home.is_file():
        yield f"{top}.py", home
        return
    for depth in range(len(inner) + 1):
        name, path = "/".join([top, *inner[:depth]]), home.joinpath(*inner[:depth])
        if (path / _PACKAGE).is_file():
            yield f"{name}/{_PACKAGE}", path / _PACKAGE
        elif depth and path.with_suffix(".py").is_file():
            yield f"{name}.py", path.with_suffix(".py")
