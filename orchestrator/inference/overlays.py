"""Heat maps drawn over their images, and the folder that `predict --explain` fills with them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from orchestrator.formats.decoders import opencv
from orchestrator.formats.placement import Fit
from orchestrator.inference.picture_folder import PictureFolder

_SIDES = (224, 2048)
"""The least and the most for the longer side of a file."""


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


class HeatMapFolder(PictureFolder):
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        super().__init__(folder, inputs, "--explain", "heat maps")
        self.blank = 0

    def add(self, name: str, answer: str, pixels: np.ndarray, heat: np.ndarray, fit: Fit) -> None:
        """`pixels` are the input's, at its own size, with channels last."""
        image = Image.fromarray(visible(pixels))
        if (zoom := np.clip(max(image.size), *_SIDES) / max(image.size)) != 1:
            image = image.resize((max(1, round(image.width * zoom)), max(1, round(image.height * zoom))))
        self.blank += not heat.any()
        self.save(name, overlaid(image, heat, fit), Title=answer)
