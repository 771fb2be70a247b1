"""The one guard of every file that opblame writes for the user.

1. A file that the command reads is never replaced.
2. Another file is replaced only if it is an earlier output of the same kind. Where a format has no sign of
   its writer, a name that the user gave will do, if it has the format's ending.
3. `--force` lifts the second rule.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from opblame.io.files import STDIN, head
from opblame.model.errors import OpblameError


class OutputKind(NamedTuple):
    name: str
    """A noun, such as `capture`."""
    is_ours: Callable[[Path], bool] | None = None
    """Whether opblame wrote an existing file as this kind. None for a format that cannot tell."""
    endings: tuple[str, ...] = ()
    """The names that may be replaced in a format that cannot tell."""
    may_be_pipe: bool = True


def starts_like(pattern: bytes) -> Callable[[Path], bool]:
    """An `is_ours` for a format whose first bytes tell."""
    return lambda path: re.match(pattern, head(path), re.DOTALL) is not None


@dataclass(frozen=True)
class Guard:
    """What one command reads, and whether the user forced its outputs."""

    files: tuple[Path, ...] = ()
    """A folder stands for all that is in it."""
    finders: tuple[Callable[[], list[Path]], ...] = ()
    """They list further files that are read, such as a model's weights, and are called only if need be."""
    force: bool = False

    @classmethod
    def of_all(cls, guards: Sequence["Guard"], force: bool) -> "Guard":
        files = tuple(path for guard in guards for path in guard.files)
        return cls(files, tuple(finder for guard in guards for finder in guard.finders), force)

    def check(self, path: Path, kind: OutputKind, *, is_named: bool = True) -> Path:
        """Returns the file to write, which is the target if `path` is a link, or raises.

        `is_named` is false for a default name.
        """
        target = Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114
        if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
            return target
        if not path.is_file():
            if kind.may_be_pipe and not path.is_dir():
                return path
            raise OpblameError(
                f"cannot write the {kind.name} to {path}: it is not a file", "name a file with -o"
            )
        if self._is_read(path):
            raise OpblameError(
                f"the {kind.name} would overwrite its own input, {path}", "write it to another place"
            )
        if not self.force and (why := _why_kept(path, kind, is_named)):
            raise OpblameError(
                f"the {kind.name} would replace {path}, which {why}",
                "write it to another place, move that file, or replace it with --force",
            )
        return target

    def allows(self, path: Path, kind: OutputKind) -> bool:
        try:
            self.check(path, kind)
        except OpblameError:
            return False
        return True

    def _is_read(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(
            real.is_relative_to(source.resolve()) if source.is_dir() else path.samefile(source)
            for source in self._sources
        )

    @cached_property
    def _sources(self) -> list[Path]:
        """Only an existing output needs them, so most commands never open a model for this."""
        return [path for path in self._named_sources() if os.path.exists(path)]  # noqa: PTH110

    def _named_sources(self) -> Iterator[Path]:
        for path in self.files:
            yield Path("/dev/stdin") if path == STDIN else path
        for finder in self.finders:
            yield from finder()


def _why_kept(path: Path, kind: OutputKind, is_named: bool) -> str | None:
    status = path.stat()
    # By its mode and not by `os.access`, which lets root write anything.
    if not status.st_mode & stat.S_IWUSR:
        return "is read-only"
    if not status.st_size:  # As `mktemp` leaves it.
        return None
    if kind.is_ours:
        return None if kind.is_ours(path) else f"is no {kind.name} as opblame wrote it"
    if not is_named:
        return "may be another tool's"
    if not path.name.lower().endswith(kind.endings):
        return f"does not end in {' or '.join(kind.endings)}"
    return None
