"""Command lines as Caffe's tools read them: `-name value`, `--name=value`, `--name` and `--noname`, in any order."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, TypeVar

from pydantic import Field, ValidationError

from orchestrator.errors import InputError, Place, Problem, Problems, did_you_mean
from orchestrator.options import Options, Whole

_LOGGING_ONLY = {
    **dict.fromkeys(("logtostderr", "alsologtostderr", "colorlogtostderr", "log_prefix"), True),
    **dict.fromkeys(("v", "vmodule", "stderrthreshold", "logbufsecs", "logbuflevel", "max_log_size"), False),
}
"""Flags of Caffe's logging library that scripts give and that change nothing here, and whether each is a switch."""


class Flags(Options):
    """A tool's flags. The docstring of a subclass is the tool's help."""

    log_dir: str = Field("", description="Also write the log to a file in this folder. Default: GLOG_log_dir.")
    minloglevel: Whole | None = Field(None, description="1 shows only warnings. Default: GLOG_minloglevel.")

    arguments: ClassVar[tuple[str, ...]] = ()
    """The fields that are given by position, not as flags."""

    @classmethod
    def switches(cls) -> dict[str, bool]:
        """For each flag, whether it takes no value."""
        own = {name: field.annotation is bool for name, field in cls.model_fields.items() if name not in cls.arguments}
        return own | _LOGGING_ONLY

    @classmethod
    def usage(cls, tool: str) -> str:
        names = [
            name.upper() if cls.model_fields[name].is_required() else f"[{name.upper()}]" for name in cls.arguments
        ]
        return " ".join(["orchestrator caffe", tool, "[FLAGS]", *names])

    @classmethod
    def help(cls, tool: str) -> str:
        lines = [f"Usage: {cls.usage(tool)}", "", f"  {cls.__doc__}", ""]
        for name, field in sorted(cls.model_fields.items(), key=lambda item: item[0] in Flags.model_fields):
            shown = name.upper() if name in cls.arguments else f"--{name}"
            silent = field.is_required() or field.default in ("", None)
            lines.append(f"  {shown:<17}{field.description}" + ("" if silent else f" [{str(field.default).lower()}]"))
        return "\n".join(lines)


Parsed = TypeVar("Parsed", bound=Flags)


def parse_flags(model: type[Parsed], tool: str, words: Sequence[str]) -> Parsed:
    problems, given, positional = Problems(), {}, list[str]()
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            positional += remaining
        elif word.startswith("-") and word != "-":
            with problems.gather():
                name, value = _flag(word, remaining, model.switches())
                given[name] = value
        else:
            positional.append(word)
    problems.raise_any()
    usage = f"usage: {model.usage(tool)}; --help lists the flags"
    if extra := positional[len(model.arguments) :]:
        fix = "write a switch's value with `=`, as in --shuffle=false" if extra[0] in ("true", "false") else usage
        raise InputError(Problem(f"`{tool}` does not expect `{extra[0]}`", fix))
    values = {name: value for name, value in given.items() if name in model.model_fields}
    try:
        return model.model_validate(values | dict(zip(model.arguments, positional, strict=False)))
    except ValidationError as error:
        for detail in error.errors():
            name = str(detail["loc"][0])
            shown = name.upper() if name in model.arguments else f"--{name}"
            if detail["type"] == "missing":
                problems.add(Problem(f"`{tool}` needs {shown}", usage))
            else:
                fix = detail.get("ctx", {}).get("fix") or str(model.model_fields[name].description)
                problems.add(Problem(detail["msg"], fix, Place(f"{shown}={detail['input']}")))
        raise InputError(*problems.found) from None


def _flag(word: str, following: Iterator[str], switches: dict[str, bool]) -> tuple[str, str]:
    name, has_value, value = word.lstrip("-").partition("=")
    name = name.replace("-", "_")
    if name not in switches:
        negated = name.removeprefix("no").removeprefix("_")
        if switches.get(negated) and not has_value:
            return negated, "false"
        known = (f"--{each}" for each in switches if each not in _LOGGING_ONLY)
        raise InputError(Problem(f"there is no flag `--{name}`", did_you_mean(f"--{name}", known)))
    if has_value or switches[name]:
        return name, value if has_value else "true"
    if (next_word := next(following, None)) is None:
        raise InputError(Problem(f"`--{name}` needs a value", f"write --{name}=VALUE"))
    return name, next_word
