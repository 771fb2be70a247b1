"""Runs a program with oneDNN's log on, reads the log as it comes, and passes the rest of the output on."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.privacy import without_folders
from opblame.tools.base.tool import UserCommand
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.summary import finished_log

_DEFAULT_LEVEL = "2,dispatch"
"""Versions before 3.2 read the number in front, and later ones all of it."""
_READ_BYTES = 1 << 16

_MARKER = rb"(?:one|mkl|zen)?dnnl?(?:_graph|_acl)?_verbose,"
_VERBOSE_LINE = re.compile(_MARKER + rb".*\n")
_START_OF_VERBOSE_LINE = re.compile(_MARKER + rb"|(?:one|mkl|zen|dnn)[a-z_]{0,18}$")
"""This matches a marker, or the beginning of one at the end of the text."""
_SCRIPT_NAME = re.compile(r"[^-].*\.\w{1,4}")


def _environment(level: str) -> dict[str, str]:
    return {
        "ONEDNN_VERBOSE": level,
        "DNNL_VERBOSE": level,
        "MKLDNN_VERBOSE": "2",
        "ONEDNN_GRAPH_VERBOSE": "2",
        "ONEDNN_VERBOSE_TIMESTAMP": "1",
        "DNNL_VERBOSE_TIMESTAMP": "1",
        # A pipe would make Python hold its own output back, and put it out in the middle of a verbose line.
        "PYTHONUNBUFFERED": "1",
    }


def _read_and_echo(descriptor: int, echo: Callable[[bytes], None]) -> Iterator[bytes]:
    """Yields all that the program prints, and echoes the text that is not oneDNN's as soon as it comes."""
    undecided = b""
    while block := os.read(descriptor, _READ_BYTES):
        undecided += block
        last_line_start = undecided.rfind(b"\n") + 1
        unfinished = _START_OF_VERBOSE_LINE.search(undecided, last_line_start)
        end = unfinished.start() if unfinished else len(undecided)
        if program_output := _VERBOSE_LINE.sub(b"", undecided[:end]):
            echo(program_output)
        undecided = undecided[end:]
        yield block
    if undecided and b"_verbose," not in undecided:
        echo(undecided)


def _program_name(words: Sequence[str]) -> str:
    """Returns the name of the program, and of its script if it has one. Other arguments may be private."""
    name = Path(words[0]).name
    if len(words) > 1 and _SCRIPT_NAME.fullmatch(words[1]):
        return f"{name} {Path(words[1]).name}"
    return name


def watch(program: UserCommand) -> tuple[Log, int]:
    """Runs the program to its end, and returns its log and its exit status."""
    program.setup.allow(("verbose",))
    name = _program_name(program.words)
    environment = _environment(program.setup.get("verbose") or _DEFAULT_LEVEL)
    try:
        child = program.processes.start_program(name, program.words, environment)
    except OSError as error:
        raise OpblameError(
            f"cannot run {program.words[0]}: {error.strerror}", "check the command after --"
        ) from error
    assert child.process.stdout
    reader = LogReader()
    reader.read(name, _read_and_echo(child.process.stdout.fileno(), program.echo))
    status = child.process.wait()
    log = finished_log(reader, without_folders(name))
    log.about.setup = program.setup.shareable()
    return log, status
