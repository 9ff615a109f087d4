"""Overrides as people type them: Hydra's grammar, widened so that any name and any path can be given as it is."""

import itertools
import math
import os
import re
import string
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Any
from urllib.parse import quote, unquote

from orchestrator.config.locating import group_options, is_group, named_pipelines
from orchestrator.config.overrides import Override
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.options import RUN_ID, THOUSANDS_OR_WHOLE
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.run_options import MAX_TRIALS
from orchestrator.sweeps.interval import Interval
from orchestrator.sweeps.trials import MISTYPED_PIPELINE, NEVER_SWEPT, Axis
from orchestrator.workspace.standings import REPEATS

_FUNCTION = re.compile(r"(choice|range|interval|glob|sort|shuffle|tag|int|float|bool|str)\(")
INTERVAL = re.compile(r"\s*((tag|int|float)\s*\([^()]*)*interval\s*\(")
_INNER_INTERVAL = re.compile(r"[^'\"]*[,(\[{:]\s*interval\s*\(")
_NO_TEXT = re.compile(r"(?<![^,\[( ])(?=[-+.\d]|(?:true|false|inf|nan)\b(?!\()).", re.IGNORECASE)
"""The first letter of what Hydra may read as a number or a flag."""
_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)\b)[A-Za-z/][\w./-]*", re.ASCII)
"""To Hydra, nothing but a text."""
_CONSTANTS = {"true": True, "false": False, "null": None}
_KEPT = string.punctuation.replace("%", "") + " \t"


class _GrammarError(ValueError):
    """Hydra's, under a name that can be caught without loading it."""


def parse_overrides(
    texts: Iterable[str], multirun: bool, config_dir: Path | None = None
) -> tuple[list[Axis], list[Problem]]:
    """The values that each key takes, in order. Of two overrides of one key, the later counts."""
    axes: dict[str, Axis] = {}
    problems = Problems()
    for text in _rejoined(texts):
        with problems.gather():
            axis = _parse(text, multirun, config_dir)
            if not isinstance(axis[0].value, dict):
                axes.pop(axis[0].key, None)
            axes[text if isinstance(axis[0].value, dict) else axis[0].key] = axis
    return list(axes.values()), problems.found


def _rejoined(texts: Iterable[str]) -> list[str]:
    """The shell cuts `a = 1` into three words, which are one mistake."""
    joined: list[str] = []
    for text in texts:
        if joined and (text.startswith("=") or joined[-1].endswith(" =")):
            joined[-1] += f" {text}"
        else:
            joined.append(text)
    return joined


def _parse(text: str, multirun: bool, config_dir: Path | None) -> Axis:
    def refuse(message: str, fix: str, meant: str | None = None) -> InputError:
        kind = MISTYPED_PIPELINE if meant or (key == "pipeline" and equals) else ""
        return InputError(Problem(message, fix, Place(hide_passwords(text)), kind=kind))

    key, equals, typed = text.partition("=")
    if text.startswith("~") and not text.startswith("~/"):
        return [Override(key[1:], None)]
    key = key.lstrip("+")
    if not equals or not key or key.endswith(" "):
        meant = f"pipeline={text}" if text in named_pipelines() or text.endswith((".yaml", ".yml")) else None
        fix = f"did you mean `{meant}`?" if meant else "put no spaces around the ="
        raise refuse("an override is key=value", fix, meant)
    if key == "plugins" and typed.startswith("[") and typed.endswith("]") and not _exists(typed):
        return [Override(key, [_text(item.strip()) for item in typed[1:-1].split(",") if item.strip()])]
    if key in NEVER_SWEPT and key != "dry_run":  # A comma in it is only a comma.
        return [Override(key, None if typed == "null" else _text(typed))]
    if THOUSANDS_OR_WHOLE.fullmatch(typed) or RUN_ID.fullmatch(typed):
        return [Override(key, typed)]
    if INTERVAL.match(typed) and not _exists(typed):
        if not multirun:
            raise refuse("an interval gives many values", "to search it, add -m and trials=16")
        if key in {"pipeline", *REPEATS, *NEVER_SWEPT} or is_group(key, config_dir):
            raise refuse("this key has no best value between two others", f"list its values, as in {key}=a,b,c")
        return [Override(key, _interval(typed, refuse))]
    if multirun and _INNER_INTERVAL.match(typed) and not _exists(typed):
        fix = "give it a dotted key of its own, as in 'solver.base_lr=tag(log,interval(1e-5,1))'"
        raise refuse("an interval cannot be a part of a list, a mapping or another function", fix)
    try:
        values, swept = _values(key, typed, config_dir)
    except (RecursionError, ValueError) as error:
        if _FUNCTION.match(typed) and not _exists(typed):
            fix = "write a sweep as a,b,c or with choice(a,b), range(1,4), glob(*), sort(...) or shuffle(...)"
            raise refuse(f"Hydra cannot list these values: {str(error).splitlines()[0]}", fix) from None
        swept = multirun and "," in typed and not typed.startswith(("[", "{"))
        values = [_single(item) for item in typed.split(",")] if swept else [typed]
    is_misread = "${" in typed or "\\\\" in typed  # Hydra takes the start of a Windows share for an escape.
    if _exists(typed) and (swept or is_misread or type(values[0]) not in {str, int, bool, NoneType}):
        values, swept = [typed if key == "pipeline" else typed.replace("${", r"\${")], False
    if swept and (not multirun or key in NEVER_SWEPT):
        fix = f"to sweep them add -m; a list is {key}=[a,b], a decimal takes a point, and one text is \"{key}='a,b'\""
        raise refuse("this gives several values", "give one value" if key in NEVER_SWEPT else fix)
    if not values or len(values) > MAX_TRIALS:
        raise refuse(f"this gives {'too many' if values else 'no'} values", f"sweep from 1 to {MAX_TRIALS} values")
    return [Override(key, value) for value in values]


def _interval(typed: str, refuse: Callable[[str, str], InputError]) -> Interval:
    try:
        parsed = _parsed(quote(typed, _KEPT, errors="surrogateescape")).value()
    except (_GrammarError, RecursionError):
        parsed = None
    low, high = getattr(parsed, "start", math.nan), getattr(parsed, "end", math.nan)
    if not math.isfinite(high - low) or re.search("true|false", typed, re.IGNORECASE):  # To Hydra, those are 1 and 0.
        fix = "write interval(0,0.5), int(interval(16,256)) or tag(log,interval(1e-5,1))"
        raise refuse("an interval is two finite numbers", fix)
    if unknown := sorted(tag for tag in parsed.tags if tag.lower() != "log"):
        raise refuse(f"`{unquote(unknown[0])}` is not a known tag", "the only one is `log`: tag(log,interval(1e-5,1))")
    interval = Interval(low, high, log=bool(parsed.tags), whole=isinstance(low, int))
    if low > high:
        raise refuse("the interval's ends are reversed", f"write {replace(interval, low=high, high=low)}")
    if math.isclose(low, high):
        raise refuse(f"both ends of the interval are {low:g}", "give that one value, or a wider interval")
    if interval.log and low <= 0:
        fix = f"start it above 0, such as at {1 if interval.whole else '1e-6'}, or leave out tag(log,...)"
        raise refuse("a logarithmic interval cannot reach 0", fix)
    return interval


def _values(key: str, typed: str, config_dir: Path | None = None) -> tuple[list[Any], bool]:
    """Hydra's lexer knows only ASCII, so other letters pass through it percent-encoded."""
    is_name = key == "pipeline" or is_group(key, config_dir)
    # Many commands have no other values than these, and so are spared Hydra's start.
    if _WORD.fullmatch(typed) or (typed in _CONSTANTS and not is_name):
        return [_CONSTANTS.get(typed, typed)], False
    from hydra.core.override_parser.types import Glob

    encoded = quote(typed, _KEPT, errors="surrogateescape")
    if is_name and not re.search(r"\{|range\(", typed):
        encoded = _NO_TEXT.sub(lambda letter: f"%{ord(letter[0]):02X}", encoded)  # The file 0.10 is not 0.1.
    parsed = _parsed(encoded)
    if not parsed.is_sweep_override():
        return [_plain(parsed.value())], False
    if isinstance(glob := parsed.value(), Glob):
        options = group_options(key, config_dir) if is_group(key, config_dir) else {}
        names = named_pipelines() if key == "pipeline" else options
        return list(Glob(_plain(glob.include), _plain(glob.exclude)).filter(list(names))), True
    values = [_plain(value) for value in itertools.islice(parsed.sweep_iterator(), MAX_TRIALS + 1)]
    if parsed.is_range_sweep():  # Steps of 0.1 add up to 0.30000000000000004.
        values = [float(f"{value:.12g}") if isinstance(value, float) else value for value in values]
    return values, True


def _parsed(encoded: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_override(f"key={encoded}")
    except HydraException as error:
        raise _GrammarError(error) from None


def _single(typed: str) -> Any:
    try:
        values, swept = _values("", typed)
    except _GrammarError:
        return typed
    return typed if swept else values[0]


def _text(typed: str) -> str:
    return str(_single(typed)) if typed.startswith(("'", '"')) else typed


def _plain(value: Any) -> Any:
    from hydra.core.override_parser.types import QuotedString

    if isinstance(value, dict):
        return {str(_plain(name)): _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, QuotedString):
        value = value.text
    return unquote(value, errors="surrogateescape") if isinstance(value, str) else value


def _exists(typed: str) -> bool:
    return os.path.exists(os.path.expanduser(typed))  # noqa: PTH110, PTH111 - these take any text without raising.
