"""The folder that `predict` fills with a PNG for each input: heat maps, or masks."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from orchestrator.data.columns import digest_of
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.images import is_image_name
from orchestrator.workspace.files import replacing

_LONGEST_STEM = 200
"""In bytes."""
_OF = "Source hash"
"""Of the input's whole path, which a picture that is passed on should not show."""


class PictureFolder:
    """It may hold earlier ones, but no other picture: those could be someone's samples."""

    def __init__(self, folder: Path, inputs: Iterable[Path], option: str, noun: str) -> None:
        self.folder, self.taken, self._mark = folder, set[str](), f"orchestrator predict {option}"
        for given in inputs:
            is_beside = is_image_name(given.name) and given.resolve().parent == folder.resolve()
            if is_beside or folder.resolve().is_relative_to(given.resolve()):
                message = f"{noun} here would lie among the inputs, as {given} is one"
                raise InputError(Problem(message, f"give {option} a folder apart from them", Place(folder)))
        if folder.exists() and not folder.is_dir():
            raise InputError(Problem(f"this is a file, and {noun} go into a folder", "name a folder", Place(folder)))
        self._earlier: dict[str, str | None] = {}
        for path in (path for path in folder.glob("*") if is_image_name(path.name)):
            if (notes := _notes_in(path)).get("Software") != self._mark:
                message = f"this folder holds pictures that are not {noun}, such as {path.name}"
                raise InputError(Problem(message, f"give {option} a new or empty folder", Place(folder)))
            self._earlier[path.stem.casefold()] = notes.get(_OF)

    def save(self, name: str, image: Image.Image, **texts: str) -> Path:
        """Under the stem of the input `name`, unless another input has that, of this command or an earlier one."""
        notes, source = PngInfo(), digest_of(os.fsencode(os.path.normpath(Path.cwd() / name))).hex()
        for key, text in {"Software": self._mark, "Source": name, _OF: source, **texts}.items():
            notes.add_text(key, text.encode(errors="replace").decode())
        stems = (each for each in _stems(name, len(self.taken)) if each.casefold() not in self.taken)
        stem = next(each for each in stems if self._earlier.get(each.casefold()) in (source, None))
        self.taken.add(stem.casefold())
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(path := self.folder / f"{stem}.png") as partial:
            image.save(partial, "png", pnginfo=notes, compress_level=3)
        return path


def _notes_in(path: Path) -> dict:
    try:
        with PngImageFile(path) as image:
            return image.info
    except (OSError, SyntaxError, ValueError):
        return {}


def _stems(name: str, number: int) -> Iterator[str]:
    """The file's own; then with more and more of its folders before it; then with a number."""
    path = PurePath(name)
    parts = [*path.parent.parts, path.stem if is_image_name(path.name) else path.name]
    parts = [re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", part) for part in parts]
    for count in range(1, len(parts) + 1):
        yield _short("_".join(parts[-count:]))
    yield from (f"{_short(parts[-1])}_{each}" for each in itertools.count(number))


def _short(stem: str) -> str:
    return stem.encode(errors="replace")[-_LONGEST_STEM:].decode(errors="ignore").lstrip(".") or "_"
