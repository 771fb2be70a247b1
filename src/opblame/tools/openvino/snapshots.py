"""Collects the model that OpenVINO writes after every pass, and keeps the weights off the disk.

OpenVINO writes `<model>_<number>_<pass>.xml` and `.bin`, some 280 times, with all the weights each time.
Its own word on which passes changed the model is not reliable, so none is left out. The first file gives away
the model's name, and an earlier compile has listed the passes. From then on each `.bin` is already there,
as a link to the null device. One that gets through all the same is deleted at once.
"""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_FILE_NAME = re.compile(r"(?P<model>.*?)_(?P<number>\d{3,})_(?P<pass_name>.*)\.(?:xml|bin)")
_IGNORED_TEXT = re.compile(rb'<rt_info>.*?</rt_info>| offset="\d+"', re.DOTALL)
"""A pass that changes only the runtime info, or the places of the weights, gets no stage."""
_KERNEL_PASS_MANAGERS = ("SnippetsDataFlowManager", "Snippets:CommonOptimizations")
"""Their passes work on the body of one fused kernel."""


class Pass(NamedTuple):
    """Is one run of a pass."""

    name: str
    manager: str


class Snapshot(NamedTuple):
    """Is the model after a pass that changed it."""

    title: str
    path: Path


class _WrittenFile(NamedTuple):
    """Is a file that OpenVINO wrote after a pass, with the parts of its name."""

    number: int
    model: str
    pass_name: str
    path: Path


def read_pass_list(profile: Path) -> list[Pass]:
    """Reads the passes from the file that `OV_ENABLE_PROFILE_PASS` names."""
    if not profile.exists():
        return []
    passes = []
    for line in profile.read_text(errors="replace").splitlines():
        kind, *fields = line.split(";")
        if kind == "t" and len(fields) >= 2:
            passes.append(Pass(name=fields[0], manager=fields[1]))
    return passes


def _stage_title(pass_name: str) -> str:
    """Returns a pass's C++ name without its namespaces and template arguments."""
    class_name = pass_name.partition("<")[0].rpartition("::")[2]
    return re.sub(r"[^\w.-]+", "-", class_name).strip("-") or "pass"


class Snapshots:
    """Watches the folder that OpenVINO writes into, and keeps the snapshots that differ from the last."""

    def __init__(self, folder: Path, passes: list[Pass]) -> None:
        self.folder = folder
        self.kept: list[Snapshot] = []
        self._passes = passes
        self._model_name: str | None = None
        self._last_digest = b""
        self._last_number = -1
        folder.mkdir()

    def collect(self, finished: bool = False) -> None:
        """Keeps or deletes the files so far. It must be called often while OpenVINO writes.

        A snapshot is whole once the next has begun, or OpenVINO has `finished`.
        """
        files = self._written_files()
        if files and self._model_name is None:
            self._model_name = files[0].model
            self._link_weights_to_null()
        for file in files:
            is_whole = finished or file.number < files[-1].number
            if file.path.suffix == ".xml" and file.model == self._model_name:
                if is_whole:
                    self._keep_if_changed(file)
            elif is_whole or file.path.suffix == ".bin":
                with contextlib.suppress(OSError):
                    file.path.unlink()

    def is_complete(self) -> bool:
        """Says whether the last pass on the model was seen. Older releases give up at the thousandth file."""
        model_passes = [
            number for number, (_, manager) in enumerate(self._passes) if manager not in _KERNEL_PASS_MANAGERS
        ]
        return self._last_number >= max(model_passes, default=0)

    def _written_files(self) -> list[_WrittenFile]:
        files = []
        for entry in os.scandir(self.folder):
            parts = _FILE_NAME.fullmatch(entry.name)
            if parts and not entry.is_symlink():
                files.append(
                    _WrittenFile(int(parts["number"]), parts["model"], parts["pass_name"], Path(entry.path))
                )
        return sorted(files)

    def _link_weights_to_null(self) -> None:
        for number, (name, _) in enumerate(self._passes):
            with contextlib.suppress(OSError):
                (self.folder / f"{self._model_name}_{number:03}_{name}.bin").symlink_to(os.devnull)

    def _keep_if_changed(self, file: _WrittenFile) -> None:
        data = file.path.read_bytes()
        digest = hashlib.sha1(_IGNORED_TEXT.sub(b"", data), usedforsecurity=False).digest()
        if digest != self._last_digest and data.rstrip().endswith(b"</net>"):
            path = file.path.rename(self.folder / f"kept{len(self.kept)}")
            self.kept.append(Snapshot(_stage_title(file.pass_name), path))
            self._last_digest = digest
        else:
            file.path.unlink()
        self._last_number = file.number
