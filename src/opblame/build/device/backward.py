"""Matches each backward function to its forward op, which ran earlier and mostly on another thread."""

import numpy as np

from opblame.formats.timeline.columns import Numbers, find_keys, groups_of
from opblame.formats.timeline.events import Timeline

_LINK = np.dtype(
    [("start", "i8"), ("end", "i8"), ("thread", "i4"), ("forward_start", "i8"), ("forward_thread", "i4")]
)


def _links(backward: Numbers, ends: Numbers, forward: Numbers) -> Numbers:
    links = np.zeros(len(backward), _LINK)
    links["start"] = backward["start"]
    links["end"] = ends
    links["thread"] = backward["thread"]
    links["forward_start"] = forward["start"]
    links["forward_thread"] = forward["thread"]
    return links


def _by_flows(timeline: Timeline) -> Numbers:
    """A flow leads from the start of a forward op to that of its backward function."""
    flow_ends = timeline.flow_ends.table()
    forward = flow_ends[flow_ends["is_forward"]]
    backward = flow_ends[~flow_ends["is_forward"]]
    sources = find_keys(forward["id"], backward["id"])
    backward, forward = backward[sources >= 0], forward[sources[sources >= 0]]
    parts = [np.zeros(0, _LINK)]
    for thread, chosen in groups_of(backward["thread"]):
        ranges = timeline.ranges_of(thread)
        longest_first = np.argsort(-ranges["end"], kind="stable")
        functions = find_keys(ranges["start"][longest_first], backward["start"][chosen])
        chosen, functions = chosen[functions >= 0], longest_first[functions[functions >= 0]]
        parts.append(_links(backward[chosen], ranges["end"][functions], forward[chosen]))
    return np.concatenate(parts)


def _by_sequence_numbers(timeline: Timeline) -> Numbers:
    """Each thread counts for itself, and ops that make no backward function repeat the next one's number.

    A backward function names its forward thread only by an id of autograd's. That is taken for the thread
    which had used most of the numbers.
    """
    sequenced = timeline.sequenced.table()
    latest_first = sequenced[np.argsort(-sequenced["start"], kind="stable")]
    forward = latest_first[latest_first["forward_thread"] == 0]
    forward_by_thread = [forward[chosen] for _, chosen in groups_of(forward["thread"])]
    all_backward = sequenced[sequenced["forward_thread"] != 0]
    threads = timeline.threads.in_order
    parts = [np.zeros(0, _LINK)]
    for _, chosen in groups_of(
        all_backward["forward_thread"].astype(np.int64) << 32 | all_backward["thread"]
    ):
        backward = all_backward[chosen]
        candidates = [parts[0]]
        for ops in forward_by_thread:
            if threads[ops["thread"][0]].process == threads[backward["thread"][0]].process:
                found = find_keys(ops["number"], backward["number"])
                fits = (found >= 0) & (ops["start"][found] <= backward["start"])
                candidates.append(_links(backward[fits], backward["end"][fits], ops[found[fits]]))
        parts.append(max(candidates, key=len))
    return np.concatenate(parts)


def backward_links(timeline: Timeline) -> Numbers:
    """Returns the time and the thread of each backward function whose forward op is in the profile.

    Each comes with `forward_start` and `forward_thread`. Of two for the same function, the later one holds.
    """
    return np.concatenate([_by_sequence_numbers(timeline), _by_flows(timeline)])
