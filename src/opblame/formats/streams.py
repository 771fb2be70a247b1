"""A text of any size as blocks of UTF-8, from a file or a pipe, compressed or not, in any encoding."""

import codecs
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import zstandard

from opblame.formats.files import ELF, GZIP, PERF_DATA, ZSTD
from opblame.formats.plain_text import clean_lines, encoding_of
from opblame.model.errors import unreadable

STDIN = Path("-")
_BLOCK = 1 << 16
_PACKED_STEP = 1 << 12
"""A log packs a hundredfold, and a zstd decoder returns all that its input holds."""
_START = 1 << 18
_STRING_KEPT = 4096


def _peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < size and (block := next(blocks, b"")):
        start += block
    return start, chain([start], blocks)


def _unpacked(
    blocks: Iterator[bytes], new_decoder: Callable[[], Any], damaged: Callable[[str], None]
) -> Iterator[bytes]:
    """Files that were joined with `cat` have one frame after another."""
    decoder = None
    try:
        for block in blocks:
            for start in range(0, len(block), _PACKED_STEP):
                data = block[start : start + _PACKED_STEP]
                while data and (decoder or (data := data.lstrip(b"\0"))):
                    decoder = decoder or new_decoder()
                    if plain := decoder.decompress(data):
                        yield plain
                    data, decoder = (decoder.unused_data, None) if decoder.eof else (b"", decoder)
    except (zlib.error, zstandard.ZstdError) as error:
        damaged(f"is compressed and damaged ({error})")
    else:
        if decoder:
            damaged("is compressed and cut off")


def as_utf8(blocks: Iterator[bytes], damaged: Callable[[str], None]) -> Iterator[bytes]:
    """`damaged` is told if a compressed text ends early. Invalid UTF-8 is passed on as it is."""
    start, blocks = _peek(blocks, 4)
    if start.startswith(GZIP):
        blocks = _unpacked(blocks, partial(zlib.decompressobj, 31), damaged)
    elif start.startswith(ZSTD):
        blocks = _unpacked(blocks, zstandard.ZstdDecompressor().decompressobj, damaged)
    start, blocks = _peek(blocks, 200)
    if (encoding := encoding_of(start)).startswith("utf-8") or start.startswith((ELF, PERF_DATA)):
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))


def read_blocks(path: Path) -> Iterator[bytes]:
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            yield from iter(partial(file.read, _BLOCK), b"")
    except OSError as error:
        raise unreadable(path, error) from error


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
    text = clean_lines(lines.decode(errors="replace"))
    return "\n".join(map(str.rstrip, text.split("\n"))) if " \n" in text or "\t\n" in text else text


class InputFile:
    """A file or a pipe, whose start can be looked at before it is read."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        self.path, self.shown = path, shown or path
        self.name = "standard input" if self.shown == STDIN else self.shown.name
        self.damage: list[str] = []
        """Why the last reading ended early, if it did."""
        self._rest: Iterator[bytes] | None = None
        self.start, rest = _peek(self.blocks(), _START)
        self._rest = rest if is_stream(path) else None

    def __str__(self) -> str:
        return self.name if self.shown == STDIN else str(self.shown)

    def blocks(self) -> Iterator[bytes]:
        if self._rest:
            return self._rest
        self.damage.clear()
        return as_utf8(read_blocks(self.path), self.damage.append)

    def kept_at(self, path: Path) -> "InputFile":
        """Unpacked into a file, which can be read again."""
        with path.open("wb") as file:
            file.writelines(self.blocks())
        return InputFile(path, self.shown)

    def chunks(self) -> Iterator[str]:
        """Clean text in pieces that end where a line does, but for the last. Long strings may be cut."""
        held: list[bytes] = []
        for block in _with_short_strings(self.blocks()):
            if end := block.rfind(b"\n") + 1:
                yield _clean(b"".join([*held, block[:end]]))
                held.clear()
            held.append(block[end:])
        if rest := b"".join(held):
            yield _clean(rest)

    def pieces(self) -> Iterator[str]:
        """Clean text for a format that has no use for lines, and may be a single one of gigabytes."""
        decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), b""
        for block in self.blocks():
            held += block
            if end := held.rfind(b"\n") + 1 or len(held) * (len(held) > _START):
                yield clean_lines(decoder.decode(held[:end]))
                held = held[end:]
        yield clean_lines(decoder.decode(held, True))

    def text(self) -> str:
        """All of it, without the spaces that a terminal may have padded its lines with."""
        return "\n".join(map(str.rstrip, "".join(self.pieces()).split("\n")))

    def lines(self) -> Iterator[str]:
        return (line for chunk in self.chunks() for line in chunk.removesuffix("\n").split("\n"))

    def damage_notes(self) -> list[str]:
        return [f"{self.name} {why}; it is read up to there" for why in self.damage]
