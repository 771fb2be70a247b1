"""Runs a user's program as a shell would: with our terminal, streams and process group, and all signals."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError
from opblame.runtime.processes import die_with_parent

_PASSED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_POLL_SECONDS = 0.05
_SECONDS_TO_END = 5.0
"""After `--timeout`, the program has this long to obey each signal before it gets a harder one."""
_SIGNAL_BASE = 128
_STANDARD_ERROR = 2


class Ending(NamedTuple):
    """How a program ended."""

    status: int
    """A negative one is the signal that killed it."""
    wall_ns: int
    has_timed_out: bool

    @property
    def exit_status(self) -> int:
        """Gives the status as a shell reports it. To be ended by `--timeout` is no failure."""
        if self.has_timed_out and (self.status < 0 or self.status > _SIGNAL_BASE):
            return 0
        return _SIGNAL_BASE - self.status if self.status < 0 else self.status

    def __str__(self) -> str:
        if self.has_timed_out:
            return "was stopped by --timeout"
        if self.status < 0:
            return f"was ended by {signal.strsignal(-self.status) or 'a signal'}"
        return f"exited with status {self.status}"


@contextmanager
def guarded_scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder that is removed even if we are killed, since it holds values of inputs.

    A shell in a session of its own waits for its input to end, which it does when this process is gone.
    """
    with scratch_folder() as folder:
        if sys.platform == "win32":
            yield folder
            return
        script = 'read line; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }'
        command = ["/bin/sh", "-c", script, "sh", str(folder)]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ):
            yield folder


class _Witness:
    """Tells a signal for the whole process group, such as Ctrl-C, from one that was sent to us alone.

    The program has had the first kind already, and a second Ctrl-C makes many servers drop their work. So a
    process that does nothing stands beside it. If that dies too, the signal was for all.
    """

    def __init__(self) -> None:
        self._process = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        if not shutil.which("cat"):
            return None
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def has_had_signal(self) -> bool:
        """Says whether the signal that we have just had came to it too. On Windows, Ctrl-C always does."""
        if self._process is None:
            return sys.platform == "win32"
        try:
            self._process.wait(_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        self.close()
        self._process = self._start()
        return True

    def close(self) -> None:
        """Ends the process."""
        if self._process:
            self._process.kill()
            self._process.communicate()


@contextmanager
def _caught_signals() -> Iterator["queue.SimpleQueue[int]"]:
    """Yields a queue of the signals that come during the block. One that is ignored stays so."""
    caught: queue.SimpleQueue[int] = queue.SimpleQueue()
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name) for name in _PASSED_SIGNALS if hasattr(signal, name)):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, lambda number, _: caught.put(number))
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Deadline:
    """Ends a program and all its children when its time is up: as Ctrl-C would, and then less gently."""

    def __init__(self, pid: int, timeout: float | None) -> None:
        self.has_passed = False
        self._pid = pid
        self._next_time = None if timeout is None else time.monotonic() + timeout
        self._processes: set[psutil.Process] = set()
        self._signals = [signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)]
        if sys.platform != "win32" and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            self._signals.insert(0, signal.SIGINT)

    def check(self) -> None:
        """Sends the next signal, if it is time for that."""
        if self._next_time is None or time.monotonic() < self._next_time or not self._signals:
            return
        self.has_passed = True
        self._next_time = time.monotonic() + _SECONDS_TO_END
        with suppress(psutil.Error):
            program = psutil.Process(self._pid)
            self._processes.update([program, *program.children(recursive=True)])
        number = self._signals.pop(0)
        for process in self._processes:
            with suppress(psutil.Error):
                process.send_signal(number)

    def has_survivors(self) -> bool:
        """Says whether any process that was told to end is still running, and can be told again."""
        for process in self._processes:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    return bool(self._signals)
        return False


def _start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # With `--json`, our standard output is kept for the answer.
    output = _STANDARD_ERROR if sys.stdout is sys.stderr else None
    sys.stdout.flush()
    try:
        return subprocess.Popen(
            command, env=environment, stdout=output, close_fds=False, preexec_fn=die_with_parent()
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OpblameError(f"cannot run {command[0]}: {reason}", "check the command after --") from error


def run_program(command: Sequence[str], environment: Mapping[str, str], timeout: float | None) -> Ending:
    """Runs a command to its end."""
    with _caught_signals() as caught:
        witness = _Witness()
        try:
            start = time.perf_counter_ns()
            process = _start(command, environment)
            ends: list[int] = []

            def wait() -> None:
                process.wait()
                ends.append(time.perf_counter_ns())

            waiter = threading.Thread(target=wait, daemon=True)
            waiter.start()
            deadline = _Deadline(process.pid, timeout)
            while not ends:
                waiter.join(_POLL_SECONDS)
                if not caught.empty():
                    number = caught.get()
                    if not witness.has_had_signal():
                        process.send_signal(number)
                if not ends:
                    deadline.check()
            while deadline.has_survivors():
                time.sleep(_POLL_SECONDS)
                deadline.check()
        finally:
            witness.close()
    return Ending(process.returncode, ends[0] - start, deadline.has_passed)
