"""Every reader gets its text through these functions, which undo what a terminal, an editor or CI did to it.

Text is UTF-8 unless a byte order mark says that it is UTF-16. No encoding is guessed.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from opblame.model.errors import OpblameError

_CARRIAGE_RETURNS = re.compile(rb"\r+\n?")
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_CI_TIME_STAMP = re.compile(rb"^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]? ?", re.MULTILINE)
"""Matches `2024-01-31T12:00:00.123Z ` or `[2024-01-31 12:00:00] ` at the start of a line."""
_ZEROS_BETWEEN_LETTERS = re.compile(rb"\0(?:[\t\n\r -~]\0{1,3}){12}")
"""Matches twelve ASCII characters as UTF-16 or UTF-32 encodes them."""


def as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Recodes UTF-16 that has a byte order mark. Other bytes pass as they are, as they may be a binary's."""
    import webencodings  # TensorFlow's worker imports this module, and has none of opblame's dependencies.

    first = next(blocks, b"")
    blocks = chain([first], blocks)
    _, encoding = webencodings.decode(first, webencodings.UTF8)
    if encoding is webencodings.UTF8:
        return blocks
    texts, _ = webencodings.iter_decode(blocks, encoding)
    return map(str.encode, texts)


def refuse_other_encodings(data: bytes, name: object) -> None:
    """Raises for UTF-32 and for unmarked UTF-16, whose lines a reader would pass over in silence."""
    if b"\0" in data and _ZEROS_BETWEEN_LETTERS.search(data):
        raise OpblameError(
            f"{name} has zero bytes between its letters: "
            "it holds UTF-16 without a byte order mark, or UTF-32",
            "save it as UTF-8, as in: iconv -f UTF-16LE -t UTF-8; if PowerShell's >> added to it, "
            "write a new file with >",
        )


def without_control_codes(data: bytes) -> bytes:
    """Removes colour codes from UTF-8, and ends each line with a line feed."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")  # This usual case is far quicker without a pattern.
    if b"\r" in data:
        data = _CARRIAGE_RETURNS.sub(b"\n", data)
    if b"\x1b" in data:
        data = _COLOUR_CODE.sub(b"", data)
    return data


def clean_lines(data: bytes) -> bytes:
    """Removes control codes, a byte order mark and a CI system's time stamps from whole lines of UTF-8."""
    data = without_control_codes(data).removeprefix(codecs.BOM_UTF8)
    if _CI_TIME_STAMP.match(data):
        return _CI_TIME_STAMP.sub(b"", data)
    return data


def clean_text(data: bytes) -> str:
    """Decodes and cleans the bytes of a file, or of its start."""
    return clean_lines(b"".join(as_utf8(iter([data])))).decode(errors="replace")
