"""Adds the part of the page that has a run's timeline."""

from typing import Any

from opblame.analysis.page.timeline import Lane, Timeline, timeline
from opblame.analysis.totals import NS_PER_MS
from opblame.model.capture import Capture
from opblame.model.text import milliseconds
from opblame.views.page.html_file import Document


def _caption(found: Timeline) -> str:
    if not found.inferences:
        return "Time 0 is the start of the devices' first work."
    which = "the one profiled inference"
    if found.inferences > 1:
        which = f"the median of {found.inferences:,} profiled inferences"
    caption = f"This is {which}, with the profiler's cost."
    if found.is_end_to_end:
        caption += " Its launches are laid end to end, so a pause between them would not show."
    return caption


def _packed_lane(lane: Lane) -> dict[str, Any]:
    starts, ends, items = zip(*lane.events, strict=True)
    lengths = [end - start for start, end in zip(starts, ends, strict=True)]
    return {"title": lane.title, "kind": lane.kind, "starts": starts, "lengths": lengths, "items": items}


def add_timeline(document: Document, capture: Capture, left_out: list[str]) -> int | None:
    """Returns the part's number, or None without time stamps. It adds to `left_out` if it is cut."""
    found = timeline(capture)
    if not found or not found.lanes:
        return None
    caption = _caption(found)
    if found.cut_at_ns is not None:
        left_out.append(
            f"The timeline ends at {milliseconds(found.cut_at_ns / NS_PER_MS)} ms, for its size; "
            "`opblame export RUN --to chrome` has all launches."
        )
        caption = f"{caption} {left_out[-1]}"
    return document.add(
        {"caption": caption, "names": found.names, "lanes": list(map(_packed_lane, found.lanes))}
    )
