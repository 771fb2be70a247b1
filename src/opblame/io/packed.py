"""`xopen` unpacks a file block by block, and this module holds it to the limit."""

import io
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, cast

from opblame.io import limits
from opblame.model.errors import OpblameError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 1 << 16
_STEP_DIVISOR = 1000
"""A decoder drops the read that meets a cut. So a read asks for a thousandth of what came before it."""


class _Source(io.RawIOBase):
    """A file that hands out given blocks and counts their bytes.

    It has no name, so `xopen` goes by its content and not by an extension.
    """

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._unread = b""
        self.taken = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int = 0) -> bytes:
        if not self._unread:
            self._unread = next(self._blocks, b"")
        return self._unread

    def read(self, size: int = _BLOCK) -> bytes:
        data = self.peek()[:size]
        self._unread = self._unread[size:]
        self.taken += len(data)
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


def _open(source: _Source) -> object:
    """Returns a reader of the unpacked bytes, which is `source` itself if they are not packed."""
    from xopen import xopen  # A view of a capture does not wait for the decoders to load.

    return xopen(cast(IO[Any], source), "rb", threads=0)  # With threads, it would start programs.


def is_packed(start: bytes) -> bool:
    """Tells whether a file that starts with these bytes is compressed."""
    source = _Source(iter([start]))
    return _open(source) is not source


def _up_to_damage(stream: io.BufferedIOBase, damaged: Callable[[str], None]) -> Iterator[bytes]:
    parts: list[bytes] = []
    total = total_yielded = 0
    try:
        while part := stream.read1(min(1 + total // _STEP_DIVISOR, _BLOCK)):
            parts.append(part)
            total += len(part)
            if total - total_yielded >= _BLOCK:
                yield b"".join(parts)
                parts, total_yielded = [], total
    except (OpblameError, MemoryError):
        raise
    except EOFError:
        damaged("is compressed and cut off")
    except Exception as error:  # Each decoder has error classes of its own.
        damaged(f"is compressed and damaged ({error})")
    if parts:
        yield b"".join(parts)


def unpack(blocks: Iterator[bytes], name: object, damaged: Callable[[str], None]) -> Iterator[bytes]:
    """Yields the content of a file that may be compressed. `damaged` is told why it ends early."""
    source = _Source(blocks)
    stream = _open(source)
    if stream is source:
        yield from iter(source.read, b"")
        return
    given = 0
    for block in _up_to_damage(cast(io.BufferedIOBase, stream), damaged):
        given += len(block)
        if limits.unpacks_too_far(source.taken, given):
            raise OpblameError(
                f"{name} unpacks to more than {limits.UNPACKED >> 30} GB and {limits.PACKING} times its size",
                "if that is right, unpack it yourself",
            )
        yield block


def refuse_early(blocks: Iterator[bytes], name: object) -> None:
    """Unpacks for as long as a file packs suspiciously well, which is far quicker than parsing it."""
    taken = given = 0

    def counted() -> Iterator[bytes]:
        nonlocal taken
        for block in blocks:
            if given < limits.PACKING * taken:
                return
            taken += len(block)
            yield block

    for plain in unpack(counted(), name, lambda why: None):
        given += len(plain)
