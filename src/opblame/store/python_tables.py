"""Packs the nodes' stacks of Python frames, and the lines that they name, into rows, and unpacks them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from opblame.model.compilation import Node
from opblame.model.python_lines import Frame, PythonSource, Stack

Rows = list[tuple[Any, ...]]

PYTHON_COLUMNS = {
    "python_files": ("id", "path", "owner"),
    "python_lines": ("file", "line", "text"),
    "python_frames": ("stack", "depth", "file", "line", "function", "is_guess"),
    "python_stacks": ("node", "stack"),
}
"""These are the tables with their columns, in the order of the fields of `PythonRows`."""


class PythonRows(NamedTuple):
    """Holds the rows of each table. Nodes with equal stacks share the rows of `frames`."""

    files: Rows
    lines: Rows
    frames: Rows
    stacks: Rows


def _ids(keys: Iterable[Any]) -> dict[Any, int]:
    return {key: index for index, key in enumerate(dict.fromkeys(keys))}


def pack_python(nodes: Sequence[Node], source: PythonSource) -> PythonRows:
    """Returns the rows for the nodes' stacks. `source` must have the line of each frame."""
    file_ids = _ids(source)
    stack_ids: dict[Stack, int] = _ids(node.frames for node in nodes if node.frames)
    owners = {frame.file: frame.owner for stack in stack_ids for frame in stack}
    return PythonRows(
        files=[(file_ids[path], path, owners[path]) for path in source],
        lines=[(file_ids[path], *line) for path, lines in source.items() for line in lines.items()],
        frames=[
            (stack_id, depth, file_ids[frame.file], frame.line, frame.function, frame.is_guess)
            for stack, stack_id in stack_ids.items()
            for depth, frame in enumerate(stack)
        ],
        stacks=[(index, stack_ids[node.frames]) for index, node in enumerate(nodes) if node.frames],
    )


def unpack_python(rows: PythonRows) -> tuple[dict[int, Stack], PythonSource]:
    """Returns the stack of each node that has one, and the lines. Damaged rows raise `LookupError`."""
    files = {file_id: (str(path), owner) for file_id, path, owner in rows.files}
    source: PythonSource = {}
    for file_id, line, text in rows.lines:
        path, _ = files[file_id]
        source.setdefault(path, {})[int(line)] = str(text)
    stacks: dict[int, Stack] = {}
    for stack_id, _, file_id, line, function, is_guess in sorted(rows.frames):
        path, owner = files[file_id]
        frame = Frame(path, line, str(function), source[path][line].strip(), owner, bool(is_guess))
        stacks[stack_id] = (*stacks.get(stack_id, ()), frame)
    return {node: stacks[stack_id] for node, stack_id in rows.stacks}, source
