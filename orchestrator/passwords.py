"""Keeping passwords and tokens out of all that is printed, recorded or sent to MLflow."""

import re
from collections.abc import Callable

_SECRET = r"token(?![a-z])|secret(?!ar)|passw(?:or)?d|(?<!OLD)(?<=\w)pwd|credential|(?:api|access|private)[_-]?key"
SECRET_NAME = re.compile(rf"{_SECRET}|(?:^|_)(?:key|pass|pat|o?auth|authorization)(?:$|_)", re.IGNORECASE)
"""Of an environment variable."""
_LOGIN = re.compile(r"(://[^/:\s]*:)\S{0,4000}@|(https?://)[^/:\s@]{1,4000}@")
_QUERY = re.compile(r"(?<=[?&;])([\w.%-]{1,100}=)([^&#\s'\"`]+?)(?=[.,:)\]}]*(?:[&#\s'\"`]|$))")
_BARE_QUERY = re.compile(r"(?<=\?)[\w%-]{8,}(?=[&#'\"`]|$)")
_ADDRESS = re.compile(r"(?<!\S)(?=[^\s/]*/|[^\s?]{0,300}\.\w+(?::\d+)?\?)\S{1,8000}")
_ASSIGNED = re.compile(rf"((?:{_SECRET}|pwd)\w{{0,40}}=)[^&#\s'\"`,\]}}]+", re.IGNORECASE)
_SHORTEST_TOKEN = 8


def hide_passwords(text: str, hidden: Callable[[str], str] = lambda secret: "***") -> str:
    """The text without an address's password, nor what could be a token in its query, nor the value of `token=`."""

    def in_login(match: re.Match[str]) -> str:
        start = match[1] or match[2]
        return f"{start}{hidden(match[0][len(start) : -1])}@"

    def after_name(match: re.Match[str]) -> str:
        return match[1] + hidden(match[0][len(match[1]) :])

    def in_query(match: re.Match[str]) -> str:
        is_secret = len(match[2]) >= _SHORTEST_TOKEN or re.search("key|sig|auth|pass|code", match[1], re.IGNORECASE)
        return after_name(match) if is_secret else match[0]

    def in_address(match: re.Match[str]) -> str:
        return _BARE_QUERY.sub(lambda bare: hidden(bare[0]), _QUERY.sub(in_query, match[0]))

    text = _LOGIN.sub(in_login, text)
    return _ASSIGNED.sub(after_name, _ADDRESS.sub(in_address, text)) if "=" in text or "?" in text else text
