"""Runs the command line. This is the one place where errors become messages."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

import click

import opblame
from opblame.cli import (
    bench,
    bisecting,
    blame,
    check,
    compare,
    demo,
    diff,
    doctor,
    exit_status,
    export,
    graph,
    importing,
    memory,
    onednn,
    passes,
    record,
    report,
    repro,
    show,
    top,
    tune,
)
from opblame.io.limits import within_limits
from opblame.model.errors import OpblameError, ProgramError, Stopped
from opblame.model.gc_pause import collector_paused

_COMMANDS = [
    demo.demo,
    record.record,
    importing.import_files,
    top.top,
    blame.blame,
    passes.passes,
    show.show,
    graph.graph,
    memory.memory,
    report.report,
    diff.diff,
    compare.compare,
    repro.repro,
    check.check,
    bisecting.bisect,
    tune.tune,
    bench.bench,
    onednn.onednn,
    export.export,
    doctor.doctor,
]
"""They are in the order in which a newcomer needs them."""

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_BEFORE_HINT = "\n  "
"""This stands between an error's message and its hint."""


class _UnsortedGroup(click.Group):
    """Lists its commands in their own order, and not by the alphabet."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_UnsortedGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(opblame.__version__, message="%(prog)s %(version)s")
@click.option("--debug", is_flag=True, expose_value=False, help="Show the traceback of an error.")
def app() -> None:
    """git blame for a model's run time. Start with: opblame demo"""


def main() -> None:
    """Runs the command that `sys.argv` names, and exits with its status."""
    arguments = _without_debug_flag(sys.argv[1:])
    is_debugging = arguments != sys.argv[1:]
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    atexit.register(gc.freeze)  # Python's last search for cycles would add a tenth to a view's time.
    try:
        with collector_paused(), within_limits("the input"):
            app(arguments, prog_name="opblame")
    except Stopped as stopped:
        status = exit_status.SIGNAL_BASE + stopped.signal_number
        _exit_with_error("interrupted; no file is left half-written", status)
    except Exception as error:
        if is_debugging:
            raise
        status = error.exit_status if isinstance(error, ProgramError) else 0
        _exit_with_error(_error_message(error), status or exit_status.ERROR)


def _without_debug_flag(arguments: list[str]) -> list[str]:
    """Takes out `--debug` anywhere before `--`, since people add it to the end of the command that failed."""
    end_of_options = arguments.index("--") if "--" in arguments else len(arguments)
    options = [word for word in arguments[:end_of_options] if word != "--debug"]
    return options + arguments[end_of_options:]


def _stop(signal_number: int, _frame: object) -> NoReturn:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    raise Stopped(signal_number)


def _error_message(error: Exception) -> str:
    if isinstance(error, OpblameError):
        return str(error)
    if isinstance(error, OSError):
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return f"{where}{error.strerror or error}\n  check the path, its permissions and the free space"
    return f"opblame has a bug: {type(error).__name__}: {error}\n  run it again with --debug, and report it"


def _exit_with_error(message: str, status: int) -> NoReturn:
    from opblame.model.text import printable

    lines = [printable(line) for line in message.split(_BEFORE_HINT)]
    print(f"error: {_BEFORE_HINT.join(lines)}", file=sys.stderr)
    sys.exit(status)
