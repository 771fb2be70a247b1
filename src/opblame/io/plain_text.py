"""Text as its tool wrote it, whatever a terminal, an editor or a CI system made of it."""

import codecs
import re

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_RETURN = re.compile(r"\r+\n?")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CI_PREFIX = re.compile(r"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]? ?", re.MULTILINE)


def encoding_of(start: bytes) -> str:
    if marked := next((name for mark, name in _BOMS if start.startswith(mark)), None):
        return marked
    # UTF-16 without a mark: mostly ASCII, so every other byte is zero.
    even, odd = start[0:200:2], start[1:200:2]
    wide = "utf-16-le" if odd.count(0) > even.count(0) else "utf-16-be"
    many, few = sorted((even.count(0), odd.count(0)), reverse=True)
    return wide if many > 0.8 * len(even) > few else "utf-8"


def clean_lines(text: str) -> str:
    """Without a byte order mark, colour codes, CRLF or CI time stamps."""
    if "\r" in text:
        text = _RETURN.sub("\n", text)
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    text = text.removeprefix("\ufeff")
    return _CI_PREFIX.sub("", text) if _CI_PREFIX.match(text) else text


def clean_text(data: bytes) -> str:
    return clean_lines(data.decode(encoding_of(data), errors="replace"))
