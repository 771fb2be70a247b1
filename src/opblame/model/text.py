"""Formats names, numbers and lists, so that notes, messages and views all spell them the same way."""

import re
from collections.abc import Sequence

_UNSAFE = re.compile(
    "["
    "\x00-\x1f\x7f-\x9f"  # Control characters.
    "\u2028\u2029"  # Separators of lines and of paragraphs.
    "\u202a-\u202e\u2066-\u2069"  # Changes of the direction of writing.
    "\ud800-\udfff"  # Surrogates, which cannot be encoded.
    "]"
)
_SIZE_UNITS = ("B", "kB", "MB", "GB", "TB")


def printable(text: str) -> str:
    """Escapes control and direction characters, so that none can move the cursor or fake a line."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def milliseconds(ms: float) -> str:
    """Formats a time with more decimals the shorter it is, and never with an exponent."""
    if ms >= 100:
        decimals = 0
    elif ms >= 10:
        decimals = 1
    elif ms >= 1:
        decimals = 2
    elif ms >= 0.01 or ms == 0:
        decimals = 3
    else:
        decimals = 4
    return f"{ms:,.{decimals}f}"


def size(count: int) -> str:
    """Formats a number of bytes in decimal units, such as `512 B`, `1.5 MB` or `120 MB`."""
    power = min((len(str(count)) - 1) // 3, len(_SIZE_UNITS) - 1)
    unit_bytes = 1000**power
    decimals = 0 if power == 0 or count >= 100 * unit_bytes else 1
    return f"{count / unit_bytes:.{decimals}f} {_SIZE_UNITS[power]}"


def share(ms: float, total: float) -> str:
    """Formats a part of a total as a percentage, or as `-` if the total is 0."""
    return f"{ms / total:.1%}" if total else "-"


def percent_text(fraction: float) -> str:
    """Returns the size of a change in percent, with a decimal only below 10%."""
    size = abs(fraction)
    return f"{size:.1%}" if round(100 * size, 1) < 10 else f"{size:,.0%}"


def plural(count: int, noun: str) -> str:
    """Returns a count with its noun, such as `1 launch` or `2 launches`."""
    if count == 1:
        ending = ""
    elif noun.endswith(("ch", "ss")):
        ending = "es"
    else:
        ending = "s"
    return f"{count:,} {noun}{ending}"


def cell_width(text: str) -> int:
    """Returns how many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut_to_width(text: str, width: int, keep_end: bool = False) -> str:
    """Cuts a text down to `width` columns, and marks the cut with `…`.

    With `keep_end`, the cut is in the middle: a long name may differ from its neighbours at either end.
    """
    if cell_width(text) <= width:
        return text
    room = width - 1  # The mark takes one column.
    if text.isascii() and not keep_end:
        return f"{text[:room]}…"
    tail_length = room * 2 // 3 if keep_end else 0
    tail = text[len(text) - tail_length :]
    head = text[: max(0, room - len(tail))]
    # A wide character takes two columns, so the right number of characters may still be too wide.
    while (head or tail) and cell_width(f"{head}…{tail}") > width:
        if head:
            head = head[:-1]
        else:
            tail = tail[1:]
    return f"{head}…{tail}"


def shortened(text: str, width: int) -> str:
    """Cuts the middle out of a name that is wider than `width` columns."""
    return cut_to_width(text, width, keep_end=True)


def list_some(names: Sequence[str], limit: int = 3) -> str:
    """Lists the first few names and counts the rest, as in `a, b, c and 2 more`."""
    listed = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{listed} and {len(names) - limit} more"
    return listed
