"""The same values in another shape."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, ShapeError, Window, axis_of, batched
from orchestrator.network.layout import reshape
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor


class Reshaping(Layer):
    """What Flatten and Reshape have in common."""

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        """Once the rows and columns are rearranged, a value's neighbours may come from anywhere."""
        return Window() if self.output_shapes(shapes)[0][-2:] == shapes[0][-2:] else None

    def forward(self, call: Call) -> Tensor:
        return reshape(call.inputs[0], call.output_shapes[0])


@LAYERS.register("Flatten")
class Flatten(Reshaping):
    """Merges a range of axes into one, in Caffe's order: channels, height, width."""

    axis: Whole = Field(1, description="The first axis to merge.")
    end_axis: Whole = Field(-1, description="The last axis to merge.")

    caffe_params = ("flatten_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        shape = shapes[0]
        start = axis_of(self.axis, shape, batch_allowed=True)
        end = axis_of(self.end_axis, shape, "end_axis", batch_allowed=True) + 1
        if end <= start:
            raise ShapeError("has an `end_axis` before its `axis`", "swap them", "end_axis")
        return [(*shape[:start], math.prod(shape[start:end]), *shape[end:])]


@LAYERS.register("Reshape")
class Reshape(Reshaping):
    """Gives the values a new shape, in Caffe's order."""

    shape: tuple[Annotated[Whole, Field(ge=-1)], ...] = Field(
        description="The new sizes, the batch's first: 0 keeps a size, and one -1 takes what is left."
    )
    axis: Whole = Field(0, description="The first axis that `shape` replaces.")
    num_axes: Whole = Field(-1, ge=-1, description="How many axes `shape` replaces; -1 is all the rest.")

    caffe_params = ("reshape_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        old = shapes[0]
        start = self.axis if self.axis >= 0 else len(old) + self.axis + 1
        end = len(old) if self.num_axes == -1 else start + self.num_axes
        mismatch = ShapeError(
            f"cannot give its {batched(old)} input the shape {list(self.shape)}",
            "begin with 0 for the batch, and keep each sample's count of values; one size may be -1",
            "shape",
        )
        if not 0 <= start <= end <= len(old) or 0 in self.shape[len(old) - start :] or self.shape.count(-1) > 1:
            raise mismatch
        new = [*old[:start], *(size or old[start + index] for index, size in enumerate(self.shape)), *old[end:]]
        if -1 in new:
            # After a fixed first size that is not the batch's, the size of a sample would depend on the batch.
            if new[0] != -1 and old and new[0] % old[0]:
                raise mismatch
            new[new.index(-1)] = math.prod(old) // -math.prod(new)
        if math.prod(new) != math.prod(old):
            raise mismatch
        return [tuple(new)]
