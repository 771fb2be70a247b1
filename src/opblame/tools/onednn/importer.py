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
            verbose_lines = reader.read(file.name, file.blocks())
            if not verbose_lines:
                damage = f"{file.damage[0]}, and what is left " if file.damage else ""
                raise OpblameError(
                    f"{file} {damage}has no oneDNN verbose line, and is not a capture or a model", HOW_TO_LOG
                )
            reader.notes += file.damage_notes()
        name = files[0].name
        if len(files) > 1:
            name += f" and {len(files) - 1} more"
        return finished_log(reader, name)
