"""Writes a folder of outputs, such as a reproducer or a dump, without destroying a file of the user's.

Its README ends with the checksum of each file, so that a later command can detect the user's edits.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

from opblame.io.files import file_sha256
from opblame.io.folders import replacing
from opblame.io.outputs import Guard, OutputKind
from opblame.model.errors import OpblameError

README = "README.md"
REPRODUCER = "reproducer"
DUMP = "dump"
TUNING = "tuning"

_CHECKSUM_COMMENT = re.compile(
    rb"\n<!-- A (?P<kind>\w+) by opblame, which replaces only unchanged files: (?P<checksums>\{.*\}) -->\n\Z"
)
_CHECKSUM_DIGITS = 16
"""This many digits of a SHA-256 are enough, since it must reveal an edit and not a forgery."""


def _text_checksum(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:_CHECKSUM_DIGITS]


def _checksum(path: Path) -> str:
    if path.name == README:  # It cannot contain its own checksum, so the comment is left out.
        return _text_checksum(_CHECKSUM_COMMENT.sub(b"", path.read_bytes()))
    return file_sha256(path)[:_CHECKSUM_DIGITS]


def _recorded_checksums(folder: Path, kind: str) -> dict[str, str]:
    """Returns the README's checksums by file name, or none if the folder is not an output of this kind."""
    readme = folder / README
    if not readme.is_file():
        return {}
    comment = _CHECKSUM_COMMENT.search(readme.read_bytes())
    if not comment or comment["kind"] != kind.encode():
        return {}
    try:
        return dict(json.loads(comment["checksums"]))
    except ValueError:
        return {}


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if path.name != "__pycache__")


def _file_kind(kind: str, checksums: dict[str, str]) -> OutputKind:
    """Returns the kind of output whose files may be replaced only while they have these checksums."""

    def is_unchanged(path: Path) -> bool:
        return checksums.get(path.name) == _checksum(path)

    return OutputKind(kind, is_ours=is_unchanged, may_be_pipe=False)


def _nearest_existing(folder: Path) -> Path:
    """Returns the folder, or else the closest of its parents that exists."""
    absolute = folder.absolute()
    return next(path for path in (absolute, *absolute.parents) if path.exists())


def check_folder(folder: Path, kind: str, guard: Guard) -> list[Path]:
    """Raises if the folder may not be written. Returns the files of the earlier output that it replaces."""
    if folder.exists() and not folder.is_dir():
        raise OpblameError(f"{folder} exists, and is not an earlier {kind}", "name a new or an empty folder")
    parent = _nearest_existing(folder)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OpblameError(f"cannot write into {parent}", "choose another place")
    checksums = _recorded_checksums(folder, kind)
    present = _files_in(folder)
    foreign = [path for path in present if path.name not in checksums]
    if foreign and not guard.force:
        raise OpblameError(
            f"{folder} exists, and is not an earlier {kind} from opblame: it contains {foreign[0].name}",
            "name a new or an empty folder, or write among its files with --force",
        )
    earlier = [path for path in present if path.name in checksums]
    for path in earlier:
        guard.check(path, _file_kind(kind, checksums))
    return earlier


def publish(draft: Path, folder: Path, kind: str, guard: Guard) -> None:
    """Copies the files of `draft` into `folder`. Earlier files are removed only when all copies are whole."""
    checksums = json.dumps({path.name: _checksum(path) for path in _files_in(draft)})
    with (draft / README).open("ab") as file:
        file.write(
            f"\n<!-- A {kind} by opblame, which replaces only unchanged files: {checksums} -->\n".encode()
        )
    earlier = check_folder(folder, kind, guard)
    for path in _files_in(draft):
        if folder / path.name not in earlier:
            guard.check(folder / path.name, _file_kind(kind, {}))
    try:
        with replacing(folder, earlier) as staging:
            for path in _files_in(draft):
                shutil.copyfile(path, staging / path.name)
    except OSError as error:
        raise OpblameError(f"cannot write {folder}: {error.strerror}", "choose another place") from error
