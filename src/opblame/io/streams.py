"""A text of any size as blocks of UTF-8, from a file or a pipe, compressed or not."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from opblame.io import limits
from opblame.io.files import STDIN, head, read_blocks
from opblame.io.packed import is_packed, refuse_early, unpack
from opblame.io.plain_text import as_utf8, clean_lines, refuse_other_encodings
from opblame.model.errors import OpblameError

_START = 1 << 18
_STRING_KEPT = 4096


def _peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < size and (block := next(blocks, b"")):
        start += block
    return start, chain([start], blocks)


def is_stream(path: Path) -> bool:
    """It can be read only once."""
    return path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


def _with_short_strings(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Cuts a quoted string that runs on into the next block. In MLIR, one can hold a gigabyte of weights."""
    is_inside = is_cut = False
    for block in blocks:
        if is_cut:
            ends = [at for at in (block.find(b'"'), block.find(b"\n")) if at >= 0]
            if not ends:
                continue
            block = block[min(ends) :]
        line = block.rfind(b"\n") + 1
        is_inside = bool((block.count(b'"', line) + (is_inside and not line)) % 2)
        kept = block.rfind(b'"') + 1 + _STRING_KEPT
        is_cut = is_inside and len(block) > kept
        yield block[:kept].rstrip(b"\\") if is_cut else block


def _clean(lines: bytes) -> str:
    """A terminal may have padded each line."""
    text = clean_lines(lines).decode(errors="replace")
    return "\n".join(map(str.rstrip, text.split("\n"))) if " \n" in text or "\t\n" in text else text


class InputFile:
    """A file or a pipe, whose start can be looked at before it is read."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        self.path, self.shown = path, shown or path
        self.name = "standard input" if self.shown == STDIN else self.shown.name
        self.damage: list[str] = []
        """Why the last reading ended early, if it did."""
        self._rest: Iterator[bytes] | None = None
        if not is_stream(path) and is_packed(head(path)):
            refuse_early(read_blocks(path), self)
        start, rest = _peek(self._content(), _START)
        self.start = start[: 2 * _START]
        self._rest = rest if is_stream(path) else None

    def __str__(self) -> str:
        return self.name if self.shown == STDIN else str(self.shown)

    def _content(self) -> Iterator[bytes]:
        if self._rest:
            return self._rest
        self.damage.clear()
        return as_utf8(unpack(read_blocks(self.path), self, self.damage.append))

    def blocks(self) -> Iterator[bytes]:
        """Yields the text as UTF-8 that is not cleaned yet. Invalid bytes are passed on as they are."""
        for block in self._content():
            refuse_other_encodings(block, self)
            yield block

    def kept_at(self, path: Path) -> "InputFile":
        """Unpacked into a file, which can be read again."""
        with path.open("wb") as file:
            file.writelines(self._content())
        return InputFile(path, self.shown)

    def chunks(self) -> Iterator[str]:
        """Clean text in pieces that end where a line does, but for the last. Long strings may be cut."""
        held: list[bytes] = []
        length = 0
        for block in _with_short_strings(self.blocks()):
            if end := block.rfind(b"\n") + 1:
                yield _clean(b"".join([*held, block[:end]]))
                held, length = [], 0
            held.append(block[end:])
            if (length := length + len(held[-1])) > limits.LINE:
                raise OpblameError(
                    f"{self} has a line of more than {limits.LINE >> 20} MB",
                    "check that it is a text; print MLIR with --mlir-elide-elementsattrs-if-larger=16",
                )
        if rest := b"".join(held):
            yield _clean(rest)

    def _clean_blocks(self) -> Iterator[bytes]:
        held = b""
        for block in self.blocks():
            held += block
            end = held.rfind(b"\n") + 1
            if not end and len(held) > _START:
                end = len(held)
            if end:
                yield clean_lines(held[:end])
                held = held[end:]
        yield clean_lines(held)

    def pieces(self) -> Iterator[str]:
        """Clean text for a format that has no use for lines, and may be a single one of gigabytes."""
        return codecs.iterdecode(self._clean_blocks(), "utf-8", "replace")

    def clean_path(self, folder: Path) -> Path:
        """Returns a file with the clean text, for another program to read.

        A text with its weights in it is large, so it is copied into `folder` only if cleaning changes it.
        """
        with self.path.open("rb") as file:
            if all(block == file.read(len(block)) for block in self._clean_blocks()) and not file.read(1):
                return self.path
        copy = folder / "cleaned"
        with copy.open("wb") as file:
            file.writelines(self._clean_blocks())
        return copy

    def _joined(self, parts: Iterable[str]) -> str:
        held, length = [], 0
        for part in parts:
            if (length := length + len(part)) > limits.WHOLE_TEXT:
                raise limits.too_large(self)
            held.append(part)
        return "".join(held)

    def short_text(self) -> str:
        """All of `chunks`."""
        return self._joined(self.chunks())

    def text(self) -> str:
        """All of it, without the spaces that a terminal may have padded its lines with."""
        return "\n".join(map(str.rstrip, self._joined(self.pieces()).split("\n")))

    def lines(self) -> Iterator[str]:
        return (line for chunk in self.chunks() for line in chunk.removesuffix("\n").split("\n"))

    def damage_notes(self) -> list[str]:
        return [f"{self.name} {why}; it is read up to there" for why in self.damage]
