"""Writes the launches of each profiled inference as a Chrome trace.

The trace's threads are the rows of the viewer. Row 0 has the inferences, and the others have the launches.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opblame.analysis.python_lines.times import BookedTimes
from opblame.analysis.time.shares import nanoseconds, time_shares
from opblame.analysis.totals import NS_PER_MS, node_names
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.compilation import Launch
from opblame.model.library_log import Log
from opblame.model.python_lines import Stack
from opblame.model.timing import Inference, Span, Track
from opblame.views.exports.device_timeline import DeviceTrace
from opblame.views.shared_parts import export_title

Event = dict[str, Any]

_PROCESS_ID = 1
_INFERENCE_ROW = 0
_FIRST_LAUNCH_ROW = 1
_NS_PER_US = 1e3
_RANKS_NOTE = "each rank starts at 0, since their machines have no common clock"

# One of our traces starts with its first inference or, if it has only sums, with the first of those.
# That of a device starts with our name.
TRACE = OutputKind(
    "trace",
    starts_like(
        rb'\{"traceEvents": \[\{"ph": "X", "name": '
        rb'("inference 0", "cat": "inference"|.{,2000}?"pid": 1, "tid": 1, "args": \{"nodes": )'
        rb'|\{"otherData": \{"exporter": "opblame"\}'
    ),
    (".trace.json",),
)


def _slice_event(name: str, category: str, start: int, end: int, row: int, **details: object) -> Event:
    """Returns the event for a span of time, which is given in nanoseconds."""
    return {
        "ph": "X",
        "name": name,
        "cat": category,
        "ts": start / _NS_PER_US,
        "dur": (end - start) / _NS_PER_US,
        "pid": _PROCESS_ID,
        "tid": row,
        "args": details,
    }


def _python_details(lines: Stack) -> dict[str, object]:
    """Returns the arguments that name a slice's lines of Python, if it has any."""
    if not lines:
        return {}
    return {"python": [f"{frame.place}{' (a guess)' if frame.is_guess else ''}" for frame in lines]}


def _title_event(kind: str, row: int, title: str) -> Event:
    return {"ph": "M", "name": kind, "pid": _PROCESS_ID, "tid": row, "args": {"name": title}}


class _Rows:
    """Gives each span a row of the viewer, from 1 on. A row holds spans of one track, and they must nest."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches
        self._tracks: list[Track] = []
        """It has the track of each row."""
        self._running: list[list[Span]] = []
        """It has, for each row, the spans that have begun and not ended, from the outermost in."""

    def start_inference(self) -> None:
        """Ends all the spans so far."""
        self._running = [[] for _ in self._tracks]

    def place(self, span: Span) -> int:
        """Returns the span's row. Spans must come in the order of their starts."""
        for index, running in enumerate(self._running):
            while running and running[-1].end <= span.start:
                running.pop()
            if self._tracks[index] == span.track and (not running or self._is_inside(span, running[-1])):
                running.append(span)
                return index + 1
        self._tracks.append(span.track)
        self._running.append([span])
        return len(self._tracks)

    def title(self, row: int) -> str:
        """Returns the name of a row. It names the row's track if there are several."""
        if row == _INFERENCE_ROW:
            return "inferences"
        if len(set(self._tracks)) > 1:
            return f"launches {row}, on {self._tracks[row - 1]}"
        return f"launches {row}"

    def _is_inside(self, span: Span, outer: Span) -> bool:
        return outer.launch == self._launches[span.launch].within and span.end <= outer.end


def _measured_events(capture: Capture, inferences: list[Inference], rows: _Rows) -> Iterator[Event]:
    """Lays the inferences end to end, each with its spans as they were measured."""
    booked = BookedTimes(capture)
    python_details = [_python_details(booked.frames_of(launch.nodes)) for launch in capture.launches]
    clock = 0
    for number, inference in enumerate(inferences):
        spans = sorted(inference.spans, key=lambda span: (span.start, -span.end))
        shift = clock - spans[0].start
        last_span_end = max(span.end for span in spans) + shift
        end = max(clock + round(inference.ms * NS_PER_MS), last_span_end)
        yield _slice_event(f"inference {number}", "inference", clock, end, _INFERENCE_ROW)
        rows.start_inference()
        for span in spans:
            launch = capture.launches[span.launch]
            yield _slice_event(
                launch.name,
                launch.type,
                start=span.start + shift,
                end=span.end + shift,
                row=rows.place(span),
                nodes=node_names(capture, launch.nodes),
                id=f"launch:{span.launch}",
                kernel=launch.kernel,
                basis=launch.basis,
                **python_details[span.launch],
            )
        clock = end


def _summed_events(contents: Capture | Log) -> Iterator[Event]:
    """Lays the shares of a run without time stamps end to end, in one row."""
    shares = time_shares(contents)
    start = 0
    for share, length in zip(shares, nanoseconds(shares), strict=True):
        end = start + length
        yield _slice_event(
            share.name,
            share.type,
            start,
            end,
            _FIRST_LAUNCH_ROW,
            nodes=share.nodes,
            kernel=share.kernel,
            **_python_details(share.lines),
        )
        start = end


def _device_trace(first: Capture, other_ranks: Iterable[Capture | Log], notes: list[str]) -> list[bytes]:
    trace = DeviceTrace(export_title(first.about, notes))
    events = list(map(json.dumps, trace.events(first)))
    for capture in other_ranks:
        assert not isinstance(capture, Log)
        events += map(json.dumps, trace.events(capture))
        if _RANKS_NOTE not in notes:
            notes.append(_RANKS_NOTE)
    start = '{"otherData": {"exporter": "opblame"}, "displayTimeUnit": "ns", "traceEvents": [\n'
    return [(start + ",\n".join(events) + "\n]}").encode()]


def chrome_trace(runs: Iterable[Capture | Log], notes: list[str]) -> list[bytes]:
    """Returns the trace, and adds a note on how its time axis was made. Only devices' ranks share one."""
    runs = iter(runs)
    contents = next(runs)
    if not isinstance(contents, Log) and contents.device_work and contents.device_work.events:
        return _device_trace(contents, runs, notes)
    rows = _Rows([])
    events: list[Event] = []
    if not isinstance(contents, Log):
        inferences = contents.inferences()
        with_spans = [inference for inference in inferences if inference.spans]
        if with_spans:
            rows = _Rows(contents.launches)
            events += _measured_events(contents, with_spans, rows)
            notes.append(
                f"the trace has {len(with_spans):,} of the {len(inferences):,} measured inferences, "
                "laid end to end; each begins with its first launch"
            )
    if not events:
        events += _summed_events(contents)
        notes.append("the run has no time stamps, so its sums are laid end to end")

    used_rows = sorted({event["tid"] for event in events})
    events.append(_title_event("process_name", 0, export_title(contents.about, notes)))
    events += [_title_event("thread_name", row, rows.title(row)) for row in used_rows]
    return [json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode()]
