"""Reads oneDNN's verbose logs from the user's files."""

from collections.abc import Sequence

from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.library_log import Log
from opblame.tools.base.tool import Progress
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.summary import HOW_TO_LOG, finished_log


def read_logs(files: Sequence[InputFile], progress: Progress) -> Log:
    """Returns one log, in which each file is a process of its own."""
    reader = LogReader()
    with collector_paused():
        for file in files:
            progress(f"reading {file.name}")
            if not reader.read(file.name, file.blocks()):
                why = f"{file.damage[0]}, and what is left " if file.damage else ""
                raise OpblameError(
                    f"{file} {why}has no oneDNN verbose line, and is no capture or model", HOW_TO_LOG
                )
            reader.notes += file.damage_notes()
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        return finished_log(reader, files[0].name + more)
