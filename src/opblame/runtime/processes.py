"""Starts every child process, so that none outlives a recording and each failure has one wording."""

import contextlib
import ctypes
import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from opblame.io.folders import new_scratch
from opblame.model.errors import OpblameError, RunError, disk_full
from opblame.runtime.sampler import Sampler

_PR_SET_PDEATHSIG = 1
"""This option of `prctl` names the signal that a process gets when its parent dies."""

_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DISK_FULL_MESSAGES = (
    "No space left on device",
    "out of disk space",
    "Disk quota exceeded",
    "File too large",
)
_MIN_FREE_BYTES = 1 << 20
"""A disk with less room than this counts as full."""

_MAX_LOG_BYTES = 1 << 20
_MAX_CRASH_LINE_CHARACTERS = 300
_CRASH_HANDLER_START = re.compile(r"^Stack dump:$", re.MULTILINE)
"""The crash handler of LLVM's tools prints this first."""
_HANG_CHECK_SECONDS = 2.0
"""A child's log is searched for that line this often, and the handler then gets this long to finish."""


@dataclass
class Child:
    """A process that we started."""

    what: str
    """This names its work as the subject of a sentence, such as `the compiler`."""
    process: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        """Returns the start of what it has printed."""
        with self.log.open("rb") as file:
            return file.read(_MAX_LOG_BYTES).decode(errors="replace")

    def kill(self) -> None:
        """Kills it and all that it started, since it may be only a launcher."""
        if self.process.returncode is not None:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)

    def reap(self) -> None:
        """Closes its pipes, and waits until it has ended."""
        with contextlib.suppress(OSError):
            self.process.__exit__(None, None, None)


class Processes:
    """A temporary folder, and the children that work in it. Leaving the block removes both."""

    def __init__(self, environment: Mapping[str, str], timeout: float | None) -> None:
        self._environment = dict(environment)
        self._timeout = timeout
        self._children: list[Child] = []
        self._is_stopped = False
        self._watchdog = threading.Timer(min(timeout or 0, threading.TIMEOUT_MAX), self.expire, [timeout])
        self.expired = False
        """This becomes true when the timeout stops the children."""
        self.folder = new_scratch()

    def __enter__(self) -> Self:
        if self._timeout:
            self._watchdog.start()
        for limit in _TIME_LIMITS.get():
            limit.watch(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._watchdog.cancel()
        self.stop()
        for child in self._children:
            child.reap()
        shutil.rmtree(self.folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRORS:
            raise self._disk_full_error() from error

    def start(
        self,
        what: str,
        command: Sequence[str | Path],
        *,
        with_pipes: bool = False,
        sampler: Sampler | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> Child:
        """Starts a compiler, a runtime or a worker. `what` names its work in an error.

        `with_pipes` makes its standard input and output pipes. All else that it prints goes to its log.
        """
        self._check_timeout(what)
        log = self.folder / f"log-{len(self._children)}.txt"
        if sampler:
            # The shell holds the process until the sampler is attached, so that no thread is missed.
            command = ["/bin/sh", "-c", 'read go && exec "$@"', "sh", *command]
        temporary_folders = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.folder))
        with log.open("wb") as log_file:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if with_pipes or sampler else subprocess.DEVNULL,
                stdout=subprocess.PIPE if with_pipes else log_file,
                stderr=log_file,
                env={**os.environ, **temporary_folders, **self._environment, **(environment or {})},
                start_new_session=True,
                preexec_fn=die_with_parent(),
            )
        child = Child(what, process, log)
        self._children.append(child)
        if self._is_stopped:
            self.stop()
        elif sampler and process.stdin:
            sampler.attach(process.pid)
            os.write(process.stdin.fileno(), b"\n")  # This ends the shell's `read`.
        return child

    def start_program(self, what: str, command: Sequence[str], environment: Mapping[str, str]) -> Child:
        """Starts a program of the user's.

        It keeps our standard input, error output and temporary folder. Its standard output is a pipe.
        """
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment, **self._environment},
            start_new_session=True,
            preexec_fn=die_with_parent(),
        )
        child = Child(what, process, log=Path(os.devnull))
        self._children.append(child)
        if self._is_stopped:
            self.stop()
        return child

    def wait(self, child: Child, sampler: Sampler | None = None) -> bool:
        """Waits until a child ends, and says whether it succeeded.

        A timeout, a crash or a full disk raises. Any other failure is the caller's to put into words.
        """
        if sampler:
            _sample_until_exit(child, sampler)
        with _CrashHandlerWatch(child) as watch:
            status = child.process.wait()
        if status == 0:
            self.check_room()
            return True
        self._check_timeout(child.what)
        self.check_room(child.output())
        if status < 0:
            cause = "and hung in its crash handler" if watch.has_hung else _signal_name(-status)
            raise self._crash_error(child, cause)
        return False

    def stop(self) -> None:
        """Kills every child, and any that another thread is about to start."""
        self._is_stopped = True
        for child in self._children:
            child.kill()

    def check_room(self, output: str = "") -> None:
        """Raises if the disk is full, or if a tool's `output` says that it was.

        Some tools go on after a failed write, so a full disk counts as a failure by itself.
        """
        is_reported = any(message in output for message in _DISK_FULL_MESSAGES)
        if is_reported or shutil.disk_usage(self.folder).free < _MIN_FREE_BYTES:
            raise self._disk_full_error()

    def without_folder(self, text: str) -> str:
        """Takes the temporary folder out of the paths in a tool's message."""
        return text.replace(f"{self.folder}{os.sep}", "")

    def _crash_error(self, child: Child, cause: str) -> OpblameError:
        """Words the error for a child that a signal ended. `cause` is usually the signal's name."""
        if cause == "SIGXFSZ":  # A file outgrew its limit.
            return self._disk_full_error()
        if cause == "SIGKILL":
            return RunError(f"{child.what} was killed (SIGKILL)", "the usual cause is too little memory")
        message = f"{child.what} crashed ({cause})"
        if error_line := _first_error_line(child.output()):
            message += f": {self.without_folder(error_line)[:_MAX_CRASH_LINE_CHARACTERS]}"
        return RunError(
            message,
            "that is a fault in the compiler or runtime: try other flags, and report it to that project",
        )

    def _disk_full_error(self) -> OpblameError:
        hint = "free some space, set TMPDIR to a folder with more room, or use --no-passes"
        return disk_full(self.folder.parent, hint)

    def _check_timeout(self, what: str) -> None:
        if self.expired:
            raise RunError(
                f"{what} was stopped: the whole run took more than {self._timeout:g} s",
                "raise --timeout if it is only slow",
            )

    def expire(self, seconds: float) -> None:
        """Stops the children, because they had this many seconds."""
        self._timeout = seconds
        self.expired = True
        self.stop()


class TimeLimit:
    """Stops the children of all `Processes` that the block opens, if it takes too long.

    Those that outlive the block in time are then left alone.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = max(0.0, seconds)
        self._watched: list[Processes] = []
        self._timer = threading.Timer(min(self._seconds, threading.TIMEOUT_MAX), self._expire)
        self.expired = False

    def __enter__(self) -> Self:
        _TIME_LIMITS.set((*_TIME_LIMITS.get(), self))
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        _TIME_LIMITS.set(_TIME_LIMITS.get()[:-1])

    def watch(self, processes: Processes) -> None:
        """Makes the limit hold for these too."""
        self._watched.append(processes)
        if self.expired:
            processes.expire(round(self._seconds, 1))

    def _expire(self) -> None:
        self.expired = True
        for processes in self._watched:
            processes.expire(round(self._seconds, 1))


_TIME_LIMITS: ContextVar[tuple[TimeLimit, ...]] = ContextVar("time limits", default=())


class _CrashHandlerWatch:
    """Kills a child that hangs in its crash handler while the block runs.

    LLVM's crash handler allocates, so after a crash inside the allocator it waits for itself for ever.
    """

    def __init__(self, child: Child) -> None:
        self._child = child
        self._ended = threading.Event()
        self.has_hung = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        with contextlib.suppress(OSError):
            while not self._ended.wait(_HANG_CHECK_SECONDS):
                has_crashed = _CRASH_HANDLER_START.search(self._child.output())
                if has_crashed and not self._ended.wait(_HANG_CHECK_SECONDS):
                    self.has_hung = True
                    self._child.kill()


def _sample_until_exit(child: Child, sampler: Sampler) -> None:
    try:
        while child.process.poll() is None:
            sampler.collect()
            time.sleep(sampler.pause)
    finally:
        sampler.detach()


def die_with_parent() -> Callable[[], None] | None:
    """Returns a `preexec_fn` that has Linux kill the child if we die first."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _first_error_line(output: str) -> str:
    """Returns the first line that reports an error or a failed assertion, or an empty string."""
    for line in output.splitlines():
        if "ERROR" in line or "ssert" in line:  # The latter matches `Assert` and `assert`.
            return line
    return ""
