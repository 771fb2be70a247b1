"""Keeps what a replay needs, within a budget of disk space: the inputs of a few calls, and copies of models.

All processes of a program share one folder and its budget. A file has its name only once it is whole.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import threading
from pathlib import Path
from typing import Any

KEPT_FOLDER = "kept"
INPUTS_SUFFIX = ".inputs"
"""Such a file has a line of JSON with the arrays' names, and then each array as numpy saves it."""
PROFILE_SUFFIX = ".profile"

_MAX_BYTES = 8 << 30
_MAX_BYTES_FOR_EXTRAS = 1 << 30
"""Once this much is kept, a bin gets no more than its first call."""
_MAX_FILES = 4096
_MAX_COPIED_BYTES = 32 << 20
"""A model's file up to this size is copied, since the program may write another model over it."""


class NoRoom(Exception):
    """The budget is spent, or the disk is nearly full."""


def digest(*parts: object) -> str:
    """Returns a short name for these values, which is the same in every process."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:20]


def file_stamp(path: Path) -> list[int]:
    """Returns what changes when a file is written."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class KeptFiles:
    """The shared folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / KEPT_FOLDER

    def draft(self, name: str) -> Path:
        """Returns a name under which only this thread writes."""
        return self.folder / f"draft-{os.getpid()}-{threading.get_ident()}-{name}"

    def check_room(self, size: int, is_extra: bool = False) -> None:
        """Raises unless that many bytes may be written. The program is left half of the free space."""
        sizes = []
        with os.scandir(self.folder) as entries:
            for entry in entries:
                try:
                    sizes.append(entry.stat().st_size)
                except FileNotFoundError:  # Another process has just renamed its draft.
                    continue
        max_bytes = _MAX_BYTES_FOR_EXTRAS if is_extra else _MAX_BYTES
        is_beyond_budget = len(sizes) >= _MAX_FILES or sum(sizes) + size > max_bytes
        if is_beyond_budget or 2 * size > shutil.disk_usage(self.folder).free:
            raise NoRoom

    def draft_inputs(self, name: str, header: dict[str, Any], arrays: dict[str, Any], is_extra: bool) -> Path:
        """Writes the inputs of a call. They get their `name` once that call has succeeded."""
        import numpy as np

        self.check_room(sum(array.nbytes for array in arrays.values()), is_extra)
        draft = self.draft(name)
        with draft.open("wb") as file:
            file.write(json.dumps({**header, "names": list(arrays)}).encode() + b"\n")
            for array in arrays.values():
                np.save(file, array.astype(str) if array.dtype.hasobject else array, allow_pickle=False)
        return draft

    def write(self, name: str, content: bytes) -> Path:
        """Writes a file, unless another process has."""
        path = self.folder / name
        if not path.exists():
            self.check_room(len(content))
            self.draft(name).write_bytes(content)
            self.draft(name).replace(path)
        return path

    def describe_file(self, path: Path, key: str) -> dict[str, Any]:
        """Returns how a replay finds a model's file as it is now, even if the program then deletes it."""
        stamp = file_stamp(path)
        spare = self.folder / f"{key}{path.suffix}"
        try:
            if stamp[0] <= _MAX_COPIED_BYTES:
                self.write(spare.name, path.read_bytes())
            else:
                os.link(path.resolve(), spare)
        except (OSError, NoRoom):
            pass  # The replay has the file itself, or says that it is gone.
        spare_stamp = file_stamp(spare) if spare.exists() else None
        return {"path": str(path), "stamp": stamp, "spare": str(spare), "spare_stamp": spare_stamp}


def describe_own_file(path: Path) -> dict[str, Any]:
    """Returns what `describe_file` does, for a model that the program had only in its memory."""
    return {"path": None, "stamp": None, "spare": str(path), "spare_stamp": None}
