"""The `data` section while `init` works it out, and the layouts that each add what they recognise."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.data.options import DataOptions, Location, SplitName
from orchestrator.data.readers.arrays import looks_channels_last
from orchestrator.data.readers.reader import Request, recognise
from orchestrator.data.readers.tables import is_table, sheet_for
from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.errors import InputError, Place, Problem, printable
from orchestrator.formats.text import CsvWriter, read_text
from orchestrator.options import Shape
from orchestrator.registry import Registry
from orchestrator.system import command_line
from orchestrator.tasks.custom import AS_STORED
from orchestrator.tasks.task import TASKS, Task, task_named, task_names
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

if TYPE_CHECKING:
    from orchestrator.data.tables.sheet import Sheet

ROOT_KEYS: dict[SplitName, str] = {"train": "root", "val": "val_root", "test": "test_root"}
BY_FOLDER = "folder"
"""As `--label`: the outermost folders are the classes."""
_MOST_COMMANDS = 20


@dataclass
class Draft:
    given: Path
    folder: Path
    """Where the data lies: the given folder or one inside it, or the given file's."""
    out: Path
    labels: Sequence[str] = ()
    """From `--label`."""
    flags: Sequence[str] = ()
    """The command's other words, for a message that repeats it."""
    preset: str | None = None
    """From `--preset`."""
    sources: dict[SplitName, Path] = field(default_factory=dict)
    roots: dict[SplitName, Path] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    inputs: set[int] = field(default_factory=set)
    """The columns of train's table that hold pixels."""
    used: set[Path] = field(default_factory=set)
    """Files and folders that were read, beside the sources. The rest is named as left out."""
    notes: list[str] = field(default_factory=list)
    made: list[Path] = field(default_factory=list)
    """Files that were written beside the pipeline's."""
    sheets: dict[Path, "Sheet"] = field(default_factory=dict)
    hashes: FileHashes = field(default_factory=lambda: FileHashes(None, writable=False))
    """So that masks are read once."""
    is_settled: bool = False
    """Whether later layouts have nothing to add."""

    @property
    def train(self) -> Path | None:
        return self.sources.get("train")

    @property
    def task(self) -> Task | None:
        """Where it was asked for, or a layout has settled it."""
        return task_named(self.keys["task"]) if "task" in self.keys else None

    @property
    def mask_task(self) -> Task:
        return self.task or task_named(next(name for name in task_names() if TASKS[name].per_pixel))

    @property
    def may_be_masks(self) -> bool:
        return self.mask_task.per_pixel

    def settle_on_masks(self) -> None:
        self.keys["task"], self.is_settled = self.mask_task.labels.task, True

    def settle_layout(self, images: Shape, labels: Shape = ()) -> None:
        """Labels that are pictures show which axes are the height and the width."""
        sizes = (labels[1:3], labels[-2:]) if len(labels) > 2 and len(images) == 4 else ()
        if looks_channels_last(images) or (images[1:3] in sizes and images[2:] not in sizes):
            self.keys.setdefault("layout", "nhwc")

    def take(self, split: SplitName, location: Location) -> None:
        """One source, or one for each field."""
        if isinstance(location, dict):
            self.keys[split], location = location, location["data"]
        assert isinstance(location, Path)
        self.sources[split] = location

    @property
    def section(self) -> dict[str, Any]:
        sources = {split: self.sources[split] for split in SPLIT_WORDS if split in self.sources}
        roots: dict[str, Path] = {}
        for split, source in sources.items():
            if split in self.roots and self.roots[split] != roots.get("root", source.parent):
                roots[ROOT_KEYS[split]] = self.roots[split]
        section: dict[str, Any] = dict(sources.items(), **roots, **self.keys)
        return section | ({"columns": self.columns} if self.columns else {})

    def request(self, split: SplitName = "train", task: Task = AS_STORED, **more: Any) -> Request:
        titles = [label for label in self.labels if not label.isdigit() and label != BY_FOLDER]  # They show a header.
        columns: dict[str, Any] = (
            {"columns": {"label": titles} | self.columns} if titles and len(titles) == len(self.labels) else {}
        )
        options = DataOptions(**{"train": self.folder, "on_error": "skip"} | self.section | columns)
        return Request(options, task, self.hashes, Observer(), split, sheets=self.sheets, **more)

    def sheet(self, path: Path | None) -> "Sheet | None":
        """None for what is no table."""
        if path is None or path in self.sheets:
            return self.sheets[path] if path else None
        request, reader = self.request(), recognise(path)
        text = read_text(path, request.options.encoding) if reader == "list" else None
        is_one = reader == "table" or (text is not None and is_table(path, text, request))
        return sheet_for(path, request, text) if is_one else None

    def several(self, what: str, readings: Sequence[Sequence[object]], more: str = "") -> InputError:
        """Each reading is the words of a command that takes it: a path, or further flags."""

        def command(words: Sequence[object]) -> str:
            words = words if isinstance(words[0], Path) else [self.given, *words]
            asked = [] if "--label" in words else [word for label in self.labels for word in ("--label", label)]
            every = (shortened(word) if isinstance(word, Path) else str(word) for word in (*words, *asked, *self.flags))
            return printable(f"\n    orchestrator init {command_line(*every)}")

        fix = "give one of these" + "".join(map(command, readings[:_MOST_COMMANDS])) + f"\n    {more}" * bool(more)
        return InputError(Problem(what, fix, Place(shortened(self.given))))

    def make_table(self, titles: Sequence[str], rows: Iterable[Sequence[str]], root: Path | None, of: str) -> None:
        """For a layout that no key describes: its samples as one table beside the pipeline file."""
        path = self.out.absolute().with_suffix(".samples.csv")
        if path.exists() or path.is_symlink():
            raise InputError(
                Problem("this file exists, and is left as it is", "give another name with --out", Place(path))
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="") as file:
            self.made.append(path)
            CsvWriter(file).writerows(itertools.chain([titles], (map(printable, row) for row in rows)))
        self.used |= set(self.sources.values())
        self.sources, self.roots = {"train": path}, {"train": root} if root else {}
        self.columns.pop("path", None)
        self.notes.append(f"{path.name} lists the samples, from {of}. When those change, give `init` again.")


def shortened(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class Layout(NamedTuple):
    order: int
    """Below 50 they find the sources, from 50 the images, and from 70 the labels."""
    apply: Callable[[Draft], None]


LAYOUTS: Registry[Layout] = Registry("orchestrator.scaffold.layouts")


def layout(order: int) -> Callable[[Callable[[Draft], None]], Callable[[Draft], None]]:
    """Registers a function that adds to a draft what it recognises, and else does nothing."""

    def register(apply: Callable[[Draft], None]) -> Callable[[Draft], None]:
        LAYOUTS.register(apply.__name__)(Layout(order, apply))
        return apply

    return register
