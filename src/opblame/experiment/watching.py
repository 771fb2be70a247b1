"""Records a program of the user's, by the log of a library inside it."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from opblame.experiment.destination import CAPTURE, keep_failed_capture
from opblame.io.outputs import Guard
from opblame.model.capture import About
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.machine import describe_machine
from opblame.runtime.processes import Processes
from opblame.runtime.user_program import Ending
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import UserCommand, Watcher


def record_program(
    watcher: Watcher,
    command: Sequence[str],
    setup: Setup,
    *,
    output: Path | None,
    timeout: float | None,
    force: bool,
) -> Path:
    """Runs a command, keeps the library's log as a capture, and returns the path of that."""
    guard = Guard(files_named_in(command), force=force)
    path = guard.check(output or Path(f"{watcher.name}.opb"), CAPTURE)
    with CaptureWriter(
        path
    ) as writer:  # It comes first, so that a place that cannot be written costs no run.
        with Processes(setup.environment, timeout) as processes:
            start = time.perf_counter()
            log, status = watcher.watch(UserCommand(command, setup, processes, _echo))
            wall_ms = (time.perf_counter() - start) * 1e3
        log.about.wall_ms = wall_ms
        log.about.machine = describe_machine()
        log.about.notes.insert(0, _coverage_note(log.about, wall_ms))
        writer.about = log.about
        writer.add_log(log)

        if status != 0:
            ending = Ending(status, int(wall_ms * 1e6), processes.expired)
            error = RunError(f"{log.about.model} {ending}", "its own output says more")
            if log.operations:
                keep_failed_capture(writer, path, guard, error)
                error.kept = "its calls", "top"
            raise error
        if not log.lines:
            raise OpblameError(f"{log.about.model} printed no {watcher.log_line}", watcher.why_silent)
        writer.finish(path)
    return path


def files_named_in(command: Sequence[str]) -> tuple[Path, ...]:
    """Returns the files that a command may read: its words that name one, also as `--option=FILE`."""
    paths = [Path(word.rpartition("=")[2]) for word in command]
    return tuple(path for path in paths if os.path.isfile(path))  # noqa: PTH113  (a word may be too long)


def _echo(data: bytes) -> None:
    """Passes the program's output on. The recording goes on if nothing reads it any more."""
    try:
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(data)
        else:  # A notebook's output takes only text.
            sys.stdout.write(data.decode(errors="replace"))
        sys.stdout.flush()
    except OSError:
        return


def _coverage_note(about: About, wall_ms: float) -> str:
    logged_share = min(1.0, about.total_ms / wall_ms)
    return (
        f"the logged calls cover {logged_share:.1%} of the program's {wall_ms:,.0f} ms; "
        "the rest is its start, its own code and other libraries"
    )
