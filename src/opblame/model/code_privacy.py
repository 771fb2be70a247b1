"""Takes secrets, folders and lists of values out of a line of Python, so that a capture may keep it.

Only strings and comments can hold a secret or a path. The code around them stays as it is, where `a /b/c`
is a division and `key` is a tensor.
"""

import re

from opblame.model.privacy import HIDDEN, without_long_lists

MAX_LINE_LENGTH = 240
"""A longer line is cut. It is generated, or holds data."""

_MAX_SCANNED_LENGTH = 2_000
_STRING_OR_COMMENT = re.compile(
    r"""(?P<quote>"{3}|'{3}|["'])(?P<content>(?:\\.?|(?!(?P=quote))[^\\])*+)(?P<close>(?P=quote)?)|#.*"""
)
"""A string may lack its closing quote, since it can go on in the next line."""
_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|pwd|credentials?|auth(?:orization)?|bearer|login"
    r"|(?:api|access|private|license|[a-z]_)_?key|(?<![a-z])key(?= *[:=]))(?![a-z])"
)
_NAMES_A_SECRET = re.compile(_SECRET_WORD, re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(rf"(?P<name>{_SECRET_WORD}\w* *(?:[:=]|is\b) *|bearer +)\S.*", re.IGNORECASE)
"""This matches the like of `password: hunter2`, inside a string or a comment."""
_TOKEN = re.compile(
    r"\b(?:hf_|sk-|gh[oprsu]_|github_pat_|glpat-|xox[a-z]-|AKIA|ASIA|AIza|eyJ)[\w.-]{8,}"
    r"|(?<![A-Za-z0-9+/])(?=[A-Za-z+/]*\d)(?=[\d+/]*[A-Za-z])[A-Za-z0-9+/]{20,}=*"
)
"""This matches the tokens of well-known services, and any long run of letters and digits."""
_EQUATION = re.compile(r"[a-z\d ,.()]+->[a-z\d ,.()]*")
"""The pattern of an `einsum` or a `rearrange` often follows a tensor that is named `key` or `token`."""
_URL = re.compile(r"\b(?P<scheme>[a-z][a-z0-9+]{1,15}://)\S+")
"""A URL may hold a password, a signature or a private host's name."""
_PATH_START = r"(?<![\w.)\]*/\\-])(?:~[\w.-]*[/\\]|[A-Za-z]:[/\\]|/(?=[\w.{$])|\\\\+\w)"
_PATH = re.compile(rf"{_PATH_START}.*")
"""A folder's name may have spaces, so a path is taken to reach to the end of its string or comment."""
_FILE_NAME = re.compile(r"[/\\](?P<name>[\w.-]+\.[a-z]\w*)$")
_HOME_END = re.compile(r"(?:home|Users)[/\\]+[^/\\]*$")


def _end_of_path(path: re.Match[str]) -> str:
    """Keeps the name of a file, but not that of a folder, which may be a user's."""
    file = None if _HOME_END.search(path[0]) else _FILE_NAME.search(path[0])
    return f".../{file['name']}" if file else "..."


def _shareable_text(text: str) -> str:
    """Returns the inside of a string, or a comment."""
    text = _URL.sub(r"\g<scheme>...", text)
    text = _PATH.sub(_end_of_path, text)
    text = _SECRET_IN_TEXT.sub(rf"\g<name>{HIDDEN}", text)
    return _TOKEN.sub(HIDDEN, text)


def _shareable_part(part: re.Match[str]) -> str:
    """Returns a string or a comment. All strings that follow a secret's name on their line are hidden."""
    if not part["quote"]:
        return _shareable_text(part[0])
    content = part["content"]
    if not content or _EQUATION.fullmatch(content):
        return part[0]
    follows_secret_name = _NAMES_A_SECRET.search(part.string, 0, part.start())
    content = HIDDEN if follows_secret_name else _shareable_text(content)
    return f"{part['quote']}{content}{part['close']}"


def shareable_code(line: str) -> str:
    """Returns a line of Python as a shared file may have it."""
    line = line[:_MAX_SCANNED_LENGTH].rstrip().expandtabs(4)
    line = without_long_lists(_STRING_OR_COMMENT.sub(_shareable_part, line))
    if len(line) > MAX_LINE_LENGTH:
        line = line[: MAX_LINE_LENGTH - 1] + "…"
    return line.encode(errors="replace").decode()
