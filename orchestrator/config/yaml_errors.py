"""What editors, web pages and input methods do to YAML: mended where the meaning is plain, else explained."""

import re
from pathlib import Path

import yaml
from yaml.composer import ComposerError
from yaml.parser import ParserError

from orchestrator.errors import Place, Problem

_WIDE_SPACE = "\u00a0\u2007\u202f\u3000"
_PATH_KEYS = "root|train|val|test|classes|file|prototxt|weights"
_MENDS = [
    ("\u200b", ""),
    (r"^```\w*[ ]*$", ""),
    (r"^([ \t]*[\w./-]+) ?：[ ]*", r"\1: "),
    (rf"(?<=[:,-])[{_WIDE_SPACE}]|[{_WIDE_SPACE}](?=[ \t]*(?:#|$))", " "),
    # In double quotes, the \t of "data\train.txt" would be a tab. Doubled backslashes and \u6570 are meant as escapes.
    (
        rf'((?:{_PATH_KEYS}): +)"(?![^"\n]*\\(?:\\|u[0-9a-fA-F]{{4}}|x[0-9A-F]{{2}}))([^"\'\n\\]*\\[^"\'\n]*)"',
        r"\1'\2'",
    ),
]
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_QUOTED = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_ADD_COLON = "write `key: value`, with a colon and then a space"
_RENAME_ANCHOR = "give each anchor a name of its own, or put the text in quotes"
_INDENT_ALIKE = "indent the keys of one section alike, and put a value that holds `: ` in quotes"


def mend(text: str) -> str:
    """Keeps every line at its number."""
    text = re.sub(rf"(?m)^[ \t{_WIDE_SPACE}]+", lambda indent: _plain_spaces(indent[0]), text)
    for pattern, replacement in _MENDS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    text = re.sub(r"(?m)^[ \t]+(?=#|$)", "", text)
    if not re.search(r"(?m)^ ", text):  # Among spaces, a tab's width is anyone's guess.
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    return text


def unquoted(plain: str) -> str:
    """A value that YAML took for plain text, less the curly quotes that an editor made of straight ones."""
    quoted = re.fullmatch("[“„”]([^“„”]*)[”“]|‘([^‘’]*)’", plain)
    return quoted[1] or quoted[2] or "" if quoted else plain


def _plain_spaces(indent: str) -> str:
    return re.sub(f"[{_WIDE_SPACE}]", " ", indent.replace("\u3000", "  "))


def explain_syntax(error: yaml.YAMLError, text: str, path: Path) -> Problem:
    """Never quotes the line, which may hold a password."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        control = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        place = Place(path, text.count("\n", 0, control.start()) + 1 if control else None)
        return Problem("this line holds a control character", "type the line again, and save the file as UTF-8", place)
    lines = _LINE_BREAK.split(text)
    noticed = min(error.problem_mark.line, len(lines) - 1)
    if re.match(r" *\t", lines[noticed]):
        message = "this line is indented with a tab, and others with spaces"
        return Problem(message, "indent every line with spaces", Place(path, noticed + 1))
    line, fix = _diagnosis(error, error.problem_mark, lines)
    line = min(line, noticed)
    said = f"{error.problem} {error.context or ''}".strip()
    if line < noticed and not error.context_mark:  # The parser's words are about a line that is not at fault.
        said = "could not find expected ':'"
    if wide := re.search("[：，｛｝【】［］“”‘’]", lines[line]):
        fix = f"replace `{wide[0]}` with its plain ASCII form"
    return Problem(f"this is not valid YAML: {said}", fix, Place(path, line + 1))


def _diagnosis(error: yaml.MarkedYAMLError, stop: yaml.Mark, lines: list[str]) -> tuple[int, str]:
    """The line at fault and its fix. An open bracket or a missing colon is noticed only on a later line."""
    start = error.context_mark
    if isinstance(error, ComposerError):
        return stop.line, _RENAME_ANCHOR
    if isinstance(error, ParserError):
        if not start or not _is_between_brackets("\n".join(lines), stop):
            return stop.line, _INDENT_ALIKE
        if "${" in lines[min(start.line, len(lines) - 1)]:
            return start.line, "between brackets, put an interpolation in quotes: '${solver.base_lr}'"
        return start.line, "close the bracket that opens on this line, and put commas between its entries"
    after = _rest(lines, stop)
    if not start:  # A key where none can be. A line above that lacks its colon runs on into this one.
        runs_on = after.startswith(":") and stop.line > 0 and not re.search(r":(\s|$)|^\s*(#|$)", lines[stop.line - 1])
        return (stop.line - 1, _ADD_COLON) if runs_on else (stop.line, _INDENT_ALIKE)
    read = _rest(lines, start).removesuffix(after)  # Of the token that could not be finished.
    if not read and after.startswith(("[", "{")):  # The scanner looks ahead, and meets its own limit before ours.
        return stop.line, "values may be nested no more than 50 deep"
    if not read:
        return stop.line, "put a value that starts with @, % or ` in quotes"
    if read[0] in "'\"" and not _QUOTED.match(read):
        if after.startswith("\\") or read.endswith(("\\x", "\\u", "\\U")):
            return start.line, "in double quotes a backslash starts an escape: use single quotes, or / in a path"
        return start.line, "close the quotes that open on this line"
    if read[0] not in "|>%" and (stop.line > start.line or after.startswith(":")):
        return start.line, _ADD_COLON
    return stop.line, _RENAME_ANCHOR if read[0] == "&" else _INDENT_ALIKE


def _rest(lines: list[str], mark: yaml.Mark) -> str:
    return "\n".join(lines[mark.line :])[mark.column :]


def _is_between_brackets(text: str, mark: yaml.Mark) -> bool:
    depth = 0
    for token in yaml.scan(text, yaml.CSafeLoader):
        if token.start_mark and token.start_mark.index >= mark.index:
            break
        depth += isinstance(token, yaml.FlowMappingStartToken | yaml.FlowSequenceStartToken)
        depth -= isinstance(token, yaml.FlowMappingEndToken | yaml.FlowSequenceEndToken)
    return depth > 0
