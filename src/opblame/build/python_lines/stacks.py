"""Cuts the nodes' stacks down to the frames that a capture keeps, with relative names and shareable text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from opblame.build.python_lines.file_names import file_names
from opblame.build.python_lines.owners import Origin, is_generated, normalised, origins_of
from opblame.build.python_lines.source_text import read_with_context
from opblame.model.code_privacy import shareable_code
from opblame.model.compilation import Node
from opblame.model.python_lines import Frame, PythonSource, Stack

_MAX_LINE = 1 << 31
_LAYER_FILES = (
    re.compile(
        r"(torch/(ao/)?nn/(\w+/)*modules|flax/(linen|nnx/nn)|(tf_)?keras/src/layers)/(?!(module|layer|transforms)\.py)"
    ),
    re.compile(r"torch/(nn/(?!modules/module\.py)|functional\.py)"),
)
"""A framework's line says what a node does only in these files. The first pattern has the better ones."""


def _full_path(file: str, root: Path | None) -> str:
    if root is not None and not file.startswith("<"):
        file = str(root / file)
    return normalised(file)


def _real_frames(stack: Stack, root: Path | None) -> Stack:
    """Returns the frames that name a line of a file, each with its full path."""
    return tuple(
        frame._replace(file=_full_path(frame.file, root))
        for frame in stack
        if frame.file and 0 < frame.line < _MAX_LINE and not is_generated(normalised(frame.file))
    )


def _layer_frame(stack: Stack, origins: Mapping[str, Origin]) -> Stack:
    """Returns the innermost frame in one of the framework's own layers, if there is one."""
    for pattern in _LAYER_FILES:
        for frame in reversed(stack):
            if pattern.match(origins[frame.file].name):
                return (frame,)
    return ()


def _kept_frames(stack: Stack, origins: Mapping[str, Origin]) -> Stack:
    """Returns the frames outside the framework or, if there are none, one frame of the framework's."""
    frames = [frame for frame in stack if origins[frame.file].owner != "framework"]
    # The standard library only passes a call on, as a decorator from `contextlib` does.
    while frames and origins[frames[-1].file].is_standard:
        frames.pop()
    return tuple(frames) or _layer_frame(stack, origins)


def _source_by_path(frames: Iterable[Frame], read_files: bool) -> PythonSource:
    """Returns the frames' lines. A tool's text counts only for a line that is not read from its file."""
    stated: PythonSource = {}
    for frame in frames:
        lines = stated.setdefault(frame.file, {})
        lines[frame.line] = lines.get(frame.line) or frame.text
    source = {}
    for path, lines in stated.items():
        if read_files:
            lines.update(read_with_context(Path(path), list(lines)))
        source[path] = {number: shareable_code(lines[number]) for number in sorted(lines)}
    return source


def with_kept_frames(nodes: Sequence[Node], root: Path | None) -> tuple[list[Node], PythonSource]:
    """Returns the nodes as a capture has them, and the lines of Python that it keeps.

    With `root`, the files on disk are those that just ran, and are read. Without it no file is opened: one
    that a model merely names may have changed, or be any file at all.
    """
    if root is not None:
        root = root.absolute()
    # Equal layers have equal stacks, so each distinct one is worked on once.
    real = {stack: _real_frames(stack, root) for stack in dict.fromkeys(node.frames for node in nodes)}
    origins = origins_of({frame.file for stack in real.values() for frame in stack})
    kept = {given: _kept_frames(stack, origins) for given, stack in real.items()}
    frames = dict.fromkeys(frame for stack in kept.values() for frame in stack)

    source = _source_by_path(frames, read_files=root is not None)
    names = file_names(origins, source.keys(), None if root is None else normalised(str(root)))
    final_frames = {
        frame: frame._replace(
            file=names[frame.file],
            function=shareable_code(frame.function),
            text=source[frame.file][frame.line].strip(),
            owner=origins[frame.file].owner,
        )
        for frame in frames
    }
    final = {given: tuple(final_frames[frame] for frame in stack) for given, stack in kept.items()}
    kept_nodes = [node._replace(frames=final[node.frames]) for node in nodes]
    return kept_nodes, {names[path]: lines for path, lines in source.items()}
