"""Puts a checksum of a capture inside it. SQLite has none, so a flipped bit would be read as another time.

The seal is a value in the `about` table. It has two parts: a label, which is `crc32:` and the checksum of
the file's header, and then the checksum of all the rest of the file. SQLite changes the header whenever it
writes. So the label of a capture that someone has edited with SQL is not found, and the file counts as
unsealed, like one of an earlier release.
"""

import os
import zlib
from pathlib import Path

from opblame.model.errors import OpblameError

_PREFIX = b"crc32:"
_SQLITE_HEADER_BYTES = 100
_CHECKSUM_DIGITS = 8

BLANK = _PREFIX.decode() + "-" * (2 * _CHECKSUM_DIGITS)
"""The writer stores this in the place of the seal. It has room for both checksums."""


def _label(data: bytes | bytearray) -> bytes:
    return _PREFIX + b"%08x" % zlib.crc32(data[:_SQLITE_HEADER_BYTES])


def _checksum(data: bytes | bytearray, checksum_offset: int) -> bytes:
    """Returns the checksum of the whole file, without the digits that hold that checksum."""
    view = memoryview(data)
    before = zlib.crc32(view[:checksum_offset])
    return b"%08x" % zlib.crc32(view[checksum_offset + _CHECKSUM_DIGITS :], before)


def seal(path: Path) -> None:
    """Fills in `BLANK`, and waits until the file is on the disk."""
    with path.open("r+b") as file:
        data = bytearray(path.stat().st_size)
        file.readinto(data)
        label = _label(data)
        label_offset = data.rfind(BLANK.encode())
        checksum_offset = label_offset + len(label)
        data[label_offset:checksum_offset] = label
        file.seek(label_offset)
        file.write(label + _checksum(data, checksum_offset))
        file.flush()
        os.fsync(file.fileno())


def check_seal(data: bytes, shown: Path) -> None:
    """Refuses a capture whose seal does not fit its bytes. One without a seal passes."""
    label = _label(data)
    label_offset = data.find(label)
    if label_offset < 0:
        return
    checksum_offset = label_offset + len(label)
    stored = data[checksum_offset : checksum_offset + _CHECKSUM_DIGITS]
    if stored != _checksum(data, checksum_offset):
        raise damaged(shown, "its checksum is wrong")


def damaged(path: Path, why: object) -> OpblameError:
    """Returns the error for a capture or a comparison that cannot be read."""
    return OpblameError(f"{path} is cut off or damaged ({why})", "copy it again, or make it again")
