"""The errors that a user can act on. Anything else that escapes is a bug of ours."""

import shlex
from pathlib import Path
from typing import Any

ONE_BUILD = "import the files of one build at a time"


class OpblameError(Exception):
    """What went wrong and where, with the next step in `hint`."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n  {self.hint}" if self.hint else self.message


class RunError(OpblameError):
    """A compiler or runtime refused the model, crashed or hung.

    `capture` is the file that holds what was gathered before that, if there was anything. After `compare`,
    `result` is the answer of the rounds that finished.
    """

    capture: Path | None = None
    result: Any = None
    kept = "the stages", "passes"
    """What that holds, and the command that shows it."""

    def __str__(self) -> str:
        if self.capture is None:
            return super().__str__()
        command = f"opblame {self.kept[1]} {shlex.quote(str(self.capture))}"
        return f"{super().__str__()}\n  {self.kept[0]} up to there are kept: {command}"


def install_extra(extra: str | None) -> str:
    """By its path: the name `opblame` is not ours in any registry."""
    suffix = f"[{extra}]" if extra else ""
    return f'in opblame\'s source folder: pip install ".{suffix}"'


def disk_full(folder: Path, hint: str) -> OpblameError:
    return OpblameError(f"no space left to write in {folder}", hint)


def unreadable(path: Path, error: OSError) -> OpblameError:
    if isinstance(error, FileNotFoundError):
        return OpblameError(f"{path}: no such file", "check the path")
    if isinstance(error, IsADirectoryError):
        return OpblameError(f"{path} is a folder", "name a file in it")
    return OpblameError(f"cannot read {path}: {error.strerror or error}", "check the file's permissions")


class ExecutorError(OpblameError):
    """From `Executor`, which stays usable. `line` and `column` are in the module's text, if known."""

    def __init__(
        self, message: str, hint: str = "", line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message, hint)
        self.line, self.column = line, column


class ParseError(ExecutorError):
    """The text is no valid module."""


class UnknownFunctionError(ExecutorError):
    """The module has no such function, or none has been prepared."""


class UnsupportedOpError(ExecutorError):
    """An op is unknown, has no kernel, or is refused."""


class ArgumentError(ExecutorError):
    """The arguments' count, a type or a shape does not fit the function."""


class KernelError(ExecutorError):
    """An op rejected its inputs."""
