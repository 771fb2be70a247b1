"""Names, numbers and lists as text. Notes, messages and views all spell them the same way."""

import re
from collections.abc import Sequence

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control and direction characters as escapes, so that none can move the cursor or fake a line."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def milliseconds(ms: float) -> str:
    """Three figures or more, and never an exponent."""
    digits = 0 if ms >= 100 else 1 if ms >= 10 else 2 if ms >= 1 else 3 if ms >= 0.01 or not ms else 4
    return f"{ms:,.{digits}f}"


def size(count: int) -> str:
    power = min(max(len(str(count)) - 1, 0) // 3, 4)
    digits = 0 if not power or count >= 100 * 1000**power else 1
    return f"{count / 1000**power:.{digits}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def share(ms: float, total: float) -> str:
    return f"{ms / total:.1%}" if total else "-"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("ch", "ss")) else "s")


def cell_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut_to_width(text: str, width: int, keep_end: bool = False) -> str:
    """With `keep_end`, the cut is in the middle: a long name differs from its neighbours at either end."""
    if cell_width(text) <= width:
        return text
    if text.isascii() and not keep_end:
        return f"{text[: width - 1]}…"
    tail = text[len(text) - (width - 1) * 2 // 3 :] if keep_end else ""
    head = text[: max(0, width - 1 - len(tail))]
    while (head or tail) and cell_width(f"{head}…{tail}") > width:
        head, tail = head[:-1], tail if head else tail[1:]
    return f"{head}…{tail}"


def shortened(text: str, width: int) -> str:
    return cut_to_width(text, width, keep_end=True)


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
