"""The base class and value types of every section of the pipeline file."""

import glob
import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError, core_schema

from orchestrator.errors import did_you_mean, printable
from orchestrator.spelling import nearest

Shape = tuple[int, ...]
"""Sizes in Caffe's order: channels, height, width."""

Found = TypeVar("Found")

RUN_ID = re.compile(r"(?=.{8})[0-9]+e[0-9]+")
"""One id in seventy begins like this, and nobody writes a number so."""
THOUSANDS_OR_WHOLE = re.compile(r"[-+]?[1-9][0-9]{0,2}\.000")
"""1.000 is a thousand in much of Europe. It is kept as text, so that a key for a whole number can refuse it."""


class Options(BaseModel):
    # Validators are built on first use, which keeps imports quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_default=False)


def keyed(options: BaseModel, always: Collection[str] = ()) -> dict[str, Any]:
    """Settings as they enter a stage's key: by their public names, and only where they are not at their default.

    So a new option changes no key. `always` are the names that release 1.0 hashed at any value; never add to them.
    """
    changed = options.model_dump(mode="json", exclude_defaults=True)
    return {name: value for name, value in options.model_dump(mode="json").items() if name in changed or name in always}


def shown(shape: Shape) -> str:
    return "×".join(map(str, shape)) or "1"


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_map(shape: Shape) -> bool:
    """Whether it spreads over several axes, as pixels do. A Datum gives even a vector three."""
    return sum(size > 1 for size in shape) > 1


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Nested settings with every text changed."""
    if isinstance(value, dict):
        return {name: each_text(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def found_in(value: Any, kind: type[Found]) -> Iterator[Found]:
    """The values of one type in nested settings."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from found_in(item, kind)
    elif isinstance(value, kind):
        yield value


def mistake(message: str, fix: str, at: str | None = None, meant: str | None = None) -> PydanticCustomError:
    """The error for a validator to raise. In a model's validator, `at` names the key whose line to show.

    If that key is mistyped, `meant` is the one that the fix suggests.
    """
    context = {"message": printable(message), "fix": fix, "at": at, "meant": meant}
    return PydanticCustomError("mistake", "{message}", context)


class Written(str):
    """Text from a file that remembers the file's folder, in case it is a relative path."""

    folder: Path

    @classmethod
    def within(cls, folder: Path, text: str) -> Self:
        written = cls(text)
        written.folder = folder
        return written


def anchored(value: Any) -> Path:
    """A path as the user meant it: relative to the file that holds it, else to the current folder."""
    if isinstance(value, bool) or not isinstance(value, str | int | Path) or value == "":
        raise mistake(f"expected a path, got {value!r}", "give the path of a file or folder")
    folder = value.folder if isinstance(value, Written) else Path.cwd()
    path = Path(str(value).replace("\\", "/"))
    try:
        return folder / path.expanduser()
    except RuntimeError:  # ~name is no user's home, so it is a file's name.
        return folder / path


def matching(path: Path) -> list[Path]:
    """The path if it exists, and else the files that a `*` in its name stands for."""
    if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long.
        return [path]
    return list(path.parent.glob("*".join(map(glob.escape, re.split(r"\*+", path.name))))) if "*" in path.name else []


def existing(value: Any) -> Path:
    path = anchored(value)
    if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long.
        return path
    if isinstance(value, Written) and os.path.exists(value):  # noqa: PTH110
        fix = f"paths in a file are relative to that file, not to the current folder: write {Path(value).absolute()}"
    elif near := _nearest_name(path):
        fix = did_you_mean(path.name, [near])
    else:
        fix = "correct the path; it is relative to the file that holds it, or in an override to the current folder"
    raise mistake(f"`{value}` does not exist; looked for {path}", fix)


def _nearest_name(path: Path) -> str | None:
    try:
        return nearest(path.name, [entry.name for entry in path.parent.iterdir()])
    except (OSError, ValueError):
        return None


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise mistake(f"expected a number, got {str(value).lower()}", "write a number, such as 0.01, 1e-3 or 1/255")
    if not isinstance(value, str | float):
        return value
    numerator, slash, denominator = str(value).partition("/")
    try:
        number = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not math.isfinite(number):
        raise mistake(f"expected a number, got `{value}`", "write a number with a point, such as 0.01, 1e-3 or 1/255")
    return number


def as_number(value: Any) -> float | None:
    """A value as written, before its section is checked. None for anything but a number."""
    try:
        return float(_number(value))
    except (PydanticCustomError, TypeError, OverflowError):
        return None


def whole(value: Any) -> Any:
    if isinstance(value, str) and THOUSANDS_OR_WHOLE.fullmatch(value):
        fix = f"write {value.replace('.', '')} or {value.partition('.')[0]}"
        raise mistake(f"the point in `{value}` could mark thousands or decimals", fix)
    if isinstance(value, bool):
        raise mistake(f"expected a whole number, got {str(value).lower()}", "write a whole number")
    return value


def as_list(value: Any) -> Any:
    """For a key that takes one value or a list."""
    return value if isinstance(value, list | tuple) else [value]


def spelled(value: Any, names: Sequence[str]) -> str:
    """Accepts any letter case, and suggests the nearest name."""
    for name in names:
        if name.casefold() == str(value).casefold():
            return name
    raise mistake(f"`{value}` is not a known value", did_you_mean(str(value), names))


def one_of(*names: str) -> BeforeValidator:
    """For a `Literal` field."""
    return BeforeValidator(lambda value: spelled(value, names))


ExistingPath = Annotated[Path, BeforeValidator(existing)]
Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(whole)]
Count = Annotated[int, Field(ge=1), BeforeValidator(whole)]


@dataclass(frozen=True)
class NameIn:
    """For a `str` field whose values register themselves, and so are known only when it is used."""

    names: Callable[[], Sequence[str]]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_before_validator_function(
            lambda value: spelled(value, self.names()), handler(source)
        )

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        return {"enum": list(self.names()), "type": "string"}
