"""The one path from stored values to the network's input, for training, validation, prediction and exports."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from orchestrator.options import Shape
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.augmentation import cut_out, jitter_colour, move_pixels
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.pictures import centre, cropped_shape, move_picture


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Caffe's rule, (value - mean) * scale, with the mean cropped and flipped along with the image."""

    options: TransformOptions
    shape: Shape
    """Of one stored sample, before the crop."""
    dtype: str
    mean: np.ndarray | None = None
    """In the sample's shape; for images, (channels, 1, 1) will do."""
    std: np.ndarray | None = None
    """For each channel or feature."""

    pictures: Mapping[str, Shape] = field(default_factory=dict)
    """The other fields that are cropped, flipped and turned with the image, each with its stored shape."""

    blends_label: bool = False
    """In training, whether a label that is a picture holds amounts, and not classes."""
    ignored_label: float | None = None
    """In training, the value that the loss passes over, for the part of a label that lies outside its picture."""

    @property
    def output_shape(self) -> Shape:
        return self.options.output_shape(self.shape)

    @property
    def takes_images(self) -> bool:
        return len(self.shape) == 3

    @property
    def fits_any_size(self) -> bool:
        """Whether no pixel is treated by its position, as it is by a crop or a mean image."""
        return self.takes_images and not self.options.crop_size and (self.mean is None or _is_flat(self.mean))

    def at_size(self, shape: Shape) -> "Preprocessing":
        """Validation's preprocessing for images of another size, which needs `fits_any_size`."""
        if shape == self.shape:
            return self
        mean = None if self.mean is None else self.mean[:, :1, :1]
        return replace(self, options=TransformOptions(scale=self.options.scale), shape=shape, mean=mean)

    def apply(self, batch: Tensor, randomness: Randomness | None = None) -> Tensor:
        """A batch as a dataset gives it, to float32 in the graph's layout. Without `randomness`, as for validation."""
        if self.takes_images:
            return self.apply_to_nhwc(tf.transpose(batch, (0, 2, 3, 1)), randomness)
        return self._normalised(tf.cast(batch, tf.float32))

    def follow(self, name: str, batch: Tensor, randomness: Randomness | None = None) -> Tensor:
        """A batch of any other field, as `apply` leaves its images. It stays in Caffe's order."""
        if name not in self.pictures:
            return batch
        if randomness is None:
            return centre(batch, cropped_shape(self.pictures[name], self.options)) if self.options.crop_size else batch
        blend, outside = (self.blends_label, self.ignored_label) if name == "label" else (False, None)
        return move_picture(batch, self.options, randomness, blend=blend, outside=outside)

    def apply_to_nhwc(self, images: Tensor, randomness: Randomness | None = None) -> Tensor:
        options = self.options
        _, height, width = self.output_shape
        images = tf.cast(tf.ensure_shape(images, (None, *self.shape[1:], self.shape[0])), tf.float32)
        if randomness is None:
            top, left = (self.shape[1] - height) // 2, (self.shape[2] - width) // 2
            window = np.s_[:, top : top + height, left : left + width]
            return self._normalised(images[window], window) if options.crop_size else self._normalised(images)

        if options.colour_jitter:
            images = jitter_colour(images, options.colour_jitter, np.dtype(self.dtype), randomness)
        images = self._normalised(images)
        if options.moves_pixels:
            images = move_pixels(images, (height, width), options, randomness)
        return cut_out(images, options.cutout, randomness) if options.cutout else images

    def _normalised(self, values: Tensor, window: tuple[slice, ...] = ()) -> Tensor:
        if self.mean is not None and self.mean.any():
            values = values - self._constant(self.mean, window)
        factor: np.ndarray = np.array(self.options.scale, np.float32)
        if self.std is not None:
            # A channel that never varies is 0 by now, and stays so.
            factor = factor / np.where(self.std > 0, self.std, 1).reshape(-1, *[1] * (len(self.shape) - 1))
        return values * self._constant(factor, window) if np.any(factor != 1) else values

    def _constant(self, values: np.ndarray, window: tuple[slice, ...]) -> Tensor:
        """Values for a stored sample, in the graph's layout, and no larger than they need be."""
        if self.takes_images and values.ndim:
            planes = np.broadcast_to(values, self.shape)[window]
            values = planes[:, 0, 0] if _is_flat(planes) else planes.transpose(1, 2, 0)
        return tf.constant(values, tf.float32)


def _is_flat(planes: np.ndarray) -> bool:
    return bool((planes == planes[:, :1, :1]).all())
