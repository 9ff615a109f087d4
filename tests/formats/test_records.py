"""Seeded fuzzing of IDX and of the Datum fast path: a right result or our own error."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.formats.array_files import open_idx
from orchestrator.formats.caffe_schema import Datum
from orchestrator.formats.datum import Packing, decode_datum, encode_datum, locate, untag_floats

edits = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3)), max_size=3)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 50))
labels = st.none() | st.integers(-(2**31), 2**31 - 1)


def edited(content, changes):
    for position, removed, added in changes:
        position %= len(content) + 1
        content = content[:position] + added + content[position + removed :]
    return content


def sample(shape, floats):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return values / np.float32(7) if floats else values


@given(shapes, st.booleans(), labels)
def test_datums_are_encoded_as_protobuf_would(shape, floats, label):
    values = sample(shape, floats)
    content = {"float_data": values.ravel().tolist()} if floats else {"data": values.tobytes(), "encoded": False}
    datum = Datum(channels=shape[0], height=shape[1], width=shape[2], label=label, **content)
    assert encode_datum(values, label) == datum.SerializeToString()


@given(shapes, st.sampled_from(["bytes", "floats", "file"]), labels, edits, st.integers(0, 12))
def test_the_fast_path_finds_what_protobuf_parses(shape, kind, label, changes, guess):
    values = sample(shape, kind == "floats")
    record = edited(encode_datum(values.tobytes() if kind == "file" else values, label), changes)
    try:
        content, _ = decode_datum(record)
    except InputError:
        assert changes
        return
    packing, start, size = locate(record, content, guess)
    found = np.frombuffer(record, np.uint8, size, start)
    if packing == Packing.SCATTERED:
        assert changes
    else:
        assert (untag_floats(found) if packing == Packing.TAGGED else found).tobytes() == bytes(content)


@pytest.fixture(scope="module")
def idx_file(tmp_path_factory):
    return tmp_path_factory.mktemp("idx") / "images"


@given(st.sampled_from([(0x08, "u1"), (0x0B, ">i2"), (0x0D, ">f4")]), st.booleans(), edits, edits)
def test_idx_gives_its_rows_or_our_own_error(idx_file, kind, zipped, inner_changes, outer_changes):
    values = np.arange(6).astype(kind[1]).reshape(3, 2)
    content = edited(struct.pack(">HBBII", 0, kind[0], 2, 3, 2) + values.tobytes(), inner_changes)
    idx_file.unlink(missing_ok=True)
    idx_file.write_bytes(edited(gzip.compress(content, mtime=0) if zipped else content, outer_changes))
    try:
        array = open_idx(idx_file)
        rows = array.take(np.arange(array.shape[0]))
        array.close()
    except InputError:
        assert inner_changes or outer_changes
        return
    assert rows.shape == array.shape
    assert inner_changes or outer_changes or (rows == values).all()
