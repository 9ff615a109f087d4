"""Labels and further inputs that are pictures of the image's scene, and so must move as it does."""

import math
from collections.abc import Mapping
from typing import TypeVar

from orchestrator.errors import Problem, Problems
from orchestrator.options import Shape
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.augmentation import move_pixels
from orchestrator.transforms.options import TransformOptions

Batch = TypeVar("Batch")
_MOST_COORDINATES = 4
"""A table of points or boxes has no more columns than this."""
_NEED_ONE_SIZE = ("crop_size", "pad", "resized_crop", "rotate")


def is_like(shape: Shape, image: Shape) -> bool:
    """Whether it has a value for each of the image's pixels."""
    return len(image) == 3 and min(image[1:]) > 1 and len(shape) in (2, 3) and shape[-2:] == image[1:]


def like_the_image(fields: Mapping[str, Shape]) -> dict[str, Shape]:
    return {name: shape for name, shape in fields.items() if name != "data" and is_like(shape, fields["data"])}


def is_picture(shape: Shape, image: Shape) -> bool:
    """Or whether it could be that picture at another scale, or its middle."""
    if is_like(shape, image) or len(image) != 3 or len(shape) not in (2, 3):
        return is_like(shape, image)
    (rows, columns), (height, width) = shape[-2:], image[1:]
    fits = abs(rows * width - columns * height) < max(height, width) or height - rows == width - columns
    return fits and min(rows, columns, height, width) > (_MOST_COORDINATES if len(shape) == 2 else 1)


def _is_laid_out_otherwise(shape: Shape, image: Shape) -> bool:
    """Whether it has a value for each pixel, but flat, or with its channels last."""
    if len(image) != 3 or min(image[1:]) <= _MOST_COORDINATES:
        return False
    is_flat = math.prod(shape) == max(shape, default=0) in (math.prod(image), math.prod(image[1:]))
    return is_flat or (len(shape) == 3 and shape[:2] == image[1:])


def pictures_among(fields: Mapping[str, Shape], source: Shape, options: TransformOptions) -> dict[str, Shape]:
    """Those that this transform has to move. `source` is the image's shape before conversion."""
    image, problems = fields["data"], Problems()
    found = like_the_image(fields)
    label = fields.get("label", ())
    if "label" not in found and (is_picture(label, image) or is_like(label, source)):
        found["label"] = label
        for name in (name for name in _NEED_ONE_SIZE if getattr(options, name)):
            sizes = f"the label is a picture of {label[-2]}×{label[-1]}, and the image has {image[1]}×{image[2]} pixels"
            message = f"{sizes}, so it is not clear which part of the label `{name}` should take"
            problems.add(Problem(message, f"store both in one size, or remove `{name}`", key=("transform", name)))
    elif "label" not in found and options.moves_pixels and _is_laid_out_otherwise(label, image):
        message = f"the label has a value for each pixel, but in the shape {label} it cannot move with the image"
        fix = f"store it as channels × {image[1]} × {image[2]}, or remove every crop, flip and rotation"
        problems.add(Problem(message, fix, key=("transform",)))
    problems.raise_any()
    return found if options.moves_pixels else {}


def cropped_shape(shape: Shape, options: TransformOptions) -> Shape:
    return (*shape[:-2], options.crop_size, options.crop_size) if options.crop_size else shape


def centre(batch: Batch, shape: Shape) -> Batch:
    """Of an array or a tensor, with channels first."""
    values: Tensor = batch
    top, left = ((stored - wanted) // 2 for stored, wanted in zip(values.shape[-2:], shape[-2:], strict=True))
    return values[..., top : top + shape[-2], left : left + shape[-1]]


def move_picture(
    batch: Tensor, options: TransformOptions, randomness: Randomness, *, blend: bool, outside: float | None
) -> Tensor:
    """With the image's own draws. Classes cannot be `blend`ed. Without a value for `outside`, the edges go on."""
    images = batch[..., None] if len(batch.shape) == 3 else tf.transpose(batch, (0, 2, 3, 1))
    height, width = cropped_shape(tuple(images.shape[1:3]), options)
    moved = move_pixels(images, (height, width), options, randomness, blend=blend, extend=True)
    if outside is not None and (options.pad or options.rotate):
        inside = move_pixels(tf.ones_like(images[..., :1]), (height, width), options, randomness, blend=blend)
        moved = tf.where(inside > 0.999, moved, outside)
    return moved[..., 0] if len(batch.shape) == 3 else tf.transpose(moved, (0, 3, 1, 2))
