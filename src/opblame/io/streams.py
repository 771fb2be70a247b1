"""Reads a text of any size in blocks, from a file or a pipe, whether it is compressed or not."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from opblame.io import limits
from opblame.io.files import STDIN, head, read_blocks
from opblame.io.packed import check_compression_ratio, is_packed, unpack
from opblame.io.plain_text import as_utf8, clean_lines, refuse_other_encodings
from opblame.model.errors import OpblameError

_PEEK_BYTES = 1 << 18
"""At least this much of a file's start is read ahead, so that its format can be recognised."""
_MAX_PENDING_BYTES = 1 << 18
"""A reader that needs no lines waits for the end of one only for this many bytes."""
_KEPT_STRING_BYTES = 4096
"""This much is kept of a quoted string that is cut."""
_PADDED_LINE_END = re.compile(r"\n(?<=[ \t]\n)")
"""It starts with the rarer character, which makes the search five times as fast as `in`."""


def _peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """Returns at least the first `size` bytes, and an iterator that still yields all the bytes."""
    start = b""
    while len(start) < size and (block := next(blocks, b"")):
        start += block
    return start, chain([start], blocks)


def is_stream(path: Path) -> bool:
    """Says whether the path is standard input, a pipe or the like, which can be read only once."""
    return path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


def _with_short_strings(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Cuts a quoted string that runs on into the next block. In MLIR, one can hold a gigabyte of weights."""
    in_string = is_skipping = False
    for block in blocks:
        if is_skipping:
            string_ends = [position for position in (block.find(b'"'), block.find(b"\n")) if position >= 0]
            if not string_ends:
                continue
            block = block[min(string_ends) :]
        last_line_start = block.rfind(b"\n") + 1
        if last_line_start:
            in_string = False  # No string spans two lines.
        if block.count(b'"', last_line_start) % 2:
            in_string = not in_string
        cut = block.rfind(b'"') + 1 + _KEPT_STRING_BYTES
        is_skipping = in_string and len(block) > cut
        if is_skipping:
            yield block[:cut].rstrip(b"\\")  # A backslash at the cut would escape the closing quote.
        else:
            yield block


def _without_padding(text: str) -> str:
    """Removes the spaces that a terminal may have padded each line with."""
    return "\n".join(map(str.rstrip, text.split("\n")))


def _decode_lines(lines: bytes) -> str:
    """Cleans and decodes whole lines."""
    text = clean_lines(lines).decode(errors="replace")
    if _PADDED_LINE_END.search(text):
        return _without_padding(text)
    return text


class InputFile:
    """A file or a pipe, whose start can be looked at before it is read."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        """`shown` is the path by which the user knows the file, if `path` is a copy."""
        self.path = path
        self.shown = shown or path
        self.name = "standard input" if self.shown == STDIN else self.shown.name
        self.damage: list[str] = []
        """Says why the last reading ended early, if it did."""
        self._stream_blocks: Iterator[bytes] | None = None
        """The content of a stream, which cannot be opened a second time."""
        if not is_stream(path) and is_packed(head(path)):
            check_compression_ratio(read_blocks(path), self)
        start, blocks = _peek(self._content(), _PEEK_BYTES)
        self.start = start[: 2 * _PEEK_BYTES]
        if is_stream(path):
            self._stream_blocks = blocks

    def __str__(self) -> str:
        return self.name if self.shown == STDIN else str(self.shown)

    def _content(self) -> Iterator[bytes]:
        """Yields the unpacked bytes, with UTF-16 recoded."""
        if self._stream_blocks:
            return self._stream_blocks
        self.damage.clear()
        return as_utf8(unpack(read_blocks(self.path), self, self.damage.append))

    def blocks(self) -> Iterator[bytes]:
        """Yields the text as UTF-8 that is not cleaned yet. Invalid bytes are passed on as they are."""
        for block in self._content():
            refuse_other_encodings(block, self)
            yield block

    def copy_to(self, path: Path) -> "InputFile":
        """Writes the unpacked content to `path`, and returns that file, which can be read again."""
        with path.open("wb") as file:
            file.writelines(self._content())
        return InputFile(path, self.shown)

    def chunks(self) -> Iterator[str]:
        """Yields clean text in chunks of whole lines. Long quoted strings may be cut."""
        unfinished_line: list[bytes] = []
        line_bytes = 0
        for block in _with_short_strings(self.blocks()):
            end = block.rfind(b"\n") + 1
            if end:
                yield _decode_lines(b"".join([*unfinished_line, block[:end]]))
                unfinished_line = []
                line_bytes = 0
            unfinished_line.append(block[end:])
            line_bytes += len(block) - end
            if line_bytes > limits.MAX_LINE_BYTES:
                raise OpblameError(
                    f"{self} has a line of more than {limits.MAX_LINE_BYTES >> 20} MB",
                    "check that it is a text file; print MLIR with --mlir-elide-elementsattrs-if-larger=16",
                )
        if last_line := b"".join(unfinished_line):
            yield _decode_lines(last_line)

    def _clean_blocks(self) -> Iterator[bytes]:
        """Yields cleaned bytes, in blocks that end where a line does unless the line is very long."""
        pending = b""
        for block in self.blocks():
            pending += block
            end = pending.rfind(b"\n") + 1
            if not end and len(pending) > _MAX_PENDING_BYTES:
                end = len(pending)
            if end:
                yield clean_lines(pending[:end])
                pending = pending[end:]
        yield clean_lines(pending)

    def pieces(self) -> Iterator[str]:
        """Yields clean text that may end anywhere, for a format in which one line can have gigabytes."""
        return codecs.iterdecode(self._clean_blocks(), "utf-8", "replace")

    def _is_clean(self) -> bool:
        """Says whether cleaning leaves every byte of the file as it is."""
        with self.path.open("rb") as file:
            for block in self._clean_blocks():
                if block != file.read(len(block)):
                    return False
            return not file.read(1)

    def clean_path(self, folder: Path) -> Path:
        """Returns a file with the clean text, for another program to read.

        A text with its weights in it is large, so it is copied into `folder` only if cleaning changes it.
        """
        if self._is_clean():
            return self.path
        copy = folder / "cleaned"
        with copy.open("wb") as file:
            file.writelines(self._clean_blocks())
        return copy

    def _join_within_limit(self, texts: Iterable[str]) -> str:
        parts = []
        length = 0
        for text in texts:
            length += len(text)
            if length > limits.MAX_TEXT_BYTES:
                raise limits.too_large(self)
            parts.append(text)
        return "".join(parts)

    def short_text(self) -> str:
        """Returns the whole clean text, in which long quoted strings may be cut."""
        return self._join_within_limit(self.chunks())

    def text(self) -> str:
        """Returns the whole clean text, with nothing cut."""
        return _without_padding(self._join_within_limit(self.pieces()))

    def lines(self) -> Iterator[str]:
        """Yields the clean lines without their line feeds. Long quoted strings may be cut."""
        return (line for chunk in self.chunks() for line in chunk.removesuffix("\n").split("\n"))

    def damage_notes(self) -> list[str]:
        """Returns a note if the last reading ended early."""
        return [f"{self.name} {why}; it is read up to there" for why in self.damage]
