"""The data of a recurrent net, copied so that each of Caffe's batches is one sample (network/whole_batches.py)."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.caffe.data_layers import RANDOM_BATCHES, Origin
from orchestrator.data.dataset import Batch
from orchestrator.data.labelling import numbers_in
from orchestrator.errors import InputError, Problem, Problems
from orchestrator.options import Shape
from orchestrator.workspace.files import replacing, require_space

Reading = Callable[[int], Batch]
"""From a batch's number to a data layer's blobs."""
_WHOLE = "a recurrent net's batches are copied whole"


def save_batches(
    origins: Sequence[Origin], shapes: Mapping[str, Shape], check: Callable[[Batch, int], None], folder: Path
) -> Path:
    """An HDF5 file that is named after its content. `data` is flat in it, so that nothing takes it for an image."""
    import h5py

    Problems(problem for origin in origins for problem in _unrepeatable(origin)).raise_any()
    shapes = {**shapes, "data": (math.prod(shapes["data"]),)}
    with ExitStack() as stack:
        count, readings = _opened(origins, stack)

        def batches() -> Iterator[Batch]:
            for number in range(count):
                blobs = {field: values for read in readings for field, values in read(number).items()}
                yield {field: np.ascontiguousarray(blobs[field], np.float32).reshape(shapes[field]) for field in shapes}

        digest = xxhash.xxh3_64(repr(shapes).encode())
        for number, batch in enumerate(batches()):
            check(batch, number)
            for values in batch.values():
                digest.update(values.tobytes())
        path = folder / f"batches-{digest.hexdigest()}.h5"
        if not path.exists():
            require_space(folder, 4 * count * sum(map(math.prod, shapes.values())), "a copy of the net's batches")
            with replacing(path) as partial, h5py.File(partial, "w") as file:
                stored = {field: file.create_dataset(field, (count, *shape), "f4") for field, shape in shapes.items()}
                for number, batch in enumerate(batches()):
                    for field, values in batch.items():
                        stored[field][number] = values
    return path


def _unrepeatable(origin: Origin) -> Iterator[Problem]:
    layer = origin.layer
    for name in ("shuffle", "rand_skip") if layer.type != "Data" and layer.batch_size > 1 else ():
        if getattr(layer.settings, name, False):
            message = f"has `{name}`, which changes the steps that share a batch, and {_WHOLE}"
            yield origin.problem(message, "remove it: the order of the batches is shuffled", layer.section, name)
    for name in origin.picture_transforms:
        message = f"has `{name}`, but {_WHOLE}, and can only have `scale` and `mean_value`"
        yield origin.problem(message, "store the images as the net needs them", "transform_param", name)


def _opened(origins: Sequence[Origin], stack: ExitStack) -> tuple[int, list[Reading]]:
    """With the count of batches."""
    counts, readings = dict[str, int](), list[Reading]()
    for position, origin in enumerate(origins):
        if origin.path is None:
            readings.append(functools.partial(_made_up, origin, position))
            continue
        rows, reading = _stored(origin, stack)
        count, rest = divmod(rows, size := origin.layer.batch_size)
        source = (origin.layer.section, "source")
        if rest:
            message = f"has {rows:,} rows for batches of {size:,}, so each epoch's batches would begin at other steps"
            raise InputError(origin.problem(message, f"store a multiple of {size:,} rows", *source))
        for name in (name for name, other in counts.items() if other != count):
            message = f"has {count:,} batches, and `{name}` has {counts[name]:,}"
            raise InputError(origin.problem(message, "give them equally many, so that they stay in step", *source))
        counts[origin.name] = count
        readings.append(reading)
    return next(iter(counts.values()), RANDOM_BATCHES if any(each.is_random for each in origins) else 1), readings


def _made_up(origin: Origin, position: int, number: int) -> Batch:
    random, fillers = np.random.default_rng([position, number]), origin.fillers
    return {field: fillers[field].draw(origin.layer.shapes[field], random) for field in origin.fields}


def _stored(origin: Origin, stack: ExitStack) -> tuple[int, Reading]:
    """With the count of rows."""
    samples, size = stack.enter_context(closing(origin.samples())), origin.layer.batch_size
    takes: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    for field in origin.fields:
        if not origin.has_datums:
            takes[field] = samples.columns[field].take
        elif field == origin.layer.fields[0]:
            takes[field] = origin.decoding(samples)
        else:
            takes[field] = numbers_in(samples, False, "labels are whole numbers").__getitem__

    def read(number: int) -> Batch:
        return {field: take(np.arange(number * size, (number + 1) * size)) for field, take in takes.items()}

    return len(samples), read
