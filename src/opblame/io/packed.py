"""gzip and zstd, unpacked block by block and within the limit."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import zstandard

from opblame.io import limits
from opblame.model.errors import OpblameError

_DECODERS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(zlib.decompressobj, 31),
    b"\x28\xb5\x2f\xfd": lambda: zstandard.ZstdDecompressor().decompressobj(),
}
_STEP = 1 << 12
"""A log packs a hundredfold, and a zstd decoder returns all that its input holds."""
_LARGEST_BLOCK = 1 << 20


def is_packed(start: bytes) -> bool:
    return start.startswith(tuple(_DECODERS))


def unpack(blocks: Iterator[bytes], name: object, damaged: Callable[[str], None]) -> Iterator[bytes]:
    """`damaged` is told why it ends early. Files that were joined with `cat` have one frame after another."""
    decoder, new_decoder, taken, given = None, None, 0, 0
    try:
        for block in blocks:
            new_decoder = new_decoder or next(
                new for mark, new in _DECODERS.items() if block.startswith(mark)
            )
            for start in range(0, len(block), _STEP):
                data = block[start : start + _STEP]
                taken += len(data)
                while data and (decoder or (data := data.lstrip(b"\0"))):
                    decoder = decoder or new_decoder()
                    plain = decoder.decompress(data)
                    if limits.unpacks_too_far(taken, given := given + len(plain)):
                        raise OpblameError(
                            f"{name} unpacks to more than {limits.UNPACKED >> 30} GB and {limits.PACKING} "
                            "times its size",
                            "if that is right, unpack it yourself",
                        )
                    yield from (
                        plain[at : at + _LARGEST_BLOCK] for at in range(0, len(plain), _LARGEST_BLOCK)
                    )
                    data, decoder = (decoder.unused_data, None) if decoder.eof else (b"", decoder)
    except (zlib.error, zstandard.ZstdError) as error:
        damaged(f"is compressed and damaged ({error})")
    else:
        if decoder:
            damaged("is compressed and cut off")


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
