"""What went wrong, where, and how to fix it; and how messages write names, lists and numbers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.spelling import nearest

Key = tuple[str | int, ...]
"""A path into the pipeline file, such as ("network", "layers", "conv1")."""


DAMAGED = "damaged"
"""The kind of problem of one sample that can only be replaced or removed."""


@dataclass(frozen=True)
class Place:
    file: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return str(self.file) if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Use:
    """Where a block of layers is used. Like a problem, it has a place or the key to look one up by."""

    block: str
    layer: str
    key: Key
    place: Place | None = None

    def __str__(self) -> str:
        return f"in the block `{self.block}`, used as `{self.layer}`" + (f" at {self.place}" if self.place else "")


@dataclass(frozen=True)
class Problem:
    """One mistake. Code that cannot know the line gives the `key`, and the pipeline's document looks it up."""

    message: str
    fix: str = ""
    place: Place | None = None
    key: Key = ()
    kind: str = ""
    """For code that treats some mistakes apart. Messages are for people, and may be reworded."""
    meant: Key = ()
    """For a mistyped key, the one that the fix suggests, so that it is not reported as missing too."""
    count: int = 1
    """How many samples it stands for."""
    uses: tuple[Use, ...] = ()
    """For a mistake inside blocks, from the innermost one outwards."""

    def __str__(self) -> str:
        where = self.place or ".".join(map(str, self.key))
        # A message may begin with its key, which a line does not show. Without a line, the key is the place too.
        headline = f"{where}: {self.message.removeprefix(f'{where}: ')}" if where else self.message
        return "\n  ".join([headline, *map(str, self.uses), *[f"fix: {self.fix}"] * bool(self.fix)])


@dataclass(frozen=True)
class Finding:
    """Something doubtful that does not stop a run."""

    kind: str
    count: int
    message: str
    files: tuple[str, ...] = ()

    @property
    def unnamed_files(self) -> tuple[str, ...]:
        """None where `files` are columns, which the message names."""
        return () if self.files and f"`{self.files[0][:60]}`" in self.message else self.files


class OrchestratorError(Exception):
    """Any failure that is explained to the user without a traceback."""

    exit_status = 1

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class InputError(OrchestratorError):
    """The pipeline file, the data or the command is at fault."""

    exit_status = 2


class RunError(OrchestratorError):
    """The input was valid, but the run failed: it diverged, or the disk filled."""


class Interrupted(KeyboardInterrupt):
    """A signal to stop. Not an `Exception`, so that it passes libraries that carry on after errors."""

    def __init__(self, signal_number: int, message: str = "Interrupted. Give the same command to go on.") -> None:
        super().__init__(signal_number, message)
        self.signal_number, self.exit_status = signal_number, 128 + signal_number
        self.message = message

    def __str__(self) -> str:
        return self.message


class Problems:
    """Gathers the mistakes of independent checks, so that all are reported at once."""

    def __init__(self, found: Iterable[Problem] = ()) -> None:
        self.found = list(found)

    def add(self, *problems: Problem) -> None:
        self.found.extend(problems)

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*dict.fromkeys(self.found))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest known one, else all of them."""
    names = list({name.casefold(): name for name in known}.values())
    if (meant := nearest(word, names)) is not None:
        return f"did you mean `{meant}`?"
    return "use one of: " + ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")


def printable(name: str) -> str:
    """A file's name need not be valid UTF-8; what is shown and stored must be."""
    return name if name.isascii() else name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def install_extra(extra: str) -> str:
    """It names the extra's own packages too: who installed a wheel or a git URL has no checkout."""
    from importlib.metadata import distributions

    declared = (need.partition(";") for own in distributions(name="orchestrator") for need in own.requires or ())
    packages = dict.fromkeys(f"'{package.strip()}'" for package, _, marker in declared if extra in marker)
    elsewhere = f"; without a checkout: pip install {' '.join(packages)}" if packages else ""
    return f"in the orchestrator checkout, run: pip install '.[{extra}]'{elsewhere}"


def missing_extra(extra: str, need: str, place: Place | None = None) -> InputError:
    return InputError(Problem(f"{need} needs the `{extra}` extra, orchestrator[{extra}]", install_extra(extra), place))


def listing(words: Iterable[object], limit: int = 6) -> str:
    shown = [str(word) for word in words]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def rounded(value: float, digits: int = 4) -> str:
    """To so many significant digits, but 120,000 and not 1.2e+05."""
    short = f"{value:.{digits}g}"
    return f"{value:,.0f}" if 1000 <= abs(float(short)) < 1e15 else short


def figure(value: float) -> str:
    """A metric. Below 10 it has four decimals, so that scores line up."""
    return f"{value:.4f}" if value == 0 or 0.001 <= abs(value) < 10 else rounded(value)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
