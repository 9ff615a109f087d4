"""Whatever is given to predict, as samples: read in threads, a few ahead, and in order."""

import functools
import itertools
import os
import zipfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.images import decode_image, read_pixels
from orchestrator.model.arrays import ArrayReader, refuse_unscaled, require_numbers, takes_fractions
from orchestrator.model.deployed import Deployed
from orchestrator.model.settings import Settings, for_arrays, for_source
from orchestrator.network.layout import shown
from orchestrator.options import Shape
from orchestrator.resources import cores

_JOBS_IN_A_TASK = 8


@dataclass(frozen=True)
class Sample:
    name: str
    values: Mapping[str, np.ndarray]
    """For each input of the network."""
    as_is: bool = False
    """Not to be preprocessed."""


Job = tuple[str, Callable[[], Sample]]


class SampleReader:
    def __init__(self, deployed: Deployed, arrays_as_they_are: bool, settings: Settings) -> None:
        self._deployed, self._as_is, self._settings = deployed, arrays_as_they_are, settings
        self._preprocessing = for_arrays(deployed.model.preprocessing, settings)
        gives_a_map = sum(size > 1 for size in deployed.shape_of(deployed.output)[1:]) > 1
        self._arrays = ArrayReader(self._preprocessing, keeps_size=gives_a_map and self._preprocessing.fits_any_size)

    def read(self, inputs: Iterable[tuple[str, Any]]) -> Generator[Sample | Problem, None, None]:
        """Each input, with its name, is a path, a file's content, an array, or arrays by the network's input."""
        jobs = itertools.chain.from_iterable(itertools.starmap(self._jobs, inputs))
        pool = ThreadPoolExecutor(cores(), thread_name_prefix="decode")
        pending: deque[Future[list[Sample | Problem]]] = deque()
        try:
            while some := list(itertools.islice(jobs, _JOBS_IN_A_TASK)):
                pending.append(pool.submit(_carry_out, some))
                if len(pending) > 2 * cores():
                    yield from pending.popleft().result()
            for task in pending:
                yield from task.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _jobs(self, name: str, given: Any) -> Iterator[Job | Problem]:
        try:
            if isinstance(given, bytes):
                yield name, lambda: self._from_file(name, given)
            elif isinstance(given, str | os.PathLike):
                yield from self._path_jobs(Path(os.path.expanduser(given)))  # noqa: PTH111 - `~a.png` is a name.
            else:
                yield from self._array_jobs(name, given)
        except (InputError, OSError) as error:
            yield from _problems(name, error)

    def _path_jobs(self, path: Path) -> Iterator[Job]:
        suffix = path.suffix.lower()
        if suffix == ".npy" or (suffix == ".npz" and (self._as_is or len(self._deployed.graph.inputs) > 1)):
            yield from self._array_jobs(str(path), _load_arrays(path))
            return
        from orchestrator.model.inputs import list_inputs

        for name, source in list_inputs([path], **for_source(self._preprocessing, path, self._settings)):
            if isinstance(source, np.ndarray):
                yield name, functools.partial(self._from_row, name, source)
            else:
                yield name, functools.partial(self._from_file, name, source)

    def _from_file(self, name: str, file: Path | bytes) -> Sample:
        if self._preprocessing.reading is None:
            message = f"the model takes {shown(self._preprocessing.shape)} values, which an image file cannot give"
            raise InputError(Problem(message, "give arrays: .npy, .npz or HDF5"))
        content = file.read_bytes() if isinstance(file, Path) else file
        reading = self._preprocessing.reading
        if takes_fractions(self._preprocessing):
            refuse_unscaled(read_pixels(content, whole=reading.whole), self._preprocessing)
        return Sample(name, {self._deployed.only_input(): decode_image(content, reading)})

    def _from_row(self, name: str, row: np.ndarray) -> Sample:
        return Sample(name, {self._deployed.only_input(): self._arrays.sample(row)})

    def _array_jobs(self, name: str, given: np.ndarray | Mapping[str, np.ndarray]) -> Iterator[Job]:
        wanted = self._deployed.graph.inputs
        arrays = given if isinstance(given, Mapping) else {self._deployed.only_input(): given}
        if not all(field in arrays for field in wanted):
            message = f"the network reads {', '.join(wanted)}, and the arrays are named {', '.join(arrays)}"
            raise InputError(Problem(message, "name an array after each input"))
        data = None if self._as_is else "data" if "data" in wanted else self._deployed.only_input()
        batches = {
            field: self._arrays.rows(np.asarray(arrays[field])) if field == data else _batch(arrays[field], shape)
            for field, shape in wanted.items()
        }
        counts = {len(batch) for batch in batches.values()}
        if len(counts) > 1:
            raise InputError(Problem("the arrays differ in length", "give each a row for each sample"))

        def sample(row: int) -> Sample:
            values = {field: batch[row] for field, batch in batches.items()}
            fitted = {data: self._arrays.sample(values[data])} if data else {}
            return Sample(f"{name}[{row}]", values | fitted, self._as_is)

        for row in range(counts.pop()):
            yield f"{name}[{row}]", functools.partial(sample, row)


def _load_arrays(path: Path) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        message = "the file is cut short, or holds objects, which are never loaded"
        raise InputError(Problem(message, "save numbers with numpy.save or numpy.savez")) from None


def _batch(given: np.ndarray, shape: Shape) -> np.ndarray:
    array = np.asarray(given)
    require_numbers(array)
    if array.ndim not in (len(shape), len(shape) + 1):
        message = f"this array has the shape {array.shape}, and the network takes N×{shown(shape)}"
        raise InputError(Problem(message, "give it those axes, with channels first"))
    return array if array.ndim > len(shape) else array[None]


def _carry_out(jobs: list[Job | Problem]) -> list[Sample | Problem]:
    results: list[Sample | Problem] = []
    for job in jobs:
        if isinstance(job, Problem):
            results.append(job)
            continue
        name, read = job
        try:
            results.append(read())
        except (InputError, OSError) as error:
            results += _problems(name, error)
    return results


def _problems(name: str, error: InputError | OSError) -> list[Problem]:
    if isinstance(error, OSError):
        path = Path(error.filename or name)
        for_lists = "" if path == Path(name) else "; --root says where a list's paths start"
        fix = f"it was looked for at {path.absolute()}{for_lists}"
        return [Problem(f"cannot be read: {error.strerror}", fix, Place(name))]
    return [Problem(problem.message, problem.fix, problem.place or Place(name)) for problem in error.problems]
