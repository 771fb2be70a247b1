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

from opblame.formats.files import GZIP, ZSTD
from opblame.formats.plain_text import encoding_of
from opblame.model.errors import unreadable

STDIN = Path("-")
_BLOCK = 1 << 16
_PACKED_STEP = 1 << 12
"""A log packs a hundredfold, and a zstd decoder returns all that its input holds."""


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
    if (encoding := encoding_of(start)).startswith("utf-8"):
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))


def read_blocks(path: Path) -> Iterator[bytes]:
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            yield from iter(partial(file.read, _BLOCK), b"")
    except OSError as error:
        raise unreadable(path, error) from error
