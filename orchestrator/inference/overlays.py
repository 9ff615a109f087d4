"""Heat maps drawn over their images, and the folder that `predict --explain` fills with them."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.decoders import opencv
from orchestrator.formats.images import Fit, is_image_name
from orchestrator.workspace.files import replacing

_MARK = "Software", "orchestrator predict --explain"
_SIDES = (224, 2048)
"""The least and the most for the longer side of a file."""
_LONGEST_STEM = 50
"""In characters, of up to four bytes each."""


def visible(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes from channels last. Other types are stretched to their range, and other counts show the first."""
    rgb = pixels[..., ::-1] if pixels.shape[-1] == 3 else pixels[..., [0, 0, 0]]
    if rgb.dtype == np.uint8:
        return rgb
    values = np.nan_to_num(rgb.astype(np.float32), posinf=0, neginf=0)
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)


def overlaid(image: Image.Image, heat: np.ndarray, fit: Fit = "squash") -> Image.Image:
    """Cold places stay as they are. `fit` is how the image was brought to the size that `heat` has."""
    cv2 = opencv()
    across, down = np.divide(heat.shape[::-1], image.size)
    if fit != "squash":
        across = down = max(across, down) if fit == "crop" else min(across, down)
    left, top = (np.array(heat.shape[::-1]) - 1 - (np.array(image.size) - 1) * (across, down)) / 2
    places, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    border = cv2.BORDER_CONSTANT if fit == "crop" else cv2.BORDER_REPLICATE
    heat = cv2.warpAffine(heat, places, image.size, flags=flags, borderMode=border).clip(0, 1)
    colours = cv2.applyColorMap((60 + 165 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    cover = (175 * np.interp(heat, [0.15, 0.45, 1], [0, 0.7, 1])).astype(np.uint8)
    return Image.composite(Image.fromarray(colours), image, Image.fromarray(cover))


class HeatMapFolder:
    """It may hold earlier maps, which are replaced, but no other picture: those could be someone's samples."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        for given in inputs:
            is_beside = is_image_name(given.name) and given.resolve().parent == folder.resolve()
            if is_beside or folder.resolve().is_relative_to(given.resolve()):
                message = f"heat maps here would lie among the inputs, as {given} is one"
                raise InputError(Problem(message, "give --explain a folder apart from them", Place(folder)))
        if folder.exists() and not folder.is_dir():
            raise InputError(Problem("this is a file, and heat maps go into a folder", "name a folder", Place(folder)))
        if other := next((path for path in folder.glob("*") if is_image_name(path.name) and not _is_ours(path)), None):
            message = f"this folder holds pictures that are not heat maps, such as {other.name}"
            raise InputError(Problem(message, "give --explain a new or empty folder", Place(folder)))
        self.folder, self.taken, self.blank = folder, set[str](), 0

    def add(self, name: str, answer: str, pixels: np.ndarray, heat: np.ndarray, fit: Fit) -> None:
        """`pixels` are the input's, at its own size, with channels last."""
        image = Image.fromarray(visible(pixels))
        if (zoom := np.clip(max(image.size), *_SIDES) / max(image.size)) != 1:
            image = image.resize((max(1, round(image.width * zoom)), max(1, round(image.height * zoom))))
        notes = PngInfo()
        for key, text in (_MARK, ("Source", name), ("Title", answer)):
            notes.add_text(key, text.encode(errors="replace").decode())
        stem = next(each for each in _stems(name, len(self.taken)) if each.casefold() not in self.taken)
        self.taken.add(stem.casefold())
        self.blank += not heat.any()
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{stem}.png") as partial:
            overlaid(image, heat, fit).save(partial, "png", pnginfo=notes, compress_level=3)


def _stems(name: str, number: int) -> Iterator[str]:
    """The file's own; then with more and more of its folders before it; then with a number."""
    path = PurePath(name)
    parts = [*path.parent.parts, path.stem if is_image_name(path.name) else path.name]
    parts = [re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", part) for part in parts]
    for count in range(1, len(parts) + 1):
        yield "_".join(parts[-count:])[-_LONGEST_STEM:].lstrip(".") or "_"
    yield from (f"{parts[-1][-_LONGEST_STEM:]}_{each}" for each in itertools.count(number))


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path, formats=["png"]) as image:
            return image.info.get(_MARK[0]) == _MARK[1]
    except (OSError, UnidentifiedImageError, Image.DecompressionBombError):
        return False
