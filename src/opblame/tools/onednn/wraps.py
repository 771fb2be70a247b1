"""Tells the rest of a verbose line that a terminal wrapped from the program's own next line."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from opblame.tools.onednn.records import Unreadable, read_timed, read_untimed

NUMBER_LINE = re.compile(rb"\n[\d.,e+-]++ *+\n")
"""This matches a line that may be the rest of a time."""

_TIME = re.compile(r"(?P<whole>\d+)(?:[.,](?P<fraction>\d+))?(?:e[-+]\d\d\d?)?")
_REST_OF_TIME = re.compile(r"[\d.,e+-]+")
_MAX_TIME_DIGITS = 6
"""oneDNN prints a time with `%g`, which gives at most this many significant digits."""
_END_OF_TENSOR = re.compile(r":f\d+(_mask\d+)?$")
_START_OF_TENSOR = re.compile(r"\s*[a-z_]+\d*[:_]")


def continues_time(record: str, next_line: str) -> bool:
    """Says whether the end of this record and the next line can together be one time."""
    rest = next_line.rstrip(" ")  # A copy from a terminal may pad it to the width.
    if not _REST_OF_TIME.fullmatch(rest):
        return False
    time = _TIME.fullmatch(record.rpartition(",")[2] + rest)
    if not time:
        return False
    digits = time["whole"] + (time["fraction"] or "")
    return len(digits.lstrip("0")) <= _MAX_TIME_DIGITS


def _is_cut_off(record: str) -> bool:
    key, _, time = record.rpartition(",")
    try:
        if read_untimed(record):
            return False
        read_timed(key)
    except Unreadable:
        return True
    return not _TIME.match(time)


def is_wrapped_at(width: int, lines: Sequence[str]) -> bool:
    """Says whether some verbose line of this length is cut off, and goes on in the next line."""
    for line, next_line in pairwise(lines):
        if len(line) != width or "_verbose," not in line:
            continue
        if next_line and "_verbose," not in next_line and _is_cut_off(line.rpartition("_verbose,")[2]):
            return True
    return False


def rest_of_line(width: int, next_lines: Sequence[str]) -> str:
    """Returns what continues a line of the full width. Each piece but the last has that width too."""
    rest = ""
    for line in next_lines:
        if "_verbose," in line:
            break
        rest += line
        if len(line) != width:
            break
    return rest


def rejoined_records(record: str, width: int, next_lines: Sequence[str]) -> Iterator[str]:
    """Yields the record with ever more of the next lines, for as long as those may continue it.

    An editor wraps after a comma or between two tensors. A terminal wraps anywhere, but then every piece
    except the last has the full width.
    """
    has_full_width = True
    for line, line_after in pairwise([*next_lines, ""]):
        if "_verbose," in line or not line.strip():
            return
        is_after_comma = line[:1].isspace() and record.rstrip().endswith(",")
        if _END_OF_TENSOR.search(record) and _START_OF_TENSOR.match(line):
            record = f"{record.rstrip()} {line.strip()}"
        elif is_after_comma:
            record = record.rstrip() + line.strip()
        elif has_full_width:
            record += line
        else:
            return
        has_full_width = len(line) == width
        may_have_time = "," in line or not is_after_comma
        time_goes_on = has_full_width and continues_time(record, line_after)
        if may_have_time and not time_goes_on:
            yield record
