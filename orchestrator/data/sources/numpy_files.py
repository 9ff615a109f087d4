"""NumPy's .npz, and .npy for a single field."""

from functools import partial
from pathlib import Path

from orchestrator.data.named_arrays import array_samples, pick_arrays
from orchestrator.data.samples import Samples
from orchestrator.data.source import SOURCES, Request, Source
from orchestrator.formats.npy import npz_names, open_npy, open_npz


@SOURCES.register("npz")
class Npz(Source):
    def recognises(self, path: Path, start: bytes) -> bool:
        return path.suffix.lower() == ".npz" and path.is_file()

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, pick_arrays(path, npz_names(path), partial(open_npz, path), request), request)


@SOURCES.register("npy")
class Npy(Source):
    def recognises(self, path: Path, start: bytes) -> bool:
        return path.suffix.lower() == ".npy" and path.is_file()

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, {"data": open_npy(path)}, request)
