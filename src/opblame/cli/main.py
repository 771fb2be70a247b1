"""The command line, and the one place where errors become messages."""

import os
import signal
import sys
from typing import NoReturn

import click

import opblame
from opblame.cli import (
    bench,
    blame,
    check,
    compare,
    demo,
    diff,
    doctor,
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
)
from opblame.io.limits import within_limits
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which a newcomer needs them."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        *(demo.demo, record.record, importing.import_files, top.top, blame.blame, passes.passes, show.show),
        *(
            graph.graph,
            memory.memory,
            report.report,
            diff.diff,
            compare.compare,
            repro.repro,
            check.check,
            bench.bench,
        ),
        *(onednn.onednn, export.export, doctor.doctor),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(opblame.__version__, message="%(prog)s %(version)s")
@click.option("--debug", is_flag=True, expose_value=False, help="Show the traceback of an error.")
def app() -> None:
    """git blame for a model's run time. Start with: opblame demo"""


class _Stopped(BaseException):
    """A signal asked us to stop. Raising lets every `with` block clean up on the way out."""


def _stop(number: int, _: object) -> NoReturn:
    for name in _STOP_SIGNALS:
        signal.signal(name, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    raise _Stopped(number)


def _fail(message: str, status: int = 2) -> NoReturn:
    from opblame.model.text import printable

    print("error: " + "\n  ".join(map(printable, message.split("\n  "))), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    # --debug is taken anywhere before `--`, since people add it to the end of the command that failed.
    arguments = sys.argv[1:]
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if debug := "--debug" in options:
        arguments = [word for word in options if word != "--debug"] + arguments[len(options) :]
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        with collector_paused(), within_limits("the input"):
            app(arguments, prog_name="opblame")
    except _Stopped as stopped:
        _fail("interrupted; no file is left half-written", 128 + stopped.args[0])
    except Exception as error:
        if debug:
            raise
        if isinstance(error, OpblameError):
            _fail(str(error))
        if isinstance(error, OSError):
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            _fail(f"{where}{error.strerror or error}\n  check the path, its permissions and the free space")
        _fail(
            f"opblame has a bug: {type(error).__name__}: {error}\n  run it again with --debug, and report it"
        )
