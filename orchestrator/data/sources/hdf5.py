"""HDF5 files, and Caffe's text lists of them."""

from functools import partial
from pathlib import Path

from orchestrator.data.named_arrays import array_samples, pick_arrays
from orchestrator.data.samples import Samples
from orchestrator.data.source import SOURCES, Request, Source
from orchestrator.data.unreadable import WRONG_ROOT
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.formats.arrays import JoinedArray, StoredArray
from orchestrator.formats.hdf5 import SIGNATURE, dataset_names, open_dataset
from orchestrator.formats.text import read_text

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".hd5")
_MATLAB_HEADER = 512


def _arrays(path: Path, request: Request) -> dict[str, StoredArray]:
    return pick_arrays(path, dataset_names(path), partial(open_dataset, path), request)


@SOURCES.register("hdf5")
class Hdf5(Source):
    def recognises(self, path: Path, start: bytes) -> bool:
        signed = start.startswith(SIGNATURE) or start.startswith(SIGNATURE, _MATLAB_HEADER)
        return signed or (path.is_file() and path.suffix.lower() in SUFFIXES)

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, _arrays(path, request), request)


@SOURCES.register("hdf5 list")
class Hdf5List(Source):
    precedence = 1

    def recognises(self, path: Path, start: bytes) -> bool:
        # Without its zero bytes, UTF-16 shows its ASCII too.
        lines = start.replace(b"\0", b"").decode("ascii", "ignore").lower().splitlines()
        return any(line.strip().strip("\"'").endswith(SUFFIXES) for line in lines if not line.startswith("#"))

    def read(self, path: Path, request: Request) -> Samples:
        problems, files = Problems(), []
        for number, line in enumerate(read_text(path, request.options.encoding).split("\n"), 1):
            name = line.strip().strip("\"'").replace("\\", "/")
            if name and not name.startswith("#"):
                # Caffe splits at any white space; a name with spaces in it is not split here.
                several = all(part.lower().endswith(SUFFIXES) for part in name.split())
                for part in name.split() if several else [name]:
                    with problems.gather():
                        files.append(_arrays(_find(part, Place(path, number), request), request))
        problems.raise_any()
        fields = [field for field in files[0] if all(field in arrays for arrays in files)] if files else []
        if not files or any(len(arrays) != len(fields) for arrays in files):
            raise InputError(Problem("the listed files do not all hold the same arrays", place=Place(path)))
        for arrays in files:
            array_samples(arrays["data"].files[0], arrays, request)  # Rows must agree within each file.
        return array_samples(
            path, {field: JoinedArray([arrays[field] for arrays in files]) for field in fields}, request
        )


def _find(name: str, place: Place, request: Request) -> Path:
    """Caffe's lists start from the folder that it ran in, which is usually a parent of the list."""
    root, listed_in = request.options.root_of(request.split), Path(place.file).absolute().parent
    for folder in [root] if root else [listed_in, Path.cwd(), *listed_in.parents]:
        if (folder / name).is_file():
            return folder / name
    looked = root or f"{listed_in}, its parents and the current folder"
    fix = "correct the line, or set `data.root`"
    raise InputError(Problem(f"{name} is missing; looked in {looked}", fix, place, kind=WRONG_ROOT))
