"""A text of any size as blocks of UTF-8, from a file or a pipe, compressed or not, in any encoding."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from opblame.io import limits
from opblame.io.files import ELF, PERF_DATA, STDIN, head, read_blocks
from opblame.io.packed import is_packed, refuse_early, unpack
from opblame.io.plain_text import clean_lines, encoding_of
from opblame.model.errors import OpblameError

_START = 1 << 18
_STRING_KEPT = 4096


def _peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < size and (block := next(blocks, b"")):
        start += block
    return start, chain([start], blocks)


def _as_utf8(blocks: Iterator[bytes], name: object, damaged: Callable[[str], None]) -> Iterator[bytes]:
    """`damaged` is told if a compressed text ends early. Invalid UTF-8 is passed on as it is."""
    start, blocks = _peek(blocks, 4)
    start, blocks = _peek(unpack(blocks, name, damaged) if is_packed(start) else blocks, 200)
    if (encoding := encoding_of(start)).startswith("utf-8") or start.startswith((ELF, PERF_DATA)):
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))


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
        if not is_stream(path) and is_packed(head(path, 4)):
            refuse_early(read_blocks(path), self)
        start, rest = _peek(self.blocks(), _START)
        self.start = start[: 2 * _START]
        self._rest = rest if is_stream(path) else None

    def __str__(self) -> str:
        return self.name if self.shown == STDIN else str(self.shown)

    def blocks(self) -> Iterator[bytes]:
        if self._rest:
            return self._rest
        self.damage.clear()
        return _as_utf8(read_blocks(self.path), self, self.damage.append)

    def kept_at(self, path: Path) -> "InputFile":
        """Unpacked into a file, which can be read again."""
        with path.open("wb") as file:
            file.writelines(self.blocks())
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

    def pieces(self) -> Iterator[str]:
        """Clean text for a format that has no use for lines, and may be a single one of gigabytes."""
        decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), b""
        for block in self.blocks():
            held += block
            if end := held.rfind(b"\n") + 1 or len(held) * (len(held) > _START):
                yield clean_lines(decoder.decode(held[:end]))
                held = held[end:]
        yield clean_lines(decoder.decode(held, True))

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
