"""Tells the rest of a verbose line that a terminal wrapped from the program's own next line."""

import re
from collections.abc import Sequence
from itertools import pairwise

from opblame.tools.onednn.records import Unreadable, read_timed, read_untimed

NUMBER_LINE = re.compile(rb"\n[\d.,e+-]++ *+\n")
"""A line that may be the rest of a time."""

_TIME = re.compile(r"(\d+)(?:[.,](\d+))?(?:e[-+]\d\d\d?)?")
_REST_OF_TIME = re.compile(r"[\d.,e+-]+")
_TIME_DIGITS = 6
"""oneDNN prints a time with `%g`, which gives at most this many digits."""


def continues_time(record: str, following: str) -> bool:
    """Whether the next line and the end of this record can together be one time."""
    following = following.rstrip(" ")  # A copy from a terminal may pad it to the width.
    if not _REST_OF_TIME.fullmatch(following):
        return False
    found = _TIME.fullmatch(record.rpartition(",")[2] + following)
    return bool(found and len((found[1] + (found[2] or "")).lstrip("0")) <= _TIME_DIGITS)


def _is_cut(record: str) -> bool:
    key, _, time = record.rpartition(",")
    try:
        return not read_untimed(record) and not (read_timed(key) and _TIME.match(time))
    except Unreadable:
        return True


def is_wrapped_at(width: int, lines: Sequence[str]) -> bool:
    """Whether some verbose line of this length is not whole, and goes on in the next."""
    return any(
        len(line) == width
        and "_verbose," in line
        and following
        and "_verbose," not in following
        and _is_cut(line.rpartition("_verbose,")[2])
        for line, following in pairwise(lines)
    )


def rest_of_line(width: int, following: Sequence[str]) -> str:
    """Returns what continues a line of the full width. Each piece but the last has that width too."""
    rest = ""
    for line in following:
        if "_verbose," in line:
            break
        rest += line
        if len(line) != width:
            break
    return rest
