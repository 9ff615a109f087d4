"""What editors, web pages and input methods do to YAML: mended where the meaning is plain, else explained."""

import re
from pathlib import Path

import yaml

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
    lines = text.split("\n")
    noticed = min(error.problem_mark.line, len(lines) - 1)
    began = min(error.context_mark.line, noticed) if error.context_mark else noticed
    said = f"{error.problem} {error.context or ''}".strip()
    if re.match(r" *\t", lines[noticed]):
        message = "this line is indented with a tab, and others with spaces"
        return Problem(message, "indent every line with spaces", Place(path, noticed + 1))
    # The parser notices an open bracket or a missing colon only on a later line.
    line = began if re.search("flow|quoted|simple key", said) else noticed
    if "mapping values" in said and line > 0 and not re.search(r":(\s|$)|^\s*(#|$)", lines[line - 1]):
        line, said = line - 1, "could not find expected ':'"
    return Problem(f"this is not valid YAML: {said}", _fix(said, lines[line]), Place(path, line + 1))


def _fix(said: str, line: str) -> str:
    if wide := re.search("[：，｛｝【】［］“”‘’]", line):
        return f"replace `{wide[0]}` with its plain ASCII form"
    if "nesting depth" in said:
        return "values may be nested no more than 50 deep"
    if "escape" in said or "hexdecimal" in said:
        return "in double quotes a backslash starts an escape: use single quotes, or / in a path"
    if "quoted" in said:
        return "close the quotes that open on this line"
    if "flow" in said:
        if "${" in line:
            return "between brackets, put an interpolation in quotes: '${solver.base_lr}'"
        return "close the bracket that opens on this line, and put commas between its entries"
    if "':'" in said:
        return "write `key: value`, with a colon and then a space"
    if "cannot start any token" in said:
        return "put a value that starts with @, % or ` in quotes"
    if "anchor" in said:
        return "give each anchor a name of its own, or put the text in quotes"
    return "indent the keys of one section alike, and put a value that holds `: ` in quotes"
