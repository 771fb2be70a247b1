"""Records a program of the user's, by the log of a library inside it."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from opblame.api.destination import CAPTURE, keep_failed
from opblame.api.run import Run
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.machine import describe_machine
from opblame.runtime.processes import Processes
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import UserCommand, Watcher


def _echo(data: bytes) -> None:
    """A notebook's output takes only text. The recording goes on if nothing reads it any more."""
    try:
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(data)
        else:
            sys.stdout.write(data.decode(errors="replace"))
        sys.stdout.flush()
    except OSError:
        return


def _ending(status: int, expired: bool) -> str:
    if expired:
        return "was stopped by --timeout"
    return (
        f"was ended by {signal.strsignal(-status) or 'a signal'}"
        if status < 0
        else f"exited with status {status}"
    )


def record_program(
    watcher: Watcher,
    command: Sequence[str],
    setup: Setup,
    output: Path | None,
    timeout: float | None,
    force: bool,
) -> Run:
    named = (Path(word.rpartition("=")[2]) for word in command)
    guard = Guard(tuple(filter(os.path.isfile, named)), force=force)
    path = guard.check(output or Path(f"{watcher.name}.opb"), CAPTURE)
    with CaptureWriter(path) as writer:  # First, so that a place that cannot be written costs no run.
        with Processes(setup.environment, timeout) as processes:
            start = time.perf_counter()
            log, status = watcher.watch(UserCommand(command, setup, processes, _echo))
            log.about.wall_ms = wall_ms = (time.perf_counter() - start) * 1e3
        log.about.notes.insert(
            0,
            f"the logged calls cover {min(1.0, log.about.total_ms / wall_ms):.1%} of the program's "
            f"{wall_ms:,.0f} ms; the rest is its start, its own code and other libraries",
        )
        writer.about = log.about
        log.about.machine = describe_machine()
        writer.add_log(log)
        if status:
            error = RunError(
                f"{log.about.model} {_ending(status, processes.expired)}", "its own output says more"
            )
            if log.operations:
                keep_failed(writer, path, guard, error)
                error.kept = "its calls", "top"
            raise error
        if not log.lines:
            raise OpblameError(f"{log.about.model} printed no {watcher.log_line}", watcher.why_silent)
        writer.finish(path)
    return Run(path)
