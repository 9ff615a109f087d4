"""What every kind of field is. A new one is a file in this package with a subclass that registers itself."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pydantic

from orchestrator.data.columns import Column, Fault, Faults, Field, FileColumn, blocks, read_item
from orchestrator.data.options import ConvertOptions
from orchestrator.data.samples import Samples
from orchestrator.errors import DAMAGED, Finding, InputError, Place, Problem
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.extras import Extras
from orchestrator.options import Options, Shape, keyed, shown, squeezed
from orchestrator.registry import Registry
from orchestrator.tf import Tensor

_MAX_PROBED = 64
"""Of each split."""
_MAX_PROBED_VALUES = 40_000_000
_SAMPLE_ROWS, _SAMPLE_VALUES = 32, 2**23


class MismatchError(InputError):
    """The sample is sound, but does not suit the settings or the model. A training never skips it."""


@dataclass(frozen=True)
class Probed:
    samples: Samples
    row: int
    shape: Shape
    dtype: str
    decoded: bool = False
    span: int = 0
    """From the darkest value of a 16-bit image to its brightest."""


@dataclass(frozen=True)
class FieldColumns:
    """One field in every split that has it, before its kind is known."""

    name: str
    splits: Sequence[tuple[Samples, Faults]]
    options: ConvertOptions
    extras: Extras = Extras.NONE
    """What some of its image files are known to hold. They need not be among those that are probed."""
    findings: list[Finding] = field(default_factory=list)

    def first_shapes(self) -> Iterator[Shape | None]:
        """Of each split's first sample; None where that is a file."""
        for samples, faults in self.splits:
            column = samples.columns[self.name]
            if column.field or isinstance(column, FileColumn):
                yield column.field.shape if column.field else None
            else:
                (item,) = column.items(samples.sound_rows(faults)[:1])
                yield item.shape if isinstance(item, np.ndarray) else None

    def probe(self, read: Callable[[bytes], np.ndarray]) -> Iterator[Probed]:
        """Samples spread over each split. One stands for all in a column whose samples are alike."""
        unread: list[Problem] = []
        pending = []
        for samples, faults in self.splits:
            if stored := samples.columns[self.name].field:
                yield Probed(samples, 0, stored.shape, stored.dtype)
            else:
                sound = samples.sound_rows(faults)
                pending += [(turn, samples, int(sound[position])) for turn, position in enumerate(_spread(len(sound)))]
        budget = _MAX_PROBED_VALUES
        for _, samples, row in sorted(pending, key=lambda entry: entry[0]):
            try:
                content = read_item(samples.columns[self.name].items(np.array([row]))[0])
                with quiet_decoders():
                    values = read(content) if isinstance(content, bytes) else content
            except InputError as error:  # Conversion reports it, with all the others.
                unread += samples.failure(row, error).problems
                continue
            span = int(np.ptp(values)) if values.dtype == np.uint16 else 0
            yield Probed(samples, row, values.shape, values.dtype.name, isinstance(content, bytes), span)
            if (budget := budget - values.size) < 0:
                return
        if pending and len(unread) == len(pending):
            raise InputError(*unread)


def _spread(count: int) -> list[int]:
    """The first, the last, the middle, the quarters and so on, so that stopping early still covers a sorted set."""
    fractions = [0.0, 1.0, *(odd / 2**depth for depth in range(1, 8) for odd in range(1, 2**depth, 2))]
    return list(dict.fromkeys(round(fraction * (count - 1)) for fraction in fractions))[: min(count, _MAX_PROBED)]


def unsaved(default: Any) -> Any:
    """A setting of this conversion or this command, which a model does not keep."""
    return pydantic.Field(default=default, exclude=True)


class FieldKind(Options):
    """How one field's samples are decoded, checked and transformed, in training and for new data alike.

    Its settings, and what `fit` learns, are plain JSON in a model's folder. The defaults suit arrays of one shape.
    """

    order: ClassVar[int] = 0
    """The first kind that recognises a field takes it."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files that hold one sample each, and that `read` can read."""
    format: ClassVar[int] = 1
    """Raise it when the same samples must be decoded, fitted or transformed otherwise. `in_key` must hold it."""
    keeps_shape: ClassVar[bool] = True
    """False where `output` is known only after the fit."""

    shape: Shape
    dtype: str
    """uint8 or float32."""
    encoded: bool | str = unsaved(False)
    """Whether a store holds files, and not values."""
    source_shape: Shape | None = unsaved(None)
    """Of the largest sample that was probed, where they may differ."""
    new_data: bool = unsaved(False)
    """For a trained model. Samples are then checked against what it was trained on."""
    any_size: bool = unsaved(False)
    """Whether an array of another height and width is left as it is, for a network that gives a map of its pixels."""

    # Choosing it

    @classmethod
    def recognises(cls, columns: FieldColumns) -> bool:
        column = columns.splits[0][0].columns[columns.name]
        return isinstance(column, FileColumn) and column.path(0).lower().endswith(cls.suffixes)

    @classmethod
    def read(cls, content: bytes, options: ConvertOptions | None = None) -> np.ndarray:
        """A file's values as they are, in Caffe's order."""
        raise InputError(Problem("this is a file's content, and the other samples are arrays", "give all one form"))

    @classmethod
    def choose(cls, columns: FieldColumns) -> Self:
        """With the shape and the type that a look at a few samples shows."""
        seen = list(columns.probe(lambda content: cls.read(content, columns.options)))
        first = seen[0]
        if odd := next((probed for probed in seen if probed.shape != first.shape), None):
            message = f"`{columns.name}` has the shape {odd.shape} here, and {first.shape} in {first.samples.origin}"
            raise InputError(Problem(message, "give all samples one shape", Place(odd.samples.origin)))
        for key in ("resize", "encoded"):
            if getattr(columns.options, key):
                message = f"`{key}` is for images, and the samples are vectors of the shape {first.shape}"
                raise InputError(Problem(message, f"drop `{key}`, or the preset that sets it", key=("convert", key)))
        return cls(shape=first.shape, dtype="uint8" if all(probed.dtype == "uint8" for probed in seen) else "float32")

    def unforeseen(self, found: Extras, options: ConvertOptions) -> Extras:
        """What all the files turned out to hold, if it must be chosen again to make room for that."""
        return Extras.NONE

    # What it is

    @property
    def name(self) -> str:
        return next(name for name, kind in KINDS.items() if kind is type(self))

    @property
    def field(self) -> Field:
        """Of a decoded sample. New data for a model of bytes may have fractions."""
        return Field(self.shape, "float32" if self.new_data else self.dtype)

    @property
    def output(self) -> Field:
        """Of a transformed sample, which the mean and the network are made for."""
        return self.field

    @property
    def bits(self) -> int | None:
        """Of a whole number from 0 to the brightest value; None for floats of any range."""
        return 8 if self.dtype == "uint8" else None

    @property
    def is_image(self) -> bool:
        """False for a vector, even one that a Datum had to give three axes, such as 256×1×1."""
        return len(self.shape) == 3 and max(self.shape) < math.prod(self.shape)

    def in_key(self) -> list[Any]:
        """All that decides what is stored for a given content."""
        return [self.name, self.format, keyed(self)]

    def for_new_data(self, any_size: bool = False) -> Self:
        return self.model_validate(self.model_dump() | {"new_data": True, "any_size": any_size})

    # Decoding

    def is_ready(self, column: Column) -> bool:
        """Whether the column's values need at most a cast and a reshaping."""
        return column.field is not None and self._fits(column.field.shape)

    def doubtful(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that `decode` may refuse. Arrays that are ready are quickly sifted by their range."""
        if column.field is None or not self.is_ready(column):
            return rows
        found = [rows[:0]]
        for positions in blocks(len(rows), column.field) if self._checks_range(column.field.dtype) else ():
            values = column.take(rows[positions]).reshape(len(positions), -1)
            found.append(rows[positions][self._is_unusual(values)])
        return np.concatenate(found)

    def _checks_range(self, dtype: str) -> bool:
        return self.dtype == "uint8" != dtype

    def _is_unusual(self, rows: np.ndarray) -> np.ndarray:
        high = rows.max(axis=1)
        return np.asarray((rows.min(axis=1) < 0) | (high > 255) | (high <= 1))

    def stays_in(self, column: Column) -> bool:
        """Whether training reads the user's own store."""
        return column.in_place and self.is_ready(column)

    def taking(self, column: Column) -> Callable[[np.ndarray], np.ndarray]:
        """For a column that is ready, a function from rows to their decoded samples."""
        field = self.field
        return lambda rows: column.take(rows).astype(field.dtype, copy=False).reshape(-1, *field.shape)

    def decode(self, content: bytes | np.ndarray) -> np.ndarray:
        """One sample, from a file's content or an array in Caffe's order. An error's message goes after its name."""
        if isinstance(content, bytes) and self.new_data and not self.suffixes:
            message = f"the model takes {shown(self.shape)} values, which an image file cannot give"
            raise MismatchError(Problem(message, "give arrays: .npy, .npz or HDF5"))
        values = self._typed(self.read(content) if isinstance(content, bytes) else content)
        if (shaped := self._shaped(values)) is None:
            raise self._other_shape(values.shape)
        return shaped

    def payload(self, content: bytes | np.ndarray) -> bytes:
        """What a store holds."""
        return self.decode(content).tobytes()

    def sample(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """A few of these rows, from all over them, decoded."""
        count, found = min(len(rows), _SAMPLE_ROWS, max(1, _SAMPLE_VALUES // math.prod(self.shape))), []
        with closing(column), quiet_decoders() if column.field is None else nullcontext():
            for position in np.linspace(0, len(rows) - 1, count).round().astype(np.int64):
                with suppress(InputError):  # Conversion reports it.
                    found.append(self.decode(read_item(column.items(rows[[position]])[0])))
        return np.array(found, self.dtype).reshape(-1, *self.shape)

    def _typed(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(Problem(Fault.NOT_FINITE, "replace those values", kind=DAMAGED))
        if not self.new_data or self.dtype != "uint8" or values.dtype == np.uint8:
            return values.astype(self.dtype, copy=False)
        require_byte_range(values)
        return values.astype(np.float32 if (values % 1).any() else np.uint8)

    def _fits(self, shape: Shape) -> bool:
        return shape == self.shape or (not self.is_image and squeezed(shape) == squeezed(self.shape))

    def _shaped(self, values: np.ndarray) -> np.ndarray | None:
        if self._fits(values.shape):
            return values.reshape(self.shape)
        return values if self.any_size and values.ndim == 3 and len(values) == self.shape[0] else None

    def _other_shape(self, shape: Shape) -> MismatchError:
        if not self.new_data:
            return MismatchError(Problem(f"its shape is not the others' {self.shape}", "give all samples one shape"))
        message = f"this sample is {shown(shape)}, and the model takes {shown(self.shape)}"
        return MismatchError(Problem(message, "give samples like those that it was trained on"))

    # Fitting

    def fit(self, column: Column, rows: np.ndarray) -> dict[str, Any]:
        """Values for its own settings, learned from the training `rows` alone. Stores never depend on them."""
        return {}

    def transform(self, batch: Tensor) -> Tensor:
        """Applies what `fit` learned to decoded samples.

        `batch` is an array, or a tensor in an export, so use the operators that both have.
        """
        return batch

    @property
    def applies_fit(self) -> bool:
        """Whether the values that the network gets depend on which samples it is trained on."""
        return type(self).transform is not FieldKind.transform

    def surprises(self, column: Column, rows: np.ndarray) -> list[Finding]:
        """What these rows of new data have that training lacked, and that gets an answer all the same."""
        return []


KINDS: Registry[type[FieldKind]] = Registry("orchestrator.data.kinds")


def kind_of(columns: FieldColumns) -> type[FieldKind]:
    return next(kind for kind in sorted(KINDS.values(), key=lambda kind: kind.order) if kind.recognises(columns))


@functools.cache
def sample_suffixes() -> tuple[str, ...]:
    """Of the files that hold one sample of some kind."""
    return tuple(suffix for kind in KINDS.values() for suffix in kind.suffixes)


def is_sample_name(name: str) -> bool:
    return name.lower().endswith(sample_suffixes())


def require_byte_range(values: np.ndarray) -> None:
    """Fractions that all lie within 0 to 1 were most likely scaled already."""
    low, high = values.min(), values.max()
    if low < 0 or high > 255 or (high <= 1 and (values % 1).any()):
        message = f"these values go from {low:g} to {high:g}, and the model was trained on bytes from 0 to 255"
        raise MismatchError(Problem(message, "give values from 0 to 255: the model has its mean and scale inside"))
