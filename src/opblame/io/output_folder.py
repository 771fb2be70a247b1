"""A folder that opblame fills: a reproducer or a dump.

Its README ends with the checksum of each file, so that a later command can tell the user's edits.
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
REPRODUCER, DUMP = "reproducer", "dump"

_RECORD = re.compile(rb"\n<!-- A (\w+) by opblame, which replaces only unchanged files: (\{.*\}) -->\n\Z")
_DIGITS = 16
"""Of each SHA-256, which is here to show an edit, and not a forgery."""


def _text_checksum(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:_DIGITS]


def _checksum(path: Path) -> str:
    if path.name == README:
        return _text_checksum(_RECORD.sub(b"", path.read_bytes()))
    return file_sha256(path)[:_DIGITS]


def _recorded_checksums(folder: Path, kind: str) -> dict[str, str]:
    readme = folder / README
    found = _RECORD.search(readme.read_bytes()) if readme.is_file() else None
    if not found or found[1] != kind.encode():
        return {}
    try:
        return dict(json.loads(found[2]))
    except ValueError:
        return {}


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if path.name != "__pycache__")


def _file_kind(kind: str, checksums: dict[str, str]) -> OutputKind:
    return OutputKind(kind, lambda path: checksums.get(path.name) == _checksum(path), may_be_pipe=False)


def check_folder(folder: Path, kind: str, guard: Guard) -> list[Path]:
    """Returns the files of an earlier output of this kind, which a new one replaces; or raises."""
    if folder.exists() and not folder.is_dir():
        raise OpblameError(f"{folder} exists, and is no earlier {kind}", "name a new or an empty folder")
    parent = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OpblameError(f"cannot write into {parent}", "choose another place")
    checksums, present = _recorded_checksums(folder, kind), _files_in(folder)
    foreign = [path for path in present if path.name not in checksums]
    if foreign and not guard.force:
        raise OpblameError(
            f"{folder} exists, and is no earlier {kind} as opblame wrote it: it holds {foreign[0].name}",
            "name a new or an empty folder, or write among its files with --force",
        )
    earlier = [path for path in present if path.name in checksums]
    for path in earlier:
        guard.check(path, _file_kind(kind, checksums))
    return earlier


def publish(draft: Path, folder: Path, kind: str, guard: Guard) -> None:
    """Copies the files of `draft`. Earlier ones go only when the new ones have been copied whole."""
    record = json.dumps({path.name: _checksum(path) for path in _files_in(draft)})
    with (draft / README).open("ab") as file:
        file.write(
            f"\n<!-- A {kind} by opblame, which replaces only unchanged files: {record} -->\n".encode()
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
