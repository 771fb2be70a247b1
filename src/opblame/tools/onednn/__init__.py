"""Profiles oneDNN inside any program of the user's, through its verbose log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opblame.tools.base.tool import Importer, Progress, Tool, UserCommand, Watcher
from opblame.tools.onednn.file_kinds import VERBOSE_LOG

if TYPE_CHECKING:
    from opblame.io.streams import InputFile
    from opblame.model.library_log import Log


def _read_log(files: Sequence["InputFile"], progress: Progress) -> "Log":
    from opblame.tools.onednn.importer import read_logs

    return read_logs(files, progress)


def _watch(command: UserCommand) -> tuple["Log", int]:
    from opblame.tools.onednn.watch import watch

    return watch(command)


TOOL = Tool(
    importer=Importer(
        title="a oneDNN log",
        reads="oneDNN verbose logs (ONEDNN_VERBOSE=1)",
        kinds=(VERBOSE_LOG,),
        read_log=_read_log,
    ),
    watcher=Watcher(
        name="onednn",
        watch=_watch,
        log_line="oneDNN verbose line",
        why_silent=(
            "it may not use oneDNN for this work, or may redirect its standard output; TensorFlow needs "
            "TF_ENABLE_ONEDNN_OPTS=1, and PyTorch uses oneDNN for larger convolutions, bf16 and int8"
        ),
    ),
)
