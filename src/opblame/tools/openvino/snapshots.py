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
from collections.abc import Iterator
from pathlib import Path

_FILE = re.compile(r"(.*?)_(\d{3,})_(.*)\.(xml|bin)")
_UNSEEN = re.compile(rb'<rt_info>.*?</rt_info>| offset="\d+"', re.DOTALL)
_KERNEL_MANAGERS = ("SnippetsDataFlowManager", "Snippets:CommonOptimizations")
"""They work on the body of one fused kernel."""


def listed_passes(profile: Path) -> list[tuple[str, str]]:
    """Each pass with its manager, from the file that `OV_ENABLE_PROFILE_PASS` names."""
    rows = (
        (row.split(";") for row in profile.read_text(errors="replace").splitlines())
        if profile.exists()
        else ()
    )
    return [(row[1], row[2]) for row in rows if row[0] == "t" and len(row) > 2]


def _title(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name.partition("<")[0].rpartition("::")[2]).strip("-") or "pass"


class Snapshots:
    def __init__(self, folder: Path, passes: list[tuple[str, str]]) -> None:
        self.folder, self._passes = folder, passes
        self._model: str | None = None
        self._kept: list[tuple[str, Path]] = []
        self._digest, self._last = b"", -1
        folder.mkdir()

    def tidy(self, finished: bool = False) -> None:
        """To be called often while OpenVINO writes. A snapshot is whole once the next has begun."""
        entries = ((entry, _FILE.fullmatch(entry.name)) for entry in os.scandir(self.folder))
        files = sorted(
            (int(found[2]), found[1], found[3], Path(entry.path))
            for entry, found in entries
            if found and not entry.is_symlink()
        )
        if files and self._model is None:
            self._model = files[0][1]
            for number, (name, _) in enumerate(self._passes):
                with contextlib.suppress(OSError):
                    (self.folder / f"{self._model}_{number:03}_{name}.bin").symlink_to(os.devnull)
        for number, model, name, path in files:
            whole = finished or number < files[-1][0]
            if path.suffix == ".xml" and model == self._model:
                if whole:
                    self._take(number, name, path)
            elif whole or path.suffix == ".bin":
                with contextlib.suppress(OSError):
                    path.unlink()

    def is_complete(self) -> bool:
        """Older releases give up at the thousandth file."""
        own = [number for number, (_, manager) in enumerate(self._passes) if manager not in _KERNEL_MANAGERS]
        return self._last >= max(own, default=0)

    def __iter__(self) -> Iterator[tuple[str, Path]]:
        return iter(self._kept)

    def _take(self, number: int, name: str, path: Path) -> None:
        data = path.read_bytes()
        digest = hashlib.sha1(_UNSEEN.sub(b"", data), usedforsecurity=False).digest()
        if digest != self._digest and data.rstrip().endswith(b"</net>"):
            self._kept.append((_title(name), path.rename(self.folder / f"kept{len(self._kept)}")))
            self._digest = digest
        else:
            path.unlink()
        self._last = number
