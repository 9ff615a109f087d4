"""convert_imageset: a list's images as a database, with Caffe's keys and pixels."""

import functools
import itertools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator.caffe.lists import Entry, read_list
from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import flag_path
from orchestrator.caffe.tools import ConvertImageset
from orchestrator.data.columns import unopened
from orchestrator.data.kinds.image import Image
from orchestrator.data.workers import Workers
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.datum import encode_datum
from orchestrator.formats.decoders import MAX_PIXELS, opencv
from orchestrator.formats.extras import Extras, extras_of
from orchestrator.formats.images import ImageReading, encode_image
from orchestrator.formats.leveldb_store import LevelDbWriter
from orchestrator.formats.lmdb_store import MAX_KEY_BYTES, LmdbWriter
from orchestrator.options import Shape, shown
from orchestrator.system import patiently
from orchestrator.workspace.files import explaining_full_disk, partial_beside

_IMAGES_IN_A_TASK = 25
_FILES_BETWEEN_LINES = 1000
_ENTRIES_TRIED = 20


class _Outcome(NamedTuple):
    datum: bytes
    shape: Shape = ()
    fault: str = ""
    extras: Extras = Extras.NONE


def run(flags: ConvertImageset, log: Log) -> None:
    listing, target = flag_path("LIST", flags.list), Path(flags.db)
    if target.exists():
        raise InputError(Problem("this exists already", "remove it first, or give another name", Place(target)))
    reading = _reading(flags, log)
    entries = read_list(listing, log)
    root = _root(flags.root, entries, log)
    # As in Caffe, a key's number counts the lines that are left out too.
    numbered = [(entry.line - 1, entry) for entry in entries]
    if flags.shuffle:
        log.line("convert_imageset.cpp:86", "Shuffling data")
        numbered = list(
            enumerate(entries[index] for index in np.random.default_rng(flags.seed).permutation(len(entries)))
        )
    log.line("convert_imageset.cpp:89", f"A total of {len(entries)} images.")

    partial = partial_beside(target)
    shutil.rmtree(partial, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with explaining_full_disk(target.parent), Workers(len(entries)) as workers:
            outcomes = _converted(workers, root, [entry for _, entry in numbered], reading, flags)
            stored = _store(partial, zip(numbered, outcomes, strict=True), listing, root, flags, log)
        if not stored:
            fix = f"the first was looked for at {root}{entries[0].name}: correct ROOT or the list"
            raise InputError(Problem("none of these images could be read", fix, Place(listing)))
        patiently(partial.rename, target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if stored < len(entries):
        log.warn(f"{len(entries) - stored} of the {len(entries)} images could not be read, and are not in {target}.")


def _reading(flags: ConvertImageset, log: Log) -> ImageReading:
    size = (flags.resize_height, flags.resize_width)
    if any(size) and not all(size):
        log.warn("The images keep their size, as in Caffe: resizing needs both --resize_height and --resize_width.")
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(Problem(f"{shown(size)} is over {MAX_PIXELS // 10**6} megapixels", "give a smaller size"))
    if flags.encode_type and not opencv().haveImageWriter(f"image.{flags.encode_type}"):
        raise InputError(Problem("this is not an image format", "give png or jpg", Place("--encode_type")))
    if flags.gray and flags.encoded and not flags.encode_type and not all(size):
        log.warn("--encoded keeps each file as it is, so --gray has no effect, as in Caffe. Add --encode_type=png.")
    return ImageReading(size=size if all(size) else None, channels=1 if flags.gray else 3)


def _root(root: str, entries: Sequence[Entry], log: Log) -> str:
    """Caffe glues it to each path. Where only a slash between them finds the images, one is added."""

    def finds(prefix: str) -> bool:
        return any(_file(prefix, entry).is_file() for entry in entries[:_ENTRIES_TRIED])

    if root and not finds(root) and finds(f"{root}/"):
        log.differs(f"a slash is put between {root} and the listed paths.")
        return f"{root}/"
    return root


def _file(root: str, entry: Entry) -> Path:
    return Path((root + entry.name).replace("\\", "/"))


def _converted(
    workers: Workers, root: str, entries: Sequence[Entry], reading: ImageReading, flags: ConvertImageset
) -> Iterator[_Outcome]:
    tasks = (entries[start : start + _IMAGES_IN_A_TASK] for start in range(0, len(entries), _IMAGES_IN_A_TASK))
    return itertools.chain.from_iterable(workers.map(functools.partial(_convert_all, root, reading, flags), tasks))


def _convert_all(root: str, reading: ImageReading, flags: ConvertImageset, entries: Sequence[Entry]) -> list[_Outcome]:
    kind = Image.of(reading)
    return [_convert(_file(root, entry), entry.label, kind, flags) for entry in entries]


def _convert(path: Path, label: int, kind: Image, flags: ConvertImageset) -> _Outcome:
    try:
        content = path.read_bytes()
        pixels = kind.decode(content)
    except OSError as error:
        return _Outcome(b"", fault=unopened(error))
    except InputError as error:
        return _Outcome(b"", fault=error.problems[0].message)
    stored: bytes | np.ndarray
    if flags.encode_type or (flags.encoded and kind.reading.size):
        own = path.suffix[1:] if opencv().haveImageWriter(path.name) else "png"
        stored = encode_image(pixels, flags.encode_type or own)
    else:
        stored = content if flags.encoded else pixels
    return _Outcome(encode_datum(stored, label), pixels.shape, extras=extras_of(content))


def _store(
    path: Path,
    outcomes: Iterator[tuple[tuple[int, Entry], _Outcome]],
    listing: Path,
    root: str,
    flags: ConvertImageset,
    log: Log,
) -> int:
    count, first, batch = 0, None, []
    with LmdbWriter(path) if flags.backend == "lmdb" else LevelDbWriter(path) as writer:
        for (number, entry), outcome in outcomes:
            if outcome.fault:
                log.line("io.cpp:80", f"Could not open or find file {root}{entry.name}: {outcome.fault}", "E")
                continue
            if outcome.extras:
                log.warn(
                    "As in Caffe, images lose their transparency, further pages and bands, and all but 8 bits. "
                    "Some of these have such; `run` on the list itself keeps them."
                )
            first = first or outcome.shape
            if outcome.shape != first and flags.check_size:
                message = f"{entry.name} is {shown(outcome.shape)}, and the first image {shown(first)}"
                raise InputError(Problem(message, "add --resize_height and --resize_width", Place(listing, entry.line)))
            if outcome.shape != first:
                log.warn("The images differ in size. Training needs one: add --resize_height and --resize_width.")
            batch.append((f"{number:08d}_{entry.name}".encode()[:MAX_KEY_BYTES], outcome.datum))
            count += 1
            if count % _IMAGES_IN_A_TASK == 0:
                writer.write(batch)
                batch = []
            if count % _FILES_BETWEEN_LINES == 0:
                log.line("convert_imageset.cpp:147", f"Processed {count} files.")
        writer.write(batch)
    if count % _FILES_BETWEEN_LINES:
        log.line("convert_imageset.cpp:153", f"Processed {count} files.")
    return count
