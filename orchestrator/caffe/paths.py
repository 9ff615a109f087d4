"""Paths as Caffe's files mean them: from the current folder, else from the file that names them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.formats.prototxt import Block


def as_path(text: str) -> Path:
    return Path(text.replace("\\", "/"))


def flag_path(flag: str, text: str) -> Path:
    """A file that the command line names. A shell leaves the ~ of --flag=~/file alone."""
    path = Path.home() / text[2:] if text.startswith("~/") else Path(text)
    if not path.exists():
        raise InputError(Problem(f"{path} does not exist", _fix([path]), Place(flag)))
    return path


def flag_paths(flag: str, text: str) -> list[Path]:
    return [flag_path(flag, part.strip()) for part in text.split(",") if part.strip()]


@dataclass
class Finder:
    solver: Path | None = None
    lenient: bool = False
    """Whether a path that does not exist is only noted, and taken as written."""
    notes: list[str] = field(default_factory=list)
    homes: list[Path] = field(default_factory=list)
    """The folders above a file that its paths turned out to start from."""

    def folders(self, block: Block) -> list[Path]:
        """Last come the folders above the file: Caffe's projects are usually run from one of them."""
        files = [block.file, *([self.solver] if self.solver else [])]
        above = block.file.resolve().parents[1:-1]
        return list(dict.fromkeys([Path(), *(file.parent for file in files), *above]))

    def find(self, text: str, block: Block, *fields: str) -> Path:
        """`fields` lead to the place in `block` that has the text."""
        if not text:
            raise InputError(block.problem(f"`{fields[-1]}` is missing", f'add `{fields[-1]}: "PATH"`', *fields))
        path = as_path(text)
        for folder in self.folders(block):
            if (folder / path).exists():
                if folder in block.file.resolve().parents[1:]:
                    self.homes.append(folder)
                    self.notes.append(f"The project's paths are taken from {folder}.")
                return folder / path
        candidates = [path, block.file.parent / path]
        looked = " and ".join(dict.fromkeys(str(each.absolute()) for each in candidates))
        message = f"`{text}` does not exist; looked for {looked}"
        if not self.lenient:
            raise InputError(block.problem(message, _fix(candidates), *fields))
        self.notes.append(f"{block.place(*fields)}: {message}")
        return self.new_path(path, block)

    def new_path(self, path: Path, block: Block) -> Path:
        """For a file that does not exist yet: where its folder does."""
        candidates = (folder / path for folder in (Path(), block.file.parent, *self.homes))
        return next((each for each in candidates if each.parent.is_dir()), path)


def _fix(candidates: Sequence[Path]) -> str:
    for path in candidates:
        if path.parent.is_dir():
            suggestion = did_you_mean(path.name, (entry.name for entry in path.parent.iterdir()))
            if suggestion.startswith("did you mean"):
                return suggestion
    return "correct the path"
