"""The `transform` section."""

from typing import Annotated

from pydantic import Field, field_validator

from orchestrator.errors import Problem, Problems
from orchestrator.options import Number, Options, Shape, Whole, mistake, shown

Pixels = Annotated[Whole, Field(ge=0)]

_GEOMETRY = ("crop_size", "mirror", "pad", "resized_crop", "vertical_flip", "rotate")
_FOR_IMAGES = (*_GEOMETRY, "colour_jitter", "cutout")
_MOST_VIEWS = 1000
_MOST_ALPHA = 100


class TransformOptions(Options):
    """What happens to each sample on its way into the network. All that is random happens in training only."""

    crop_size: Pixels | None = Field(
        default=None, description="Side of a square crop: random in training, central otherwise. 0 or null: no crop."
    )
    mirror: bool = Field(default=False, description="Flip half of the training images from left to right.")
    scale: Number = Field(default=1.0, description="Multiplies each value after the mean is subtracted, as in 1/255.")
    pad: Pixels = Field(
        default=0,
        description="Pixels of the mean's colour added on each side before training's random crop. "
        "Without `crop_size`, the crop has the image's size, so this shifts images by up to so many pixels.",
    )
    resized_crop: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None,
        description="Train on a random part of each image, resized to the crop's size. "
        "The value is the smallest share of the image's area that the part may have, such as 0.35.",
    )
    vertical_flip: bool = Field(default=False, description="Turn half of the training images upside down.")
    rotate: Annotated[Number, Field(ge=0, le=180)] = Field(
        default=0.0, description="Rotate training images by up to so many degrees either way."
    )
    colour_jitter: Annotated[Number, Field(ge=0, le=1)] = Field(
        default=0.0,
        description="Change the brightness, contrast and saturation of training images by up to this share each.",
    )
    cutout: Pixels = Field(
        default=0, description="Side of a square, at a random place in each training image, that is set to the mean."
    )
    mixup: Annotated[Number, Field(ge=0, le=_MOST_ALPHA)] = Field(
        default=0.0,
        description="Train on blends of two samples and of their losses. "
        "The value is the alpha of the Beta distribution that the shares are drawn from, such as 0.2.",
    )
    views: Annotated[Whole, Field(ge=0, le=_MOST_VIEWS)] | None = Field(
        default=None,
        description="Augmented views of each training sample for which the frozen layers are computed once and kept. "
        "Default: one, unless something is random. With 0, nothing is kept.",
    )

    @field_validator("scale")
    @classmethod
    def _keeps_the_data(cls, scale: float) -> float:
        if scale == 0:
            raise mistake("a scale of 0 would erase the data", "write 1 to leave the values as they are, or 1/255")
        return scale

    @property
    def moves_pixels(self) -> bool:
        """Whether a target that is a position in the image would no longer match it."""
        return any(getattr(self, name) for name in _GEOMETRY)

    def augments(self, shape: Shape) -> bool:
        """Whether one stored sample can reach the network in several forms. A crop that takes all of it cannot vary."""
        crops = self.output_shape(shape) != shape
        return crops or any(getattr(self, name) for name in _FOR_IMAGES if name != "crop_size")

    def output_shape(self, shape: Shape) -> Shape:
        """One sample's shape as the network gets it."""
        problems = Problems()

        def refuse(name: str, message: str, fix: str) -> None:
            problems.add(Problem(message, fix, key=("transform", name)))

        if len(shape) != 3:
            for name in _FOR_IMAGES:
                if getattr(self, name):
                    message = f"`{name}` works on images, but each sample is {shown(shape)} values"
                    refuse(name, message, "remove it, or give the data as channels×height×width")
            problems.raise_any()
            return shape

        channels, height, width = shape
        if self.crop_size and self.crop_size > min(height, width):
            message = f"a crop of {self.crop_size} is larger than the images, which are {height}×{width}"
            refuse("crop_size", message, f"use a crop of at most {min(height, width)}, or a larger `convert.resize`")
        elif self.crop_size:
            height = width = self.crop_size
        side = min(height, width)
        for name in ("pad", "cutout"):
            if getattr(self, name) >= side:
                message = f"`{name}: {getattr(self, name)}` could leave nothing of an input of {height}×{width}"
                refuse(name, message, f"use less than {side}, such as {side // (8 if name == 'pad' else 3)}")
        problems.raise_any()
        return channels, height, width
