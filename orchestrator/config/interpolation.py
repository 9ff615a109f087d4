"""`${solver.base_lr}` and `${oc.env:NAME}`, in OmegaConf's grammar.

OmegaConf's own containers are not used: they would forget which file a path came from, work out a value again
at each use, and run any resolver that the calling program has registered.
"""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.config.document import Document, dotted
from orchestrator.config.overrides import split_key
from orchestrator.config.yaml_file import MAX_BYTES, MAX_DEPTH
from orchestrator.errors import InputError, Key, Problem, did_you_mean
from orchestrator.options import Written, each_text
from orchestrator.passwords import SECRET_NAME, hide_passwords
from orchestrator.spelling import nearest

_LONGEST = 10_000
_INTERPOLATION = re.compile(r"(?<!\\)\$\{(?:[^{}]|\{[^{}]*\})*\}")
_FIRST_MARK = 0xF0000
_UNMARKED = re.compile("[^\U000f0000-\U000fffff]+|^$")


def resolve(document: Document, now: datetime | None = None) -> None:
    """A value that cannot be resolved becomes a problem, and null."""
    resolver = _Resolver(document, now or datetime.now())
    document.content = {name: resolver.value((name,), item) for name, item in document.content.items()}
    if isinstance(tracking := document.content.get("tracking"), dict):  # All but its address is only there to be shown.
        shown = {name: value for name, value in tracking.items() if name != "uri"}
        tracking |= each_text(shown, lambda text: _without(resolver.secrets, text))


def _without(secrets: set[str], value: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        edge = "" if len(secret) > 5 else r"[^\W_]"  # A short one is also a part of ordinary words.
        value = re.sub(f"(?<!{edge}){re.escape(secret)}(?!{edge})" if edge else re.escape(secret), "***", value)
    return value


def escaped(text: str) -> str:
    """What a file must hold to give this text: backslashes are special only before `${`."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def without_written_passwords(text: str) -> str:
    """`${oc.env:DB_PASSWORD}` is no password, and stays. A default in it is one."""
    found: dict[int, str] = {}

    def marked(match: re.Match[str]) -> str:
        """One private letter, since the colon in it would pass for an address's."""
        found[mark := _FIRST_MARK + len(found)] = hide_passwords(match[0])
        return chr(mark)

    def hidden(secret: str) -> str:
        for mark in found.keys() & map(ord, secret):
            found[mark] = re.sub(r",[^${}]+\}", ",***}", found[mark])
        return _UNMARKED.sub("***", secret)

    return hide_passwords(_INTERPOLATION.sub(marked, text), hidden).translate(found)


class _Resolver:
    def __init__(self, document: Document, now: datetime) -> None:
        self._document = document
        self._resolved: dict[Key, Any] = {}
        self._under_way: list[Key] = []
        self._copied = 0
        self._now = now
        self.secrets: set[str] = set()
        """The values of the environment's tokens and passwords that were read."""

    def value(self, key: Key, raw: Any) -> Any:
        if isinstance(raw, dict):
            return {name: self.value((*key, name), item) for name, item in raw.items()}
        if isinstance(raw, list):
            return [self.value((*key, index), item) for index, item in enumerate(raw)]
        if not isinstance(raw, str) or ("${" not in raw and raw != "???"):
            return raw
        if key in self._under_way:
            raise _failure("its interpolation leads back to itself", "give one of the keys a plain value")
        if key not in self._resolved:
            self._under_way.append(key)
            try:
                self._resolved[key] = self._interpolated(key, raw)
            except InputError as error:
                self._resolved[key] = None
                self._document.problems += [
                    self._document.place(Problem(f"{dotted(key)}: {problem.message}", problem.fix, key=key))
                    for problem in error.problems
                ]
            self._under_way.pop()
        return self._resolved[key]

    def _interpolated(self, key: Key, text: str) -> Any:
        from omegaconf.errors import OmegaConfBaseException
        from omegaconf.grammar_parser import parse
        from omegaconf.grammar_visitor import GrammarVisitor

        if text == "???":
            raise _failure("`???` stands for a value that must be given", f"add {dotted(key)}=... to the command")
        if self._copied > MAX_BYTES:  # Already reported.
            return None
        if len(self._under_way) > MAX_DEPTH // 2 or len(text) > _LONGEST or sum(map(text.count, "{[")) > MAX_DEPTH:
            raise _failure("its interpolation is too long or too deep", "write the value out")
        referred: list[Any] = []

        def look_up(path: str, memo: Any) -> Any:
            referred.append(self._look_up(key, path))
            return referred[-1]

        try:
            value = GrammarVisitor(look_up, self._call, None).visit(parse(text))
        except OmegaConfBaseException:
            fix = r"write ${section.key} or ${oc.env:NAME,default}; \${ is a plain ${"
            raise _failure("this is not a valid interpolation", fix) from None
        if None in referred:
            return None
        # A path that starts with another key's is relative to whatever that one is relative to.
        origin = referred[0] if referred and text.startswith("${") else text
        return Written.within(origin.folder, value) if isinstance(origin, Written) and isinstance(value, str) else value

    def _look_up(self, key: Key, path: str) -> Any:
        relative = path.lstrip(".")
        base = key[: len(relative) - len(path)] if relative != path else ()
        target = split_key(self._document.content, dotted((*base, relative)))
        value: Any = self._document.content
        for depth, part in enumerate(target, 1):
            known = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
            if part not in known:
                fix = f"give `{dotted(target)}`: defaults cannot be referred to"
                if near := nearest(str(part), map(str, known)):
                    fix = did_you_mean(str(part), [near])
                raise _failure(f"`${{{path}}}` names a key that is not given", fix)
            value = value[part]
            if isinstance(value, str) or depth == len(target):
                value = self.value(target[:depth], value)
        self._copied += len(str(value))
        if self._copied > MAX_BYTES or (isinstance(value, dict | list) and len(key) + _depth(value) > MAX_DEPTH):
            message = f"with its interpolations written out, the file is over 1 MB or {MAX_DEPTH} levels"
            raise _failure(message, "use fewer interpolations")
        return value

    def _call(self, name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> Any:
        if name == "oc.env" and len(args) in {1, 2}:
            if str(args[0]) not in os.environ and len(args) == 1:
                fix = f"set it, or give a default: ${{oc.env:{args[0]},default}}"
                raise _failure(f"the environment variable {args[0]} is not set", fix)
            if SECRET_NAME.search(str(args[0])) and (secret := os.environ.get(str(args[0]))):
                self.secrets.add(secret)
            return os.environ.get(str(args[0]), args[-1])
        if name == "now" and len(args) == 1:
            return self._now.strftime(str(args[0]))
        if name == "hydra" and args == ("runtime.cwd",):
            return str(Path.cwd())
        fix = "use ${section.key}, ${oc.env:NAME}, ${oc.env:NAME,default}, ${now:%Y-%m-%d} or ${hydra:runtime.cwd}"
        raise _failure(f"this use of the resolver `{name}` is not supported", fix)


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _failure(message: str, fix: str) -> InputError:
    return InputError(Problem(message, fix))
