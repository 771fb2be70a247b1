"""Reads the Python frames that an HLO module's metadata names.

Older releases give each instruction one `source_file` and `source_line`. Newer ones give it a
`stack_frame_id`, which points into four tables at the top of the module.
"""

import re

from opblame.formats.elided_weights import STRING
from opblame.model.python_lines import MAX_FRAMES, Frame, Stack

_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_TABLE_ROW = re.compile(rf"(?P<id>\d{{1,9}}) (?:(?P<name>{STRING})|\{{(?P<fields>.*)\}})\s*$")
_NUMBER_FIELD = re.compile(r"(\w+)=(\d{1,9})\b")
_SOURCE_FILE = re.compile(rf"\bsource_file=({STRING})")
_STRING = re.compile(STRING)


def _unquoted(literal: str) -> str:
    """Returns the text of a C string. XLA writes each byte beyond ASCII in octal."""
    try:
        return literal[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    except UnicodeError:
        return literal[1:-1]


def _numbers(fields: str) -> dict[str, int]:
    return {key: int(value) for key, value in _NUMBER_FIELD.findall(_STRING.sub("", fields))}


class FrameTables:
    """Holds one module's tables, and gives the frames of its instructions."""

    def __init__(self) -> None:
        self._table = ""
        self._names: dict[tuple[str, int], str] = {}
        self._records: dict[tuple[str, int], dict[str, int]] = {}
        self._stacks: dict[int, Stack] = {}

    def read_line(self, line: str) -> None:
        """Takes in a line that is outside all computations."""
        if line.strip() in _TABLES:
            self._table = line.strip()
        elif row := _TABLE_ROW.match(line):
            key = (self._table, int(row["id"]))
            if row["name"]:
                self._names[key] = _unquoted(row["name"])
            else:
                self._records[key] = _numbers(row["fields"])

    def frames_of(self, metadata: str) -> Stack:
        """Returns the frames that the fields of an instruction's metadata name."""
        if "stack_frame_id=" not in metadata and "source_line=" not in metadata:
            return ()
        numbers = _numbers(metadata)
        frame_id = numbers.get("stack_frame_id", 0)
        if frame_id not in self._stacks:
            self._stacks[frame_id] = self._stack(frame_id)
        if self._stacks[frame_id]:
            return self._stacks[frame_id]
        file = _SOURCE_FILE.search(metadata)
        path = _unquoted(file[1]) if file else ""
        return (Frame(path, numbers.get("source_line", 0)),) if path.endswith(".py") else ()

    def _stack(self, frame_id: int) -> Stack:
        # XLA prints each parent's id one too high. The first frame has no parent, so it shows by how much.
        offset = self._records.get(("StackFrames", 1), {}).get("parent_frame_id", 0)
        frames: list[Frame] = []
        while (record := self._records.get(("StackFrames", frame_id))) and len(frames) < MAX_FRAMES:
            location = self._records.get(("FileLocations", record.get("file_location_id", 0)), {})
            file = self._names.get(("FileNames", location.get("file_name_id", 0)))
            if file is None:
                break
            function = self._names.get(("FunctionNames", location.get("function_name_id", 0)), "")
            frames.append(Frame(file, location.get("line", 0), function))
            parent_id = record.get("parent_frame_id", 0) - offset
            frame_id = parent_id if parent_id < frame_id else 0  # A parent always stands before its child.
        return tuple(reversed(frames))
