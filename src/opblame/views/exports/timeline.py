"""The launches of each profiled inference, as a Chrome trace."""

import json
from collections.abc import Iterator
from typing import Any

from opblame.analysis.time.shares import nanoseconds, shares
from opblame.analysis.totals import names
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.log import Log
from opblame.model.timing import Inference
from opblame.views.common import export_title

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


def _measured(capture: Capture, inferences: list[Inference]) -> Iterator[Event]:
    """Slices of one track must nest, so a launch that overlaps another gets a further track."""
    clock = 0
    for number, inference in enumerate(inferences):
        spans = sorted(inference.spans, key=lambda span: (span.start, -span.end))
        shift = clock - spans[0].start
        end = max(clock + round(inference.ms * 1e6), *(span.end + shift for span in spans))
        yield _slice(f"inference {number}", "inference", clock, end, 0)
        tracks: list[list[tuple[int, int]]] = []
        for index, start, stop in spans:
            launch = capture.launches[index]
            for running in tracks:
                while running and running[-1][1] <= start:
                    running.pop()
            fits = (not own or (own[-1][0] == launch.within and stop <= own[-1][1]) for own in tracks)
            track = next((at for at, does in enumerate(fits) if does), len(tracks))
            tracks += [[]] * (track == len(tracks))
            tracks[track].append((index, stop))
            details = {"id": f"launch:{index}", "kernel": launch.kernel, "basis": launch.basis}
            yield _slice(
                launch.name,
                launch.type,
                start + shift,
                stop + shift,
                track + 1,
                nodes=names(capture, launch.nodes),
                **details,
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
    if not isinstance(contents, Log) and (timed := [each for each in counted if each.spans]):
        events = list(_measured(contents, timed))
        notes.append(
            f"it has {len(timed):,} of the {len(counted):,} inferences that count, end to end; each "
            f"begins with its first launch"
        )
    else:
        events = list(_summed(contents))
        notes.append("the run has no time stamps, so its sums are laid end to end")
    about, tracks = contents.about, sorted({event["tid"] for event in events})
    titles = [("process_name", 0, export_title(about, notes))]
    titles += [("thread_name", track, f"launches {track}" if track else "inferences") for track in tracks]
    events += [
        {"ph": "M", "name": what, "pid": 1, "tid": track, "args": {"name": text}}
        for what, track, text in titles
    ]
    return [json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode()]
