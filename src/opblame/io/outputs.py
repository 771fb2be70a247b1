"""Every file that opblame writes for the user passes this module's guard, which has three rules.

1. A file that the command reads is never replaced.
2. Another file is replaced only if it is an earlier output of the same kind. Where a format does not show who
   wrote it, it is enough that the user named the file, and that the name has the format's ending.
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
    """A kind of file that opblame writes, and how an earlier one is recognised."""

    name: str
    """A noun, such as `capture`."""
    is_ours: Callable[[Path], bool] | None = None
    """Says whether opblame wrote an existing file as this kind. None if the format does not show that."""
    endings: tuple[str, ...] = ()
    """Without `is_ours`, a file may be replaced only if its name has one of these endings."""
    may_be_pipe: bool = True


def starts_like(pattern: bytes) -> Callable[[Path], bool]:
    """Returns an `is_ours` that matches the pattern against a file's first bytes."""
    return lambda path: re.match(pattern, head(path), re.DOTALL) is not None


@dataclass(frozen=True)
class Guard:
    """Knows what one command reads, and decides which files the command may replace."""

    files: tuple[Path, ...] = ()
    """The files that the command reads. A folder stands for all that is in it."""
    finders: tuple[Callable[[], list[Path]], ...] = ()
    """They list further files that are read, such as a model's weights, and are called only if need be."""
    force: bool = False

    @classmethod
    def combine(cls, guards: Sequence["Guard"], force: bool) -> "Guard":
        """Returns a guard that protects the inputs of all these guards."""
        files = tuple(path for guard in guards for path in guard.files)
        finders = tuple(finder for guard in guards for finder in guard.finders)
        return cls(files, finders, force)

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
        if self._is_input(path):
            raise OpblameError(
                f"the {kind.name} would overwrite its own input, {path}", "write it to another place"
            )
        if self.force:
            return target
        if why := _reason_to_keep(path, kind, is_named):
            raise OpblameError(
                f"the {kind.name} would replace {path}, which {why}",
                "write it to another place, move that file, or replace it with --force",
            )
        return target

    def allows(self, path: Path, kind: OutputKind) -> bool:
        """Says whether `check` would let the file be written."""
        try:
            self.check(path, kind)
        except OpblameError:
            return False
        return True

    def _is_input(self, path: Path) -> bool:
        real_path = Path(os.path.realpath(path))
        for source in self._existing_inputs:
            if source.is_dir():
                if real_path.is_relative_to(source.resolve()):
                    return True
            elif path.samefile(source):
                return True
        return False

    @cached_property
    def _existing_inputs(self) -> list[Path]:
        """Lists the inputs. Only an existing output needs that, so most commands open no model for it."""
        return [path for path in self._inputs() if os.path.exists(path)]  # noqa: PTH110

    def _inputs(self) -> Iterator[Path]:
        for path in self.files:
            yield Path("/dev/stdin") if path == STDIN else path
        for finder in self.finders:
            yield from finder()


def _reason_to_keep(path: Path, kind: OutputKind, is_named: bool) -> str | None:
    """Says why an existing file may not be replaced, or returns None if it may."""
    status = path.stat()
    # The mode decides, because `os.access` lets root write anything.
    if not status.st_mode & stat.S_IWUSR:
        return "is read-only"
    if not status.st_size:  # `mktemp` leaves an empty file for the output.
        return None
    if kind.is_ours:
        return None if kind.is_ours(path) else f"is not an earlier {kind.name} as opblame wrote it"
    if not is_named:
        return "may be another tool's"
    if not path.name.lower().endswith(kind.endings):
        return f"does not end in {' or '.join(kind.endings)}"
    return None
