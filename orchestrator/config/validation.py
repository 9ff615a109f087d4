"""Pydantic's verdict on a section, in the user's words."""

import re
import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator.config.document import dotted, value_at
from orchestrator.config.merging import copied
from orchestrator.errors import Key, Problem, did_you_mean
from orchestrator.spelling import nearest

Model = TypeVar("Model", bound=BaseModel)

_ROUNDS = 6
MOST_MISTAKES = 100
"""Of one look at one section."""
_OTHER_NAMES = {
    **dict.fromkeys(("lr", "learning_rate"), "base_lr"),
    **dict.fromkeys(("optimizer", "optimiser", "solver_type"), "type"),
    **dict.fromkeys(("batch", "bs"), "batch_size"),
    **dict.fromkeys(("iterations", "steps"), "max_iter"),
    **dict.fromkeys(("validation", "valid"), "val"),
    **dict.fromkeys(("size", "image_size"), "resize"),
    "model": "network",
    "dataset": "data",
    "folder": "train",
    "flip": "mirror",
}
"""What other tools call our keys."""
_EXPECTED = {
    "int": ("a whole number", "write digits only, such as 3000"),
    "float": ("a number", "write a number with a point, such as 0.01 or 1e-3"),
    "bool": ("true or false", "write true or false"),
    "string": ("text", "put the value in quotes"),
    "list": ("a list", "write it in square brackets, such as [1, 2]"),
    "tuple": ("a list", "write it in square brackets, such as [1, 2]"),
    "dict": ("keys with values", "write `key: value` lines below it, indented, each with a space after the colon"),
}
_EXPECTED["model"] = _EXPECTED["dict"]
_BOUNDS = {"gt": "more than", "ge": "at least", "lt": "less than", "le": "at most"}


def validate(model: type[Model], content: Any, key: Key) -> tuple[Model | None, list[Problem]]:
    """Every mistake, and the model made of what is left without them, so that later checks can still run."""
    problems: list[Problem] = []
    spoiled: set[Key] = set()  # Already reported as wrong or mistyped, so not to be reported as missing too.
    content = {} if content is None else copied(content)
    for _ in range(_ROUNDS):
        try:
            return model.model_validate(content), problems
        except ValidationError as error:
            by_path = _by_path(error.errors(include_url=False)[:MOST_MISTAKES], content)
        dropped, mended, found = [], False, []
        for path, errors in by_path.items():
            kind = errors[0]["type"]
            if kind == "string_type" and len(errors) == 1 and type(errors[0]["input"]) is int and path:
                value_at(content, path[:-1])[path[-1]] = str(errors[0]["input"])  # A column or an array called 2024.
                mended = True
                continue
            if kind == "extra_forbidden":
                found.append(unknown_key((*key, *path), known_keys(model, path[:-1])))
            else:
                found.append(_explain(errors, (*key, *path)))
            if kind != "missing":
                dropped.append(path)
        spoiled |= {each.meant for each in found if each.meant}
        problems += [each for each in found if each.key not in spoiled or _has(content, each.key[len(key) :])]
        dropped = [path for path in map(_droppable, dropped) if path and _has(content, path)]
        if not dropped and not mended:
            break
        for path in dropped:
            spoiled.add((*key, *path))
            if _has(content, path):
                del value_at(content, path[:-1])[path[-1]]
    return None, list(dict.fromkeys(problems))


def our_name(name: str) -> str:
    return _OTHER_NAMES.get(name, name)


def unknown_key(key: Key, known: list[str]) -> Problem:
    where = f" in `{dotted(key[:-1])}`" if len(key) > 1 else ""
    typed = str(key[-1])
    name = our_name(typed) if our_name(typed) in known else typed
    fix = did_you_mean(name, known) if known else "remove it; `orchestrator schema --markdown` lists every key"
    near = nearest(name, known)
    if (outer := typed.partition(".")[0]) != typed and outer in known:  # As messages and overrides spell a key.
        *sections, last = typed.split(".")
        nested = "".join(f"\n    {'  ' * depth}{each}:" for depth, each in enumerate([*sections, last]))
        fix, near = f"in a file, each part goes on a line of its own, in the section that is there:{nested} ...", None
    return Problem(f"unknown key `{key[-1]}`{where}", fix, key=key, meant=(*key[:-1], near) if near else ())


def _by_path(errors: list[ErrorDetails], content: Any) -> dict[Key, list[ErrorDetails]]:
    """A union reports once for each of its members: only those that got furthest into the value are kept."""
    by_path: dict[Key, list[ErrorDetails]] = {}
    for error in errors:
        by_path.setdefault(_path(error, content), []).append(error)
    parents = {path[:length] for path in by_path for length in range(len(path))}
    return {
        path: errors
        for path, errors in by_path.items()
        if path not in parents or any(error["type"] == "mistake" for error in errors)
    }


def _path(error: ErrorDetails, content: Any) -> Key:
    """Pydantic's location, without the names of unions' members."""
    path: Key = ()
    for part in error["loc"]:
        if _has(content, (*path, part)):
            path = (*path, part)
    if error["type"] == "missing":
        return (*path, error["loc"][-1])
    at = error.get("ctx", {}).get("at")
    return (*path, at) if at else path


def _explain(errors: list[ErrorDetails], key: Key) -> Problem:
    # A member of a union that took the value's type and still refused it knows best what is wrong.
    error = min(errors, key=lambda error: (error["type"].endswith(("_type", "_parsing")), error["type"] != "mistake"))
    kind, context, got = error["type"], error.get("ctx", {}), _shown(error["input"])
    if kind == "missing" and isinstance(key[-1], str):
        where = f" under `{dotted(key[:-1])}`" if len(key) > 1 else ""
        return Problem(f"`{dotted(key)}` is missing", f"add `{key[-1]}:`{where}", key=key)
    if kind == "missing":
        key, message, fix = key[:-1], f"the list {got} is too short", "add the missing entries"
    elif kind == "mistake":
        message, fix = context["message"], context["fix"]
    elif bound := next((name for name in _BOUNDS if name in context), None):
        limit = f"{_BOUNDS[bound]} {context[bound]:g}"
        message, fix = f"must be {limit}, got {got}", f"give a value of {limit}"
    elif kind in {"too_short", "too_long"}:
        limit = f"at least {context['min_length']}" if kind == "too_short" else f"at most {context['max_length']}"
        message, fix = f"needs {limit} entries, got {got}", "correct the list; decimals take a point, not a comma"
    elif kind in {"literal_error", "union_tag_invalid"}:
        value = str(context.get("tag", error["input"]))
        known = re.split(", | or ", context.get("expected") or context["expected_tags"])
        message, fix = f"`{value}` is not a known value", did_you_mean(value, (name.strip("'") for name in known))
    elif kind.split("_")[0] in _EXPECTED:
        expected = [_EXPECTED[name] for each in errors if (name := each["type"].split("_")[0]) in _EXPECTED]
        message = f"expected {' or '.join(dict.fromkeys(what for what, _ in expected))}, got {got}"
        fix = expected[0][1]
    else:
        message, fix = f"{error['msg']}, got {got}", "`orchestrator schema --markdown` says what each key takes"
    meant = (*key[:-1], context["meant"]) if context.get("meant") else ()
    return Problem(f"{dotted(key)}: {message}" if key else message, fix, key=key, meant=meant)


def _shown(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"`{value}`" if isinstance(value, str | int | float) else reprlib.repr(value)


def known_keys(model: type[BaseModel], path: Key) -> list[str]:
    """The fields of the model nested at `path`, if there is one."""
    kind: Any = model
    for part in path:
        field = getattr(kind, "model_fields", {}).get(part)
        kind = field.annotation if field else None
    return list(getattr(kind, "model_fields", ()))


def _droppable(path: Key) -> Key:
    """A list goes whole: without one entry it would mean something else."""
    return path[: next((index for index, part in enumerate(path) if isinstance(part, int)), len(path))]


def _has(content: Any, path: Key) -> bool:
    for part in path:
        parts = content if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ()
        if part not in parts:
            return False
        content = content[part]
    return True
