"""These functions read files, which may be compressed, and write them safely."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from opblame.io import limits
from opblame.io.packed import check_compression_ratio, is_packed, unpack
from opblame.io.plain_text import clean_text, refuse_other_encodings
from opblame.model.errors import OpblameError, unreadable

STDIN = Path("-")
BLOCK = 1 << 16
"""Files are read in blocks of this many bytes."""
ELF_MAGIC = b"\x7fELF"
PERF_DATA_MAGIC = b"PERFILE2"

StrPath = str | os.PathLike[str]

_SEARCH_BLOCK = 1 << 20


def head(path: Path, size: int = BLOCK) -> bytes:
    """Returns the first `size` bytes of a file."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from error


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yields the bytes of a file, or of standard input, block by block."""
    is_stdin = path == STDIN
    try:
        with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
            yield from iter(partial(file.read, BLOCK), b"")
    except OSError as error:
        raise unreadable(path, error) from error


def whole_text(content: Path, shown: Path) -> str:
    """Returns the cleaned text of the file `content`, which errors call `shown`."""
    if content.stat().st_size > limits.MAX_TEXT_BYTES:
        raise limits.too_large(shown)
    text = clean_text(content.read_bytes())
    if "\0" in text:
        refuse_other_encodings(text.encode(), shown)
    return text


def write_whole(path: Path, content: str | bytes) -> None:
    """Writes a file under a temporary name and then renames it, so that a failure leaves the old file."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".opblame-{os.urandom(6).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
            path.write_bytes(data)
            return
        draft.write_bytes(data)
        draft.replace(target)
    except OSError as error:
        raise OpblameError(f"cannot write {path}: {error.strerror}", "choose another place") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def file_sha256(path: Path) -> str:
    """Returns the digest of a file's bytes, in hexadecimal."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def unpacked_blocks(path: Path) -> Iterator[bytes]:
    """Yields the content of a file that may be compressed, and raises if it is cut off."""

    def refuse(why: str) -> NoReturn:
        raise OpblameError(f"{path} is compressed, and cut off or damaged", "copy or download it again")

    return unpack(read_blocks(path), path, refuse)


def unpacked(path: Path, folder: Path) -> Path:
    """Unpacks a compressed file into `folder` and returns the copy. Returns any other file as it is."""
    if not is_packed(head(path)):
        return path
    check_compression_ratio(read_blocks(path), path)
    target = folder / "unpacked"
    with target.open("wb") as file:
        file.writelines(unpacked_blocks(path))
    return target


def contains(path: Path, *needles: bytes) -> bool:
    """Says whether any of the needles occurs in the file."""
    overlap = max(map(len, needles))  # A needle may span two blocks.
    window = b""
    with path.open("rb") as file:
        while block := file.read(_SEARCH_BLOCK):
            window = window[-overlap:] + block
            if any(needle in window for needle in needles):
                return True
    return False
