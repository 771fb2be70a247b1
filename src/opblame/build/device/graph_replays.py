"""Matches the kernels of a graph's replay to the calls that the graph's capture recorded.

Nothing in a profile names the graph of a capture. So a replay is matched to the captures that have the same
kernels in the same order: by their names on AMD, and on NVIDIA, whose calls name no kernel, by their number.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from opblame.build.device.call_sites import NO_EVENT, SiteFinder, Sites
from opblame.build.device.contexts import Context
from opblame.formats.timeline.columns import Numbers, groups_of
from opblame.formats.timeline.events import Timeline
from opblame.formats.timeline.roles import is_launch_call
from opblame.model.python_lines import common_callers

_MIN_MATCHED_SHARE = 0.98
"""Where kernels have names, this share of a capture and of a replay must agree. A profiler may lose some."""


class GraphCapture(NamedTuple):
    """These are the launch calls between the start of a capture and its end, in their order."""

    kernels: tuple[str, ...]
    """A name is empty if the call does not state it."""
    sites: Sites


def captured_calls(timeline: Timeline) -> list[Numbers]:
    """Returns, for each capture of a graph, the positions of the calls that launch a kernel into it."""
    calls = timeline.calls.table()
    texts = timeline.texts.in_order
    is_begin = np.array(["StreamBeginCapture" in text for text in texts])[calls["name"]]
    if not is_begin.any():
        return []
    is_end = np.array(["StreamEndCapture" in text for text in texts])[calls["name"]]
    is_launch = np.array([is_launch_call(text) for text in texts])[calls["name"]]
    # Other streams go on working during a capture.
    launches = np.flatnonzero(
        is_launch & ~np.isin(calls["correlation"], timeline.work.table()["correlation"])
    )
    launches = launches[np.argsort(calls["start"][launches], kind="stable")]
    processes = np.array([thread.process for thread in timeline.threads.in_order])

    captures = []
    for start, thread in calls[["start", "thread"]][is_begin].tolist():
        ends = calls["start"][is_end & (calls["thread"] == thread) & (calls["start"] > start)]
        if len(ends):
            first, stop = np.searchsorted(calls["start"][launches], [start, ends.min()])
            inside = launches[first:stop]
            captures.append(inside[processes[calls["thread"][inside]] == processes[thread]])
    return [capture for capture in captures if len(capture)]


def graph_captures(timeline: Timeline, finder: SiteFinder) -> list[GraphCapture]:
    """Returns the captures that a timeline has."""
    positions = captured_calls(timeline)
    if not positions:
        return []
    calls = timeline.calls.table()[np.concatenate(positions)]
    sites = finder.find(timeline, calls["thread"], calls["start"])
    kernels = [timeline.texts.in_order[kernel] for kernel in calls["kernel"].tolist()]
    captures = []
    first = 0
    for capture in positions:
        part = slice(first, first + len(capture))
        captures.append(GraphCapture(tuple(kernels[part]), Sites(*(column[part] for column in sites))))
        first = part.stop
    return captures


def _aligned(kernels: tuple[str, ...], is_in_order: bool, capture: GraphCapture) -> Numbers | None:
    """Returns the call of each kernel of a replay, or -1; None if the capture is that of another graph."""
    if not all(capture.kernels):
        fits = is_in_order and len(kernels) == len(capture.kernels)
        return np.arange(len(kernels)) if fits else None
    longer = max(len(kernels), len(capture.kernels))
    if min(len(kernels), len(capture.kernels)) < _MIN_MATCHED_SHARE * longer:
        return None
    from rapidfuzz.distance import Indel  # Most profiles have no capture, and do not wait for it.

    calls = np.full(len(kernels), -1)
    for kernel, call, size in Indel.opcodes(kernels, capture.kernels).as_matching_blocks():
        calls[kernel : kernel + size] = np.arange(call, call + size)
    return calls if (calls >= 0).sum() >= _MIN_MATCHED_SHARE * longer else None


def _common_context(contexts: Sequence[Context]) -> Context:
    """Returns what holds whichever of several captures was replayed."""
    first = contexts[0]
    if any((other.op, other.inner) != (first.op, first.inner) for other in contexts):
        return Context()
    levels = zip(*(context.scope.split("/") for context in contexts), strict=False)
    scope = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    frames = common_callers(context.frames for context in contexts)
    if all((other.label, other.operations) == (first.label, first.operations) for other in contexts):
        return first._replace(scope=scope, frames=frames)
    return Context(scope, first.op, inner=first.inner, frames=frames)


def _sites_of_replay(
    kernels: tuple[str, ...], is_in_order: bool, captures: Sequence[GraphCapture], finder: SiteFinder
) -> Sites | None:
    candidates = []
    for capture in captures:
        calls = _aligned(kernels, is_in_order, capture)
        if calls is not None:
            padded = [
                np.append(column, none) for column, none in zip(capture.sites, Sites.nowhere(1), strict=True)
            ]
            candidates.append(Sites(*(column[calls] for column in padded)))
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    alternatives = zip(*(candidate.context.tolist() for candidate in candidates), strict=True)
    common = [_common_context([finder.contexts[number] for number in numbers]) for numbers in alternatives]
    return candidates[0]._replace(context=np.array([finder.add_context(context) for context in common]))


def place_replayed_kernels(
    timeline: Timeline,
    replayed: Numbers,
    launch_calls: Numbers,
    captures: Sequence[GraphCapture],
    finder: SiteFinder,
    sites: Sites,
) -> Numbers:
    """Gives the kernels at the positions `replayed` of the work the sites of their captured calls.

    `launch_calls` has the call of each of those. Returns the positions of the kernels that got a site.
    """
    work = timeline.work.table()
    texts = timeline.texts.in_order
    known: dict[tuple[bytes, bool], Sites | None] = {}
    events_per_replay = 1 + max(int(column.max()) for capture in captures for column in capture.sites[1:])
    first_event = 1 + max(int(sites.op_call.max()), int(sites.counted_call.max()))
    placed = [np.zeros(0, np.int64)]
    for _, chosen in groups_of(launch_calls):
        kernels = replayed[chosen][np.argsort(work["start"][replayed[chosen]], kind="stable")]
        names = work["name"][kernels]
        # Branches of a graph run on several streams, in another order than they were captured in.
        is_in_order = bool((work["stream"][kernels] == work["stream"][kernels[0]]).all())
        key = names.tobytes(), is_in_order
        if key not in known:
            known[key] = _sites_of_replay(tuple(texts[name] for name in names), is_in_order, captures, finder)
        found = known[key]
        if found is None:
            continue
        is_found = np.array([finder.contexts[number] != Context() for number in found.context.tolist()])
        sites.context[kernels[is_found]] = found.context[is_found]
        for column, events in zip(sites[1:], found[1:], strict=True):
            column[kernels[is_found]] = np.where(events == NO_EVENT, NO_EVENT, first_event + events)[is_found]
        first_event += events_per_replay
        placed.append(kernels[is_found])
    return np.concatenate(placed)
