"""Finding a pipeline, or an option of a group in conf/, by its name."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.resources import bundled

GROUPS = ("network", "solver")
_SUFFIXES = (".yaml", ".yml")


def named_pipelines() -> dict[str, Path]:
    return _by_name([Path("pipelines"), bundled("pipelines")])


def group_options(group: str, config_dir: Path | None = None) -> dict[str, Path]:
    return _by_name([folder / group for folder in (config_dir, bundled("conf")) if folder])


def find_pipeline(name: str) -> Path:
    named = named_pipelines()
    typed = Path(name.replace("\\", "/"))
    typed = typed.expanduser() if typed.parts[:1] == ("~",) else typed
    if name in named:
        return named[name]
    for path in (typed, *(Path(f"{typed}{suffix}") for suffix in _SUFFIXES), "pipelines" / typed):
        if path.is_file():
            return path

    place = Place(f"pipeline={name}")
    if typed.is_dir():
        fix = f"give a pipeline file; `orchestrator init {name} --out FILE` writes one for a folder of data"
        raise InputError(Problem("this is a folder", fix, place))
    beside = [str(path.with_suffix(typed.suffix and path.suffix)) for path in _by_name([typed.parent]).values()]
    if len(typed.parts) > 1:
        fix = did_you_mean(str(typed), beside) if beside else "correct the path; it is relative to the current folder"
        raise InputError(Problem(f"no such pipeline file; looked for {typed.absolute()}", fix, place))
    message = f"no such pipeline in {Path.cwd()}, in its pipelines/ or among the bundled ones"
    raise InputError(Problem(message, did_you_mean(name, [*named, *beside]), place))


def _by_name(folders: Iterable[Path]) -> dict[str, Path]:
    """The first folder wins."""
    found: dict[str, Path] = {}
    for folder in folders:
        for suffix in _SUFFIXES:
            for path in folder.glob(f"[!.]*{suffix}"):
                found.setdefault(path.stem, path)
    return dict(sorted(found.items()))
