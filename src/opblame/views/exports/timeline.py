"""The launches of each profiled inference, as a Chrome trace."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from opblame.analysis.time.shares import nanoseconds, shares
from opblame.analysis.totals import names
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.compilation import Launch
from opblame.model.library_log import Log
from opblame.model.timing import Inference, Span, Track
from opblame.views.shared_parts import export_title

Event = dict[str, Any]

TRACE = OutputKind(
    "trace",
    starts_like(
        rb'\{"traceEvents": \[\{"ph": "X", "name": '
        rb'("inference 0", "cat": "inference"|.{,2000}?"pid": 1, "tid": 1, "args": \{"nodes": )'
    ),
    (".trace.json",),
)


def _slice(name: str, category: str, start: int, end: int, track: int, **details: object) -> Event:
    times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
    return {"ph": "X", "name": name, "cat": category, **times, "pid": 1, "tid": track, "args": details}


class _Rows:
    """Gives each span a row of the viewer, from 1 on. A row holds spans of one track, and they must nest."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self.tracks: list[Track] = []
        """The track of each row."""
        self._launches = launches
        self._running: list[list[Span]] = []
        """For each row, the spans that have begun and not ended, from the outermost in."""

    def start_inference(self) -> None:
        self._running = [[] for _ in self.tracks]

    def place(self, span: Span) -> int:
        """Returns the span's row. Spans must come in the order of their starts."""
        for index, running in enumerate(self._running):
            while running and running[-1].end <= span.start:
                running.pop()
            if self.tracks[index] == span.track and (not running or self._is_inside(span, running[-1])):
                running.append(span)
                return index + 1
        self.tracks.append(span.track)
        self._running.append([span])
        return len(self.tracks)

    def title(self, row: int) -> str:
        if not row:
            return "inferences"
        if len(set(self.tracks)) > 1:
            return f"launches {row}, on {self.tracks[row - 1]}"
        return f"launches {row}"

    def _is_inside(self, span: Span, outer: Span) -> bool:
        return outer.launch == self._launches[span.launch].within and span.end <= outer.end


def _measured(capture: Capture, inferences: list[Inference], rows: _Rows) -> Iterator[Event]:
    clock = 0
    for number, inference in enumerate(inferences):
        spans = sorted(inference.spans, key=lambda span: (span.start, -span.end))
        shift = clock - spans[0].start
        end = max(clock + round(inference.ms * 1e6), *(span.end + shift for span in spans))
        yield _slice(f"inference {number}", "inference", clock, end, 0)
        rows.start_inference()
        for span in spans:
            launch = capture.launches[span.launch]
            yield _slice(
                launch.name,
                launch.type,
                span.start + shift,
                span.end + shift,
                rows.place(span),
                nodes=names(capture, launch.nodes),
                id=f"launch:{span.launch}",
                kernel=launch.kernel,
                basis=launch.basis,
            )
        clock = end


def _summed(contents: Capture | Log) -> Iterator[Event]:
    found, clock = shares(contents), 0
    for share, length in zip(found, nanoseconds(found), strict=True):
        yield _slice(
            share.name, share.type, clock, clock := clock + length, 1, nodes=share.nodes, kernel=share.kernel
        )


def chrome_trace(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    counted = [] if isinstance(contents, Log) else contents.inferences()
    rows = _Rows([] if isinstance(contents, Log) else contents.launches)
    if not isinstance(contents, Log) and (timed := [each for each in counted if each.spans]):
        events = list(_measured(contents, timed, rows))
        notes.append(
            f"it has {len(timed):,} of the {len(counted):,} inferences that count, end to end; each "
            f"begins with its first launch"
        )
    else:
        events = list(_summed(contents))
        notes.append("the run has no time stamps, so its sums are laid end to end")
    about, tracks = contents.about, sorted({event["tid"] for event in events})
    titles = [("process_name", 0, export_title(about, notes))]
    titles += [("thread_name", track, rows.title(track)) for track in tracks]
    events += [
        {"ph": "M", "name": what, "pid": 1, "tid": track, "args": {"name": text}}
        for what, track, text in titles
    ]
    return [json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode()]
