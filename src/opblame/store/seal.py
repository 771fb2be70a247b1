"""A checksum of a capture, inside it. SQLite has none, so a flipped bit would be read as another time.

The seal names the checksum of the file's header too. SQLite changes that header whenever it writes, so
a capture that someone has edited with SQL counts as unsealed, like one of an earlier release.
"""

import os
import zlib
from pathlib import Path

from opblame.model.errors import OpblameError

_MARK, _HEADER, _DIGITS = b"crc32:", 100, 8
BLANK = _MARK.decode() + "-" * 2 * _DIGITS


def _label(data: bytes) -> bytes:
    return b"%b%08x" % (_MARK, zlib.crc32(data[:_HEADER]))


def _checksum(data: bytes | bytearray, own_place: int) -> bytes:
    view = memoryview(data)
    return b"%08x" % zlib.crc32(view[own_place + _DIGITS :], zlib.crc32(view[:own_place]))


def seal(path: Path) -> None:
    """Fills in `BLANK`, and waits until the file is on the disk."""
    with path.open("r+b") as file:
        data = bytearray(path.stat().st_size)
        file.readinto(data)
        start, label = data.rfind(BLANK.encode()), _label(bytes(data[:_HEADER]))
        data[start : start + len(label)] = label
        file.seek(start)
        file.write(label + _checksum(data, start + len(label)))
        file.flush()
        os.fsync(file.fileno())


def check_seal(data: bytes, shown: Path) -> None:
    if (start := data.find(label := _label(data))) >= 0:
        place = start + len(label)
        if data[place : place + _DIGITS] != _checksum(data, place):
            raise damaged(shown, "its checksum is wrong")


def damaged(path: Path, why: object) -> OpblameError:
    return OpblameError(f"{path} is cut off or damaged ({why})", "copy it again, or make it again")
