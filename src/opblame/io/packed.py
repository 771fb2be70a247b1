"""Unpacks a compressed file block by block with `xopen`, and enforces the limit on its unpacked size."""

import io
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, cast

from opblame.io import limits
from opblame.model.errors import OpblameError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 1 << 16
_READ_SIZE_DIVISOR = 1000
"""A decoder drops the whole read that meets the end of a truncated file. So that little is lost, a read asks
for only a thousandth of what came before it."""


class _BlockFile(io.RawIOBase):
    """A file that hands out given blocks and counts their bytes.

    It has no name, so `xopen` goes by its content and not by an extension.
    """

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._unread = b""
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int = 0) -> bytes:
        if not self._unread:
            self._unread = next(self._blocks, b"")
        return self._unread

    def read(self, size: int = _BLOCK) -> bytes:
        data = self.peek()[:size]
        self._unread = self._unread[size:]
        self.bytes_read += len(data)
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


def _open(source: _BlockFile) -> object:
    """Returns a reader of the unpacked bytes, which is `source` itself if they are not packed."""
    from xopen import xopen  # A view of a capture does not wait for the decoders to load.

    return xopen(cast(IO[Any], source), "rb", threads=0)  # With threads, it would start programs.


def is_packed(start: bytes) -> bool:
    """Says whether a file that starts with these bytes is compressed."""
    source = _BlockFile(iter([start]))
    return _open(source) is not source


def _read_until_damage(stream: io.BufferedIOBase, on_damage: Callable[[str], None]) -> Iterator[bytes]:
    """Yields what the stream can decode, with its small reads joined into blocks."""
    parts: list[bytes] = []
    total = total_yielded = 0
    try:
        while part := stream.read1(min(1 + total // _READ_SIZE_DIVISOR, _BLOCK)):
            parts.append(part)
            total += len(part)
            if total - total_yielded >= _BLOCK:
                yield b"".join(parts)
                parts = []
                total_yielded = total
    except (OpblameError, MemoryError):
        raise
    except EOFError:
        on_damage("is compressed and cut off")
    except Exception as error:  # Each decoder has error classes of its own.
        on_damage(f"is compressed and damaged ({error})")
    if parts:
        yield b"".join(parts)


def unpack(blocks: Iterator[bytes], name: object, on_damage: Callable[[str], None]) -> Iterator[bytes]:
    """Yields the content of a file that may be compressed. `on_damage` is told why, if it ends early."""
    source = _BlockFile(blocks)
    stream = _open(source)
    if stream is source:
        yield from iter(source.read, b"")
        return
    unpacked_bytes = 0
    for block in _read_until_damage(cast(io.BufferedIOBase, stream), on_damage):
        unpacked_bytes += len(block)
        if limits.unpacks_too_far(source.bytes_read, unpacked_bytes):
            raise OpblameError(
                f"{name} unpacks to more than {limits.MAX_UNPACKED_BYTES >> 30} GB "
                f"and {limits.MAX_COMPRESSION_RATIO} times its size",
                "if that is right, unpack it yourself",
            )
        yield block


def check_compression_ratio(blocks: Iterator[bytes], name: object) -> None:
    """Raises, before any parsing, if a file unpacks to more than the limit.

    It unpacks only for as long as the ratio is suspicious, which is far quicker than parsing the file.
    """
    packed_bytes = unpacked_bytes = 0

    def suspicious_blocks() -> Iterator[bytes]:
        nonlocal packed_bytes
        for block in blocks:
            if unpacked_bytes < limits.MAX_COMPRESSION_RATIO * packed_bytes:
                return
            packed_bytes += len(block)
            yield block

    for plain in unpack(suspicious_blocks(), name, lambda why: None):
        unpacked_bytes += len(plain)
