"""Caffe's Datum: one sample's bytes, floats or image file, and a whole-number label."""

import enum
import functools
import math
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from orchestrator.errors import InputError, Problem
from orchestrator.formats.caffe_schema import Datum
from orchestrator.options import Shape, shown

_DATA_TAG, _FLOAT_TAG = b"\x22", 0x35
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])


class Packing(enum.IntEnum):
    """How a sample's values lie in a record."""

    PLAIN = 0
    """As in an array."""
    TAGGED = 1
    """Floats, each after a byte of protobuf's."""
    ENCODED = 2
    """As an image file."""
    SCATTERED = 3
    """Not in one piece, so only protobuf can gather them."""


class DatumRecord(NamedTuple):
    content: np.ndarray | bytes
    """(channels, height, width) of uint8 or float32, or an image file's bytes."""
    label: int | None


def encode_datum(content: np.ndarray | bytes, label: int | None = None) -> bytes:
    """An array (channels, height, width) or (features,), or an image file's bytes, exactly as Caffe writes it."""
    if isinstance(content, bytes):
        packing, shape, payload = Packing.ENCODED, (), content
    elif content.dtype == np.uint8:
        packing, shape, payload = Packing.PLAIN, content.shape, content.tobytes()
    else:
        packing, shape, payload = Packing.TAGGED, content.shape, tag_floats(content)
    before, after = frame(packing, shape, len(payload), label)
    return before + payload + after


@functools.lru_cache(maxsize=4096)
def frame(packing: Packing, shape: Shape, size: int, label: int | None) -> tuple[bytes, bytes]:
    """What comes before and after `size` bytes of values in a Datum."""
    labelled = Datum(label=label).SerializeToString()
    length = _DATA_TAG + Datum(channels=size).SerializeToString()[1:]
    if packing == Packing.ENCODED:
        return length, labelled + Datum(encoded=True).SerializeToString()
    channels, height, width = (*shape, 1, 1, 1)[:3] if len(shape) <= 3 else (math.prod(shape[:-2]), *shape[-2:])
    sizes = Datum(channels=channels, height=height, width=width).SerializeToString()
    if packing == Packing.TAGGED:
        return sizes + labelled, b""
    return sizes + length, labelled + Datum(encoded=False).SerializeToString()


def tag_floats(values: np.ndarray) -> bytes:
    tagged = np.empty(values.size, _TAGGED_FLOAT)
    tagged["tag"], tagged["value"] = _FLOAT_TAG, values.reshape(-1)
    return tagged.tobytes()


def untag_floats(content: np.ndarray) -> np.ndarray:
    """Bytes along the last axis to the floats in them."""
    return np.ascontiguousarray(content.view(_TAGGED_FLOAT)["value"])


def decode_datum(value: bytes) -> DatumRecord:
    """The error's message goes after the record's key."""
    try:
        datum = Datum.FromString(value)
    except DecodeError:
        raise InputError(Problem("the record is not a Datum")) from None
    label, data = datum.label if datum.HasField("label") else None, datum.data
    if datum.encoded and data:
        return DatumRecord(data, label)
    shape = (datum.channels, datum.height, datum.width)
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    if min(shape) < 1 or values.size != math.prod(shape):
        raise InputError(Problem(f"the Datum has {values.size} values for the shape {shown(shape)}"))
    return DatumRecord(values.reshape(shape), label)


def locate(value: bytes, content: np.ndarray | bytes, guess: int = 0) -> tuple[Packing, int, int]:
    """Where a record's content lies in it, as a start and a size, so that later reads need no parsing.

    The content is searched for, not derived from the wire format, so the place is right however the record was written.
    """
    if isinstance(content, bytes):
        forms = [(Packing.ENCODED, content)]
    elif content.dtype == np.uint8:
        forms = [(Packing.PLAIN, content.tobytes())]
    else:
        forms = [(Packing.TAGGED, tag_floats(content)), (Packing.PLAIN, content.tobytes())]
    for packing, payload in forms:
        start = guess if value.startswith(payload, guess) else value.find(payload)
        if start >= 0:
            return packing, start, len(payload)
    return Packing.SCATTERED, 0, len(value)
