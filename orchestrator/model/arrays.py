"""A user's arrays as the model's samples: one or a batch, channels first or last, at any size that can be resized."""

from dataclasses import dataclass

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.alpha import is_transparent, over_grey
from orchestrator.formats.images import at_depth, fit_image
from orchestrator.model.plain import PlainInput, swap_red_and_blue
from orchestrator.network.layout import shown
from orchestrator.transform.preprocessing import Preprocessing

_CHANNELS_OF_FILES = (1, 3, 4)
_LARGEST_FRACTION = 8
"""Images that were scaled to 0..1, or to a deviation of 1, stay below this."""


@dataclass(frozen=True)
class ArrayReader:
    preprocessing: Preprocessing
    keeps_size: bool
    """Whether an image of another size is left as it is, for a network that gives a map of its pixels."""

    def rows(self, array: np.ndarray) -> np.ndarray:
        """The array with a batch axis, in a dataset's order of axes and colours. Alpha is treated as a file's is."""
        require_numbers(array)
        shape = self.preprocessing.shape
        if PlainInput(self.preprocessing).is_image:
            images = self._channels_last(array)
            bgr = swap_red_and_blue(images) if self.preprocessing.array_colour == "rgb" else images
            return bgr.transpose(0, 3, 1, 2)
        for batch in (array, array[None]):
            if batch.ndim and _squeezed(batch.shape[1:]) == _squeezed(shape):
                return batch.reshape(-1, *shape)
        raise self._misfit(array, shown(PlainInput(self.preprocessing).shape) + " values")

    def _channels_last(self, array: np.ndarray) -> np.ndarray:
        """Of the ways to read the axes, the one nearest to the model's shape; in a tie, training's layout."""
        channels, height, width = self.preprocessing.shape
        if array.ndim == 2:
            readings = [array[None, :, :, None]]
        elif array.ndim in (3, 4):
            last = array if array.ndim == 4 else array[None]
            first = last.transpose(0, 2, 3, 1)
            readings = [last, first] if self.preprocessing.array_layout == "nhwc" else [first, last]
            readings += [array[..., None]] if array.ndim == 3 else []
        else:
            readings = []
        reading = self.preprocessing.reading
        like_files = _CHANNELS_OF_FILES if reading and channels in (1, 3) else ()
        possible = [images for images in readings if images.shape[3] in (channels, *like_files)]
        if not possible:
            raise self._misfit(array, f"images of {height}×{width} pixels with {channels} channel(s)")

        def doubt(images: np.ndarray) -> tuple[bool, bool, bool]:
            has_channels_for_a_side = min(images.shape[1:3]) in _CHANNELS_OF_FILES
            return images.shape[1:3] != (height, width), has_channels_for_a_side, images.shape[3] != channels

        images = min(possible, key=doubt)
        if images.shape[3] != 4 or channels == 4:
            return images
        if not (reading and reading.whole):
            return images[..., :3]
        if images.dtype.kind != "u":
            require_byte_range(images)
            images = images.round().astype(np.uint8)
        return over_grey(images[..., :3], images[..., 3]) if is_transparent(images[..., 3]) else images[..., :3]

    def sample(self, row: np.ndarray) -> np.ndarray:
        """One row in a dataset's order, at the model's size."""
        shape, reading = self.preprocessing.shape, self.preprocessing.reading
        row = self._in_range(row)
        is_vector = not PlainInput(self.preprocessing).is_image
        if row.shape == shape or (is_vector and _squeezed(row.shape) == _squeezed(shape)):
            return row.reshape(shape)
        if self.keeps_size and row.ndim == len(shape) == 3 and len(row) == shape[0]:
            return row
        if reading and not is_vector and row.ndim == 3 and reading.takes(len(row)):
            return fit_image(np.ascontiguousarray(row.transpose(1, 2, 0)), reading)
        message = f"this sample is {shown(row.shape)}, and the model takes {shown(shape)}"
        raise InputError(Problem(message, "give samples like those that it was trained on"))

    def _in_range(self, row: np.ndarray) -> np.ndarray:
        reading = self.preprocessing.reading
        if not np.isfinite(row).all():
            raise InputError(Problem("this sample holds NaN or infinity", "replace those values"))
        if takes_fractions(self.preprocessing):
            refuse_unscaled(row, self.preprocessing)
        if row.dtype == np.uint8:
            return at_depth(row, 16) if reading and reading.depth == 16 else row
        if self.preprocessing.dtype != "uint8":
            return row.astype(np.float32)
        require_byte_range(row)
        return row.astype(np.float32 if (row % 1).any() else np.uint8)

    def _misfit(self, array: np.ndarray, wanted: str) -> InputError:
        message = f"this array has the shape {array.shape}, and the model takes {wanted}"
        return InputError(Problem(message, "give one such sample, or a batch of them along the first axis"))


def require_numbers(array: np.ndarray) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(Problem(f"this array holds {array.dtype}, not numbers", "store it as integers or floats"))
    if not array.size:
        raise InputError(Problem(f"this array has the shape {array.shape}, so it is empty", "give it some samples"))


def require_byte_range(values: np.ndarray, place: Place | None = None) -> None:
    """Fractions that all lie within 0 to 1 were most likely scaled already."""
    low, high = values.min(), values.max()
    if low < 0 or high > 255 or (high <= 1 and (values % 1).any()):
        message = f"these values go from {low:g} to {high:g}, and the model was trained on bytes from 0 to 255"
        raise InputError(Problem(message, "give values from 0 to 255: the model has its mean and scale inside", place))


def trained_range(preprocessing: Preprocessing) -> float | None:
    """About the largest value of the floats that an image model was trained on, if that is known."""
    if preprocessing.largest is None and preprocessing.mean is not None and preprocessing.std is not None:
        return float(np.abs(preprocessing.mean).max() + 3 * preprocessing.std.max())
    return preprocessing.largest


def takes_fractions(preprocessing: Preprocessing) -> bool:
    is_floats = preprocessing.reading is not None and preprocessing.reading.depth == 32
    return is_floats and 0 < (trained_range(preprocessing) or 0) <= _LARGEST_FRACTION


def refuse_unscaled(values: np.ndarray, preprocessing: Preprocessing, place: Place | None = None) -> None:
    """The reverse mistake: an ordinary image's bytes, for a model that `takes_fractions`."""
    largest = trained_range(preprocessing) or 0
    if values.max() > 8 * largest and not (values % 1).any():
        message = f"these values reach {values.max():g}, and the model was trained on floats up to about {largest:.2g}"
        raise InputError(Problem(message, "give arrays that are scaled as its training data was", place))


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
