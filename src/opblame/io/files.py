"""These functions read files, which may be compressed, and write them safely."""

import hashlib
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from opblame.io import limits
from opblame.io.packed import is_packed, refuse_early, unpack
from opblame.io.plain_text import clean_text, refuse_other_encodings
from opblame.model.errors import OpblameError, unreadable

STDIN = Path("-")
BLOCK = 1 << 16
ELF_MAGIC = b"\x7fELF"
PERF_DATA_MAGIC = b"PERFILE2"


def head(path: Path, size: int = 1 << 16) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from error


def read_blocks(path: Path) -> Iterator[bytes]:
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            yield from iter(partial(file.read, BLOCK), b"")
    except OSError as error:
        raise unreadable(path, error) from error


def whole_text(content: Path, shown: Path) -> str:
    if content.stat().st_size > limits.WHOLE_TEXT:
        raise limits.too_large(shown)
    text = clean_text(content.read_bytes())
    if "\0" in text:
        refuse_other_encodings(text.encode(), shown)
    return text


def write_whole(path: Path, content: str | bytes) -> None:
    """Under another name first, so that a failure leaves what was there."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".opblame-{secrets.token_hex(6)}.tmp")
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
    """`path` itself, or its contents as a file in `folder` if it is compressed."""
    if not is_packed(head(path)):
        return path
    refuse_early(read_blocks(path), path)
    with (target := folder / "unpacked").open("wb") as plain:
        plain.writelines(unpacked_blocks(path))
    return target


def contains(path: Path, *needles: bytes) -> bool:
    overlap, last = max(map(len, needles)), b""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            last = last[-overlap:] + block
            if any(needle in last for needle in needles):
                return True
    return False


StrPath = str | os.PathLike[str]
