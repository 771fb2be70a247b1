"""Defines the errors that a user can act on. Anything else that escapes is a bug of ours."""

import shlex
from pathlib import Path
from typing import Any

ONE_BUILD = "import the files of one build at a time"
"""This is the hint for files that do not belong together."""


class OpblameError(Exception):
    """Says in `message` what went wrong and where, and in `hint` what to do next."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n  {self.hint}" if self.hint else self.message


class RunError(OpblameError):
    """A compiler or runtime refused the model, crashed or hung."""

    capture: Path | None = None
    """This file holds what was gathered before the failure, if there was anything."""
    result: Any = None
    """After `compare`, this is the answer of the rounds that finished."""
    kept = ("the stages", "passes")
    """These are words for what `capture` holds, and the command that shows it."""

    def __str__(self) -> str:
        if self.capture is None:
            return super().__str__()
        contents, subcommand = self.kept
        command = f"opblame {subcommand} {shlex.quote(str(self.capture))}"
        return f"{super().__str__()}\n  {contents} up to there are kept: {command}"


class ProgramError(OpblameError):
    """A user's program ran, and left nothing to record. It ended with `exit_status`."""

    def __init__(self, message: str, hint: str, exit_status: int) -> None:
        super().__init__(message, hint)
        self.exit_status = exit_status


class Stopped(BaseException):
    """A signal asked the command line to stop. Raising lets every `with` block clean up on the way out."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def install_extra(extra: str | None) -> str:
    """Returns the hint on how to install an extra. It goes by path: no registry has `opblame` as ours."""
    suffix = f"[{extra}]" if extra else ""
    return f'in opblame\'s source folder: pip install ".{suffix}"'


def disk_full(folder: Path, hint: str) -> OpblameError:
    """Returns the error for a folder whose disk is full."""
    return OpblameError(f"no space left to write in {folder}", hint)


def unreadable(path: Path, error: OSError) -> OpblameError:
    """Returns the error for a file that could not be read, with a hint that suits the cause."""
    if isinstance(error, FileNotFoundError):
        return OpblameError(f"{path}: no such file", "check the path")
    if isinstance(error, IsADirectoryError):
        return OpblameError(f"{path} is a folder", "name a file in it")
    return OpblameError(f"cannot read {path}: {error.strerror or error}", "check the file's permissions")


class ExecutorError(OpblameError):
    """`Executor` failed, and stays usable. `line` and `column` are in the module's text, if known."""

    def __init__(
        self, message: str, hint: str = "", line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message, hint)
        self.line = line
        self.column = column


class ParseError(ExecutorError):
    """The text is not a valid module."""


class UnknownFunctionError(ExecutorError):
    """The module has no such function, or none has been prepared."""


class UnsupportedOpError(ExecutorError):
    """An op is unknown, has no kernel, or is refused."""


class ArgumentError(ExecutorError):
    """The arguments' count, a type or a shape does not fit the function."""


class KernelError(ExecutorError):
    """An op rejected its inputs."""
