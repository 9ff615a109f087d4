"""The folder that `predict` fills with a PNG for each input: heat maps, or masks."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.images import is_image_name
from orchestrator.workspace.files import replacing

_LONGEST_STEM = 200
"""In bytes."""


class PictureFolder:
    """It may hold earlier ones, which are replaced, but no other picture: those could be someone's samples."""

    def __init__(self, folder: Path, inputs: Iterable[Path], option: str, noun: str) -> None:
        self.folder, self.taken, self._mark = folder, set[str](), f"orchestrator predict {option}"
        for given in inputs:
            is_beside = is_image_name(given.name) and given.resolve().parent == folder.resolve()
            if is_beside or folder.resolve().is_relative_to(given.resolve()):
                message = f"{noun} here would lie among the inputs, as {given} is one"
                raise InputError(Problem(message, f"give {option} a folder apart from them", Place(folder)))
        if folder.exists() and not folder.is_dir():
            raise InputError(Problem(f"this is a file, and {noun} go into a folder", "name a folder", Place(folder)))
        pictures = (path for path in folder.glob("*") if is_image_name(path.name))
        if other := next(itertools.filterfalse(self._is_ours, pictures), None):
            message = f"this folder holds pictures that are not {noun}, such as {other.name}"
            raise InputError(Problem(message, f"give {option} a new or empty folder", Place(folder)))

    def save(self, name: str, image: Image.Image, **texts: str) -> Path:
        """Under the stem of the input `name`, unless an earlier input has that."""
        notes = PngInfo()
        for key, text in {"Software": self._mark, "Source": name, **texts}.items():
            notes.add_text(key, text.encode(errors="replace").decode())
        stem = next(each for each in _stems(name, len(self.taken)) if each.casefold() not in self.taken)
        self.taken.add(stem.casefold())
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(path := self.folder / f"{stem}.png") as partial:
            image.save(partial, "png", pnginfo=notes, compress_level=3)
        return path

    def _is_ours(self, path: Path) -> bool:
        try:
            with PngImageFile(path) as image:
                return image.info.get("Software") == self._mark
        except (OSError, SyntaxError, ValueError):
            return False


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
