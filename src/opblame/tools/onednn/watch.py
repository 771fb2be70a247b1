"""Runs a program with oneDNN's log on, reads the log as it comes, and hands on the rest of the output."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.privacy import without_folders
from opblame.tools.base.tool import UserCommand
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.summary import finished_log

_LEVEL = "2,dispatch"
"""Versions before 3.2 read the number in front, and later ones all of it."""
_VERBOSE = re.compile(rb"(?:one|mkl|zen)?dnnl?(?:_graph|_acl)?_verbose,.*\n")
_MAY_BE_VERBOSE = re.compile(
    rb"(?:one|mkl|zen)?dnnl?(?:_graph|_acl)?_verbose,|(?:one|mkl|zen|dnn)[a-z_]{0,18}$"
)


def _environment(level: str) -> dict[str, str]:
    stamps = dict.fromkeys(("ONEDNN_VERBOSE_TIMESTAMP", "DNNL_VERBOSE_TIMESTAMP"), "1")
    # A pipe would make Python hold its own output back, and put it out in the middle of a verbose line.
    levels = {
        "ONEDNN_VERBOSE": level,
        "DNNL_VERBOSE": level,
        "MKLDNN_VERBOSE": "2",
        "ONEDNN_GRAPH_VERBOSE": "2",
    }
    return {**levels, **stamps, "PYTHONUNBUFFERED": "1"}


def _tapped(descriptor: int, echo: Callable[[bytes], None]) -> Iterator[bytes]:
    held = b""
    while block := os.read(descriptor, 1 << 16):
        held += block
        unfinished = _MAY_BE_VERBOSE.search(held, held.rfind(b"\n") + 1)
        end = unfinished.start() if unfinished else len(held)
        if own := _VERBOSE.sub(b"", held[:end]):
            echo(own)
        held = held[end:]
        yield block
    if held and b"_verbose," not in held:
        echo(held)


def watch(program: UserCommand) -> tuple[Log, int]:
    program.setup.allow(("verbose",))
    words, reader = program.words, LogReader()
    scripts = [word for word in words[1:2] if re.fullmatch(r"[^-].*\.\w{1,4}", word)]
    name = " ".join(Path(word).name for word in (words[0], *scripts))  # Other arguments may be private.
    try:
        child = program.processes.start_program(
            name, words, _environment(program.setup.get("verbose") or _LEVEL)
        )
    except OSError as error:
        raise OpblameError(
            f"cannot run {words[0]}: {error.strerror}", "check the command after --"
        ) from error
    assert child.process.stdout
    reader.read(name, _tapped(child.process.stdout.fileno(), program.echo))
    status = child.process.wait()
    log = finished_log(reader, without_folders(name))
    log.about.setup = program.setup.shareable()
    return log, status
