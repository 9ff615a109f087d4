"""A pipeline and its overrides from the values that Python code has at hand."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from orchestrator.config.overrides import Override
from orchestrator.config.yaml_file import MAX_DEPTH
from orchestrator.data.memory import InMemory, holds_samples
from orchestrator.data.options import SplitName
from orchestrator.errors import InputError, Key, Problem
from orchestrator.options import shown

SOURCES = tuple(f"data.{split}" for split in get_args(SplitName))
"""The keys that take samples."""
_PLUGGED = '{"plugins": "layers.py"} among the overrides, and its name as a `type`'
_MOST_IN_A_LIST, _MOST_IN_A_MATRIX = 10**6, 64


def plain(value: Any, key: Key = ()) -> Any:
    """What a file could hold, from paths, tuples and NumPy values. Samples stay as they are, in an `InMemory`."""
    if len(key) > MAX_DEPTH:
        raise InputError(Problem(f"values are nested more than {MAX_DEPTH} deep", "nest them less deeply", key=key[:1]))
    if ".".join(map(str, key)) in SOURCES and holds_samples(value):
        return InMemory(value)
    if isinstance(value, type):
        message = f"a pipeline cannot hold the class {value.__name__}, nor any other code"
        fix = f"save a layer in a file, as `%%writefile layers.py` does in a notebook; then give {_PLUGGED}"
        raise InputError(Problem(message, fix, key=key))
    shape = getattr(value, "shape", ())
    if hasattr(value, "columns") or math.prod(shape) > (_MOST_IN_A_MATRIX if len(shape) > 1 else _MOST_IN_A_LIST):
        message = f"this key cannot take a {type(value).__name__} of {shown(shape)} values"
        raise InputError(Problem(message, f"samples are given whole, as one of {', '.join(SOURCES)}", key=key))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(item, (*key, str(name))) for name, item in value.items()}
    if isinstance(value, Sequence):
        return [plain(item, (*key, index)) for index, item in enumerate(value)]
    fix = "give numbers, text, paths, lists and mappings"
    raise InputError(Problem(f"a pipeline cannot hold a {type(value).__name__}", fix, key=key))


def override(key: object, value: Any) -> Override:
    return Override(str(key), plain(value, (str(key).lstrip("+"),)))
