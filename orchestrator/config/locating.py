"""Finding a pipeline, or an option of a group in conf/, by its name."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.resources import bundled

SECTIONS = ("data", "convert", "mean", "transform", "network", "solver", "tracking")
"""A group of one of these names holds that section's keys, and any other group whole sections."""
EXPERIMENT = "experiment"
_PRESETS = Path(__file__).parents[1] / "network" / "presets"
"""Not imported, since `run --help` lists them and loads no library."""
_OWN_CONF = Path("conf")
_HYDRAS_OWN = ("hydra", "launcher")
_SUFFIXES = (".yaml", ".yml")


def pipeline_folders() -> list[Path]:
    return [Path("pipelines"), bundled("pipelines")]


def named_pipelines() -> dict[str, Path]:
    return _by_name(pipeline_folders())


def conf_folders(config_dir: Path | None = None, beside: Path | None = None) -> list[Path]:
    """Where groups are, strongest first. `beside` is the folder of a file that chooses from them.

    The current folder's conf/ is read unasked, so it cannot change what a bundled name means.
    """
    return [folder for folder in (config_dir, bundled("conf"), beside, _OWN_CONF) if folder]


def is_group(name: str, config_dir: Path | None = None) -> bool:
    top = name.partition("/")[0]
    if "." in name or not top or top in _HYDRAS_OWN:
        return False
    return name in {*SECTIONS, EXPERIMENT} or any(_is_folder(folder / name) for folder in conf_folders(config_dir))


def own_groups() -> list[str]:
    return sorted(folder.name for folder in _OWN_CONF.glob("[!.]*/") if is_group(folder.name))


def group_options(group: str, config_dir: Path | None = None) -> dict[str, Path]:
    return _by_name(folder / group for folder in conf_folders(config_dir))


def files_named(name: str, folders: Iterable[Path]) -> list[Path]:
    """The files that `name` means in each of the folders, with or without its suffix."""
    typed = name.replace("\\", "/")
    names = [typed] if typed.endswith(_SUFFIXES) else [typed + suffix for suffix in _SUFFIXES]
    paths = (folder / os.path.expanduser(each) for folder in folders for each in names)  # noqa: PTH111 - never raises.
    return list(dict.fromkeys(path for path in paths if os.path.isfile(path) or is_preset_option(path)))  # noqa: PTH113


def _presets_in(folder: Path) -> dict[str, Path]:
    """The bundled options of the group `network` need no files: each preset is one."""
    names = [path.stem for path in _PRESETS.glob("[!_.]*")] if folder == bundled("conf") / "network" else []
    return {name: folder / f"{name}.yaml" for name in names}


def is_preset_option(path: Path) -> bool:
    return path in _presets_in(path.parent).values()


def names_near(name: str, folders: Iterable[Path]) -> list[str]:
    """The names that could have been typed in place of one that `files_named` does not find."""
    typed = Path(name.replace("\\", "/"))
    within = (folder / typed.parent for folder in folders)
    found = _by_name(folder for folder in within if _is_folder(folder) or _presets_in(folder))
    return [str(typed.parent / (path.name if typed.suffix in _SUFFIXES else stem)) for stem, path in found.items()]


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises for a name that is too long.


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
        found = _presets_in(folder) | found
        for suffix in _SUFFIXES:
            for path in folder.glob(f"[!.]*{suffix}"):
                found.setdefault(path.stem, path)
    return dict(sorted(found.items()))
