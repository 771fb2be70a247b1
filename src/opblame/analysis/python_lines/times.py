"""Carries the time on a capture's nodes on to their lines of Python.

A launch that samples do not divide stays whole. If its nodes are on several lines, it is the time of that
group of lines, and of none of them alone.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from opblame.analysis.python_lines.booking import booked_frames, does_work
from opblame.analysis.results.python_lines import LinesTime, PythonLine
from opblame.analysis.totals import charged_nodes
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis, weakest
from opblame.model.errors import OpblameError
from opblame.model.python_lines import FileLine, Frame
from opblame.model.sums import largest
from opblame.model.timing import LineTime

ROW_PREFIX = "line:"
"""An id that starts like this names exactly one row of `top --by line`."""

Places = frozenset[FileLine]


class Part(NamedTuple):
    """A part is one node's time in one launch, or all the time of a launch that is not divided."""

    time: LineTime
    nodes: tuple[int, ...]
    """These nodes do its work, with the leading one first."""
    frames: tuple[Frame, ...]
    """These are their booked frames, one for each line. There are none if the leading node has none."""
    basis: Basis

    @property
    def places(self) -> Places:
        """Gives the lines that it is booked to."""
        return frozenset(frame.place for frame in self.frames)


def require_lines(capture: Capture) -> None:
    """Raises an error that says how to get lines of Python, unless the capture has some."""
    if not capture.python_source:
        raise OpblameError(
            f"the capture of {capture.about.model} has no lines of Python",
            "export the model with torch.onnx.export's default exporter, which writes them on each node, "
            "trace with with_stack=True, or record FILE.py:FUNCTION --on torch; "
            "`opblame top RUN --by node` needs no lines",
        )


def python_line(frame: Frame) -> PythonLine:
    """Returns a frame's line as answers have it."""
    return {"file": frame.file, "line": frame.line, "text": frame.text}


def distinct_lines(frames: Iterable[Frame | None]) -> tuple[Frame, ...]:
    """Returns the first of these frames for each line."""
    by_place: dict[FileLine, Frame] = {}
    for frame in frames:
        if frame:
            by_place.setdefault(frame.place, frame)
    return tuple(by_place.values())


def lines_name(places: Iterable[FileLine]) -> str:
    """Names some lines, and each file only where it changes: `net.py:12,14,acts.py:9`."""
    words = []
    file = None
    for place in places:
        words.append(str(place.line) if place.file == file else str(place))
        file = place.file
    return ",".join(words)


def parts_ms(parts: Iterable[Part]) -> float:
    """Adds up the parts' times."""
    return sum(part.time.ms for part in parts)


def main_basis(parts: Iterable[Part]) -> Basis | None:
    """Returns the basis of most of the parts' time."""
    return largest((part.basis, part.time.ms) for part in parts)


def leading_first(parts: Sequence[Part]) -> list[Frame]:
    """Returns the frames of parts that have the same lines: first the one that leads most of their time."""
    leader = largest((part.frames[0].place, part.time.ms) for part in parts)
    return sorted(parts[0].frames, key=lambda frame: (frame.place != leader, frame.place))


def lines_time(id_: str, parts: Sequence[Part]) -> LinesTime:
    """Sums up parts that have the same lines."""
    lines = [python_line(frame) for frame in leading_first(parts)]
    return {
        **lines[0],
        "id": id_,
        "lines": lines,
        "ms": parts_ms(parts),
        "basis": main_basis(parts),
        "line_is_guess": bool(largest((part.frames[0].is_guess, part.time.ms) for part in parts)),
    }


class BookedTimes:
    """Holds a capture's time by the lines of Python that it is booked to."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.frames = booked_frames(capture.nodes)
        """Each node is booked to this frame."""

    def working_nodes(self, nodes: Sequence[int]) -> tuple[int, ...]:
        """Returns those of a launch's nodes that do its work, or all of them if it is only a view or so."""
        return tuple(node for node in nodes if does_work(self.capture.nodes[node])) or tuple(nodes)

    def frames_of(self, nodes: Sequence[int]) -> tuple[Frame, ...]:
        """Returns the lines of nodes that run as one, or none if the leading node's line is not known."""
        frames = [self.frames[node] for node in self.working_nodes(nodes)]
        return distinct_lines(frames) if frames and frames[0] else ()

    @cached_property
    def parts(self) -> list[Part]:
        """Gives all the time that reaches a line."""
        parts = []
        for time in self.capture.line_times(SOURCE):
            nodes = self.working_nodes(charged_nodes(self.capture, time))
            if frames := self.frames_of(nodes):
                parts.append(Part(time, nodes, frames, weakest(time.basis, self._basis_of_lines(nodes))))
        return parts

    @cached_property
    def rows(self) -> dict[Places, list[Part]]:
        """Gives the parts by their line, or by their group of lines."""
        rows: dict[Places, list[Part]] = {}
        for part in self.parts:
            rows.setdefault(part.places, []).append(part)
        return rows

    @cached_property
    def ms_without_line(self) -> float:
        """Gives the time of the launches that reaches no line."""
        return max(0.0, sum(time.ms for time in self.capture.launch_times) - parts_ms(self.parts))

    def row_id(self, places: Places) -> str:
        """Returns what `blame` takes for exactly this row. Where it can be, that is `FILE:LINE`."""
        name = lines_name(sorted(places))
        is_plain = len(places) == 1 and places.isdisjoint(self._grouped_places)
        if is_plain and parts_ms(self.rows[places]) > 0 and not self._could_be_another_target(name):
            return name
        return ROW_PREFIX + name

    def row_time(self, places: Places, parts: Sequence[Part]) -> LinesTime:
        """Returns some or all of the time of one row."""
        return lines_time(self.row_id(places), parts)

    def _basis_of_lines(self, nodes: Sequence[int]) -> Basis:
        """Returns how surely the nodes' lines are all that their time belongs to."""
        leader, *others = (self.frames[node] for node in nodes)
        if leader is None or leader.is_guess:
            return "guessed"
        return "exact" if all(frame and not frame.is_guess for frame in others) else "inferred"

    @cached_property
    def _grouped_places(self) -> set[FileLine]:
        return {place for places in self.rows if len(places) > 1 for place in places}

    @cached_property
    def _other_names(self) -> set[str]:
        return {named.name for named in self.capture.nodes} | {named.name for named in self.capture.launches}

    def _could_be_another_target(self, name: str) -> bool:
        file = name.rpartition(":")[0]
        return name in self._other_names or not file.endswith(".py") or file.startswith("-") or ":" in file
