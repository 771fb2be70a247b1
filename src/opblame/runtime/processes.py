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
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from opblame.io.folders import new_scratch
from opblame.model.errors import OpblameError, RunError, disk_full
from opblame.runtime.sampler import Sampler

_PR_SET_PDEATHSIG = 1
_NO_ROOM = ("No space left on device", "out of disk space", "Disk quota exceeded", "File too large")
_ALMOST_FULL = 1 << 20
_LOG_BYTES = 1 << 20
_LAST_WORDS = re.compile(r"^Stack dump:$", re.MULTILINE)
"""How the crash handler of LLVM's tools begins."""
_LOOK_SECONDS = 2.0


@dataclass
class Child:
    what: str
    """What it does, as the subject of a sentence."""
    process: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        with self.log.open("rb") as file:
            return file.read(_LOG_BYTES).decode(errors="replace")

    def kill(self) -> None:
        """With all that it started, since it may be only a launcher."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    self.process.kill()
                else:
                    os.killpg(self.process.pid, signal.SIGKILL)


def _die_with_parent() -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _end_if_stuck(child: Child, ended: threading.Event, stuck: threading.Event) -> None:
    """LLVM's crash handler allocates, so after a crash inside the allocator it waits for itself for ever."""
    with contextlib.suppress(OSError):
        while not ended.wait(_LOOK_SECONDS):
            if _LAST_WORDS.search(child.output()) and not ended.wait(_LOOK_SECONDS):
                stuck.set()
                child.kill()


class Processes:
    """A temporary folder, and the children that work in it. Leaving the block removes both."""

    def __init__(self, environment: Mapping[str, str], timeout: float | None) -> None:
        self._environment = dict(environment)
        self._timeout = timeout
        self._children: list[Child] = []
        self.expired = self._stopped = False
        self._watchdog = threading.Timer(min(timeout or 0, threading.TIMEOUT_MAX), self._expire)

    def __enter__(self) -> Self:
        self.folder = new_scratch()
        if self._timeout:
            self._watchdog.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._watchdog.cancel()
        self.stop()
        for child in self._children:
            with contextlib.suppress(OSError):
                child.process.__exit__(None, None, None)
        shutil.rmtree(self.folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise self._full() from error

    def start(
        self,
        what: str,
        command: Sequence[str | Path],
        *,
        talk: bool = False,
        sampler: Sampler | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> Child:
        """With `talk`, its standard input and output are pipes. All else that it prints goes to its log."""
        self._check_clock(what)
        log = self.folder / f"log-{len(self._children)}.txt"
        if sampler:
            # The shell holds the process until the sampler is attached, so that no thread is missed.
            command = ["/bin/sh", "-c", 'read go && exec "$@"', "sh", *command]
        temporary = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.folder))
        with log.open("wb") as file:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if talk or sampler else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talk else file,
                stderr=file,
                env={**os.environ, **temporary, **self._environment, **(environment or {})},
                start_new_session=True,
                preexec_fn=_die_with_parent(),
            )
        child = Child(what, process, log)
        self._children.append(child)
        if self._stopped:
            self.stop()
        elif sampler and process.stdin:
            sampler.attach(process.pid)
            os.write(process.stdin.fileno(), b"\n")
        return child

    def start_program(self, what: str, command: Sequence[str], environment: Mapping[str, str]) -> Child:
        """The user's own: it keeps our input, error output and temporary folder. Its output is a pipe."""
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment, **self._environment},
            start_new_session=True,
            preexec_fn=_die_with_parent(),
        )
        self._children.append(child := Child(what, process, Path(os.devnull)))
        if self._stopped:
            self.stop()
        return child

    def wait(self, child: Child, sampler: Sampler | None = None) -> bool:
        """Whether it succeeded. A hang, a crash or a full disk raises; a refusal is the caller's to word."""
        if sampler:
            try:
                while child.process.poll() is None:
                    sampler.collect()
                    time.sleep(sampler.pause)
            finally:
                sampler.detach()
        ended, stuck = threading.Event(), threading.Event()
        threading.Thread(target=_end_if_stuck, args=[child, ended, stuck], daemon=True).start()
        try:
            status = child.process.wait()
        finally:
            ended.set()
        if status == 0:
            self.check_room()
            return True
        self._check_clock(child.what)
        self.check_room(child.output())
        if status < 0:
            raise self._crash(child, "and hung in its crash handler" if stuck.is_set() else _name(-status))
        return False

    def check_room(self, output: str = "") -> None:
        """Some tools go on after a failed write, so a disk that is full counts as a failure by itself."""
        if any(words in output for words in _NO_ROOM) or shutil.disk_usage(self.folder).free < _ALMOST_FULL:
            raise self._full()

    def without_folder(self, text: str) -> str:
        return text.replace(f"{self.folder}{os.sep}", "")

    def _crash(self, child: Child, name: str) -> OpblameError:
        if name == "SIGXFSZ":
            return self._full()
        if name == "SIGKILL":
            return RunError(f"{child.what} was killed (SIGKILL)", "the usual cause is too little memory")
        said = next((line for line in child.output().splitlines() if "ERROR" in line or "ssert" in line), "")
        return RunError(
            f"{child.what} crashed ({name})" + (f": {self.without_folder(said)[:300]}" if said else ""),
            "that is a fault in the compiler or runtime: try other flags, and report it to its makers",
        )

    def _full(self) -> OpblameError:
        hint = "free some, set TMPDIR to a folder with more, or use --no-passes"
        return disk_full(self.folder.parent, hint)

    def _check_clock(self, what: str) -> None:
        if self.expired:
            raise RunError(
                f"{what} was stopped: the whole run took more than {self._timeout:g} s",
                "raise --timeout if it is only slow",
            )

    def _expire(self) -> None:
        self.expired = True
        self.stop()

    def stop(self) -> None:
        """Kills every child, and any that another thread is about to start."""
        self._stopped = True
        for child in self._children:
            child.kill()
