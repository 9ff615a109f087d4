"""What lies in a folder, as far as names and first bytes tell."""

import os
import re
from contextlib import suppress
from pathlib import Path

from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.options import SplitName
from orchestrator.data.readers.folders import holds_image, is_workspace, visible
from orchestrator.data.readers.reader import recognise
from orchestrator.data.readers.tables import TABLE_SUFFIXES
from orchestrator.data.tables.titles import SPLIT_WORDS, words_in
from orchestrator.errors import InputError

CLASS_FILES = (
    "classes.txt",
    "synset_words.txt",
    "labels.txt",
    "class_names.txt",
    "categories.txt",
    "classes.csv",
    "class_dict.csv",
    "labelmap.txt",
    "label_colors.txt",
)
MASK_CLASS_FILES = ("_classes.csv", "labels.csv", "label_names.txt", "classes.json", "labels.json", "id2label.json")
_TEXTS = (".txt", ".lst", ".list", ".data", ".tab", ".psv", ".train", ".test")
_SHARD = re.compile(r"(.+[-_])\d+-of-\d+.*(\.parquet)")
_DEEPEST = 6


def is_paperwork(path: Path) -> bool:
    """What comes with a download or a project, and that nobody would take for data."""
    name = path.name.lower()
    is_ours = name.endswith((".schema.json", ".yaml", ".yml")) or is_workspace(path)
    return is_ours or (name.startswith(("readme", "licen", "notice", "citation", "copying")) and not path.is_dir())


def is_submission(path: Path) -> bool:
    """A competition's example of an answer."""
    return "submission" in path.name.lower() and not path.is_dir()


def folders_in(folder: Path) -> list[Path]:
    """Not stores, nor tables in parts."""
    found = (Path(entry.path) for entry in visible(folder) if entry.is_dir())
    return [path for path in found if not is_paperwork(path) and is_plain_folder(path)]


def is_plain_folder(path: Path) -> bool:
    with suppress(InputError, OSError):
        return recognise(path) == "folders"
    return False


def has_images(folder: Path, depth: int = _DEEPEST) -> bool:
    """Within so many levels of folders."""
    with suppress(OSError), os.scandir(folder) as entries:
        inner = []
        for count, entry in enumerate(entry for entry in entries if entry.name[0] != "."):
            if entry.is_dir():
                inner.append(Path(entry.path))
            elif is_sample_name(entry.name) or (count < 3 and holds_image(entry)):
                return True
        return depth > 0 and any(has_images(path, depth - 1) for path in inner if not is_workspace(path))
    return False


def image_folders(folder: Path) -> list[Path]:
    return [path for path in folders_in(folder) if has_images(path)]


def sources_in(folder: Path) -> list[Path]:
    """The lists, tables and stores. The shards of one table are one name with a `*`."""
    found: dict[Path, None] = {}
    for path in (Path(entry.path) for entry in visible(folder) if not is_sample_name(entry.name)):
        if not (is_paperwork(path) or is_submission(path) or path.name.endswith(".samples.csv")) and _is_source(path):
            shard = _SHARD.fullmatch(path.name)
            found[path.with_name(f"{shard[1]}*{shard[2]}") if shard else path] = None
    # A class file's name may be that of the only list.
    return [path for path in found if path.name not in CLASS_FILES or lists_images(path)]


def _is_source(path: Path) -> bool:
    with suppress(InputError, OSError):
        if path.suffix.lower() == ".json":  # Most are settings, or annotations of another kind.
            with path.open("rb") as file:
                return re.match(rb"\s*(\[\s*\{|\{.*\}\s*\n\s*\{)", file.read(2**16)) is not None
        reader = recognise(path)
        return reader != "folders" and (reader != "list" or path.suffix.lower() in (*_TEXTS, *TABLE_SUFFIXES))
    return False


def lists_images(path: Path) -> bool:
    with path.open("rb") as file:
        return any(map(is_sample_name, re.split(r"[\s,;\"]+", file.read(4096).decode("latin-1"))))


def split_of(path: Path) -> SplitName | None:
    """By a word in its name, as in `seg_train` or `TestImages`. A name with two means neither."""
    words = set(words_in(path.name))
    words |= {
        found[1] for word in words if (found := re.fullmatch("(train|test|val)(?:set|ing|data|images|imgs)", word))
    }
    splits = [split for split, names in SPLIT_WORDS.items() if words & {*names, *["trainval"] * (split == "train")}]
    return splits[0] if len(splits) == 1 and not {"labels", "idx"} <= words else None


def without_split(path: Path) -> list[str]:
    """The rest of its name."""
    every = {"trainval", *(word for words in SPLIT_WORDS.values() for word in words)}
    return [word for word in words_in(path.name) if word not in every]


def unwrapped(folder: Path) -> Path:
    """An archive often unpacks into a folder that holds nothing but another."""
    for _ in range(_DEEPEST):
        inner = [path for path in folders_in(folder) if has_images(path) or _holds_sources(path, 2)]
        if len(inner) != 1 or sources_in(folder) or _has_many_images(folder):
            break
        folder = inner[0]
    return folder


def _has_many_images(folder: Path) -> bool:
    """One or two are a preview."""
    return sum(is_sample_name(entry.name) for entry in visible(folder)) > 2


def _holds_sources(folder: Path, depth: int) -> bool:
    return bool(sources_in(folder)) or (
        depth > 0 and any(_holds_sources(inner, depth - 1) for inner in folders_in(folder))
    )
