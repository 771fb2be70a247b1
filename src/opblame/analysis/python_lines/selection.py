"""Finds the line of Python that the user names, with the nodes and the time that it stands for."""

import posixpath
from typing import NamedTuple

from opblame.analysis.python_lines.times import (
    ROW_PREFIX,
    BookedTimes,
    Part,
    leading_first,
    lines_name,
    parts_ms,
    require_lines,
)
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.python_lines import FileLine, Frame
from opblame.model.sums import summed
from opblame.model.text import list_some

_MAX_CHOICES = 6
_MAX_NEAR_LINES = 3


class Selection(NamedTuple):
    """Holds what a line of Python, or a row of `top --by line`, stands for."""

    times: BookedTimes
    name: str
    frame: Frame
    """This is the line, or the leading one of a group."""
    nodes: list[int]
    """The answer is about these nodes. The slowest is first."""
    booked: list[Part]
    """This time is booked to the line, alone or in a group."""
    passing: list[Part]
    """This time passes through the line, and is booked to another."""
    is_booked: bool
    """The answer is about `booked`. Otherwise the line has no time of its own, and it is about `passing`."""

    @property
    def parts(self) -> list[Part]:
        """Gives the time that the answer is about."""
        return self.booked if self.is_booked else self.passing


def _matching_files(capture: Capture, word: str) -> list[str]:
    """Returns the files that a path may mean: it is their name, an end of it, or their name with folders."""
    path = posixpath.normpath(word.replace("\\", "/"))
    files = list(capture.python_source)
    if path in files:
        return [path]
    if ending_so := [file for file in files if file.endswith(f"/{path}")]:
        return ending_so
    return sorted((file for file in files if path.endswith(f"/{file}")), key=len)[-1:]


def names_python_file(capture: Capture, word: str) -> bool:
    """Says whether a word is meant as a Python file, whether or not the capture has that file."""
    return word.endswith(".py") or bool(_matching_files(capture, word))


def _find_file(capture: Capture, word: str, line: int) -> str:
    require_lines(capture)
    files = _matching_files(capture, word)
    if len(files) > 1:
        choices = list_some([f"{file}:{line}" for file in files], _MAX_CHOICES)
        raise OpblameError(f"{len(files)} files are named '{word}'", f"choose one: {choices}")
    if not files:
        choices = list_some(list(capture.python_source), _MAX_CHOICES)
        raise OpblameError(f"no op came from a file '{word}'", f"the capture has lines of {choices}")
    return files[0]


def _no_op_error(capture: Capture, place: FileLine) -> OpblameError:
    lines = {frame.line for node in capture.nodes for frame in node.frames if frame.file == place.file}
    nearest = sorted(lines, key=lambda line: (abs(line - place.line), line))[:_MAX_NEAR_LINES]
    choices = ", ".join(f"{place.file}:{line}" for line in sorted(nearest))
    return OpblameError(f"no op came from {place}", f"try {choices}; `opblame show RUN python` has all")


def _slowest_first(nodes: list[int], parts: list[Part]) -> list[int]:
    """Sorts nodes by their time. The nodes of an undivided launch follow the one that leads it."""
    ms = summed((node, part.time.ms) for part in parts for node in part.nodes)
    leaders = {part.nodes[0] for part in parts}
    return sorted(nodes, key=lambda node: (-ms.get(node, 0.0), node not in leaders))


def select_line(capture: Capture, file: str, line: int) -> Selection:
    """Selects a line. It has its own time and that of its groups or, if there is none, all the time below."""
    place = FileLine(_find_file(capture, file, line), line)
    frames = {
        index: frame
        for index, node in enumerate(capture.nodes)
        for frame in node.frames
        if frame.line == line and frame.file == place.file
    }
    if not frames:
        raise _no_op_error(capture, place)
    times = BookedTimes(capture)
    own_nodes = [node for node in frames if (booked := times.frames[node]) and booked.place == place]
    own = [part for part in times.parts if place in part.places]
    passing = [
        part
        for part in times.parts
        if place not in part.places and any(node in frames for node in part.nodes)
    ]
    is_booked = bool(own_nodes) and (parts_ms(own) > 0 or not passing)
    nodes = _slowest_first(own_nodes, own) if is_booked else _slowest_first(list(frames), passing)
    return Selection(times, str(place), frames[nodes[0]], nodes, own, passing, is_booked)


def select_row(capture: Capture, name: str) -> Selection | None:
    """Selects the row of `top --by line` that has this name after `line:`, with just that row's time."""
    times = BookedTimes(capture)
    for places, parts in times.rows.items():
        if lines_name(sorted(places)) == name:
            nodes = _slowest_first(list(dict.fromkeys(node for part in parts for node in part.nodes)), parts)
            frames = leading_first(parts)
            shown_name = lines_name(frame.place for frame in frames)
            return Selection(times, shown_name, frames[0], nodes, parts, passing=[], is_booked=True)
    return None


def select(capture: Capture, word: str) -> Selection | None:
    """Selects what `FILE:LINE` or the id of a row names. Returns None if the word is not of that form."""
    if word.startswith(ROW_PREFIX):
        require_lines(capture)
        word = word.removeprefix(ROW_PREFIX)
        if row := select_row(capture, word):
            return row
        if "," in word:
            raise OpblameError(f"no row is for the lines {word}", "`opblame top RUN --by line` lists the ids")
    file, _, number = word.rpartition(":")
    if number.isdecimal() and file not in capture.stages and names_python_file(capture, file):
        return select_line(capture, file, int(number))
    return None
