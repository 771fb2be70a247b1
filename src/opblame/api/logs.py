"""Reads other tools' files: for one question, or into a capture."""

from collections.abc import Callable, Sequence
from pathlib import Path

from opblame.formats.files import UnknownFormat, model_format_of, saved_model
from opblame.formats.onednn.blocks import has_marker
from opblame.formats.onednn.reader import LogReader
from opblame.formats.onednn.summary import HOW_TO_LOG, finished_log
from opblame.formats.streams import STDIN, as_utf8, read_blocks
from opblame.model.bulk import collector_paused
from opblame.model.errors import OpblameError
from opblame.model.log import Log
from opblame.store.comparison import named_side
from opblame.store.reader import is_database

_PEEK = 1 << 16


def is_stream(path: Path) -> bool:
    """It can be read only once, so nothing may look at its start."""
    return path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


def is_capture(path: Path) -> bool:
    return (
        not is_stream(path)
        and not saved_model(path)
        and (bool(named_side(path)) or is_database(path) or path.suffix == ".opb")
    )


def is_model(path: Path) -> bool:
    """Anything else may be a log, whose first verbose line can come after any amount of other output."""
    if is_stream(path) or saved_model(path):
        return not is_stream(path)
    start = b""
    for block in as_utf8(read_blocks(path), lambda why: None):
        if len(start := start + block) >= _PEEK:
            break
    try:
        return bool(start) and not has_marker(start) and bool(model_format_of(start[:_PEEK], path))
    except UnknownFormat:
        return False


def shown_name(path: Path) -> str:
    return "standard input" if path == STDIN else path.name


def read_logs(paths: Sequence[Path], progress: Callable[[str], None] | None = None) -> Log:
    """As one log, in which each file is a process of its own."""
    reader = LogReader()
    with collector_paused():
        for path in paths:
            name, damage = shown_name(path), list[str]()
            if progress:
                progress(f"reading {name}")
            found = reader.read(name, as_utf8(read_blocks(path), damage.append))
            if not found:
                why = f"{damage[0]}, and what is left " if damage else ""
                shown = name if path == STDIN else path
                raise OpblameError(
                    f"{shown} {why}has no oneDNN verbose line, and is no capture or model",
                    HOW_TO_LOG,
                )
            reader.notes += [f"{name} {why}; it is read up to there" for why in damage]
        more = f" and {len(paths) - 1} more" * (len(paths) > 1)
        return finished_log(reader, shown_name(paths[0]) + more)
