"""Keeps what the threads that launch a device's work did, so that a timeline can show it beside that work."""

from collections.abc import Iterator, Sequence

import numpy as np

from opblame.build.device.gaps import DATA_LOADING, op_text
from opblame.build.device.run import DeviceRun
from opblame.formats.timeline.columns import Numbering, Numbers
from opblame.formats.timeline.intervals import outermost
from opblame.formats.timeline.roles import Role
from opblame.model.device import HOST_COLUMNS, MAX_HOST_EVENTS, HostTracks

_MAX_THREADS = 8
"""Those that launch most work are kept."""


def _first_outermost(rows: Numbers) -> Numbers:
    first: Numbers = rows[outermost(rows["start"], rows["end"])[:MAX_HOST_EVENTS]]
    return first


def _tracks(run: DeviceRun) -> Iterator[tuple[str, Numbers, Sequence[str]]]:
    """Yields the title of each track, its events, and the texts that those refer to."""
    timeline = run.timeline
    op_texts = [op_text(name.text) for name in timeline.names.in_order]
    is_loading = np.array([bool(DATA_LOADING.search(text)) for text in op_texts], bool)
    op_texts = ["data loading" if loads else text for loads, text in zip(is_loading, op_texts, strict=True)]
    is_shown = timeline.has_role(Role.OP, Role.KNOWN) | is_loading

    launch_counts = np.bincount(run.calls["thread"][run.has_work])
    busiest = np.argsort(-launch_counts, kind="stable")[:_MAX_THREADS].tolist()
    for number, thread in enumerate(sorted(thread for thread in busiest if launch_counts[thread])):
        ranges = timeline.ranges_of(thread)
        frames = timeline.frames_of(thread)
        ops = np.concatenate([ranges[is_shown[ranges["name"]]], frames[is_loading[frames["name"]]]])
        yield f"thread {number}, ops", _first_outermost(ops), op_texts
        calls = run.calls[run.calls["thread"] == thread]
        yield f"thread {number}, calls", _first_outermost(calls), timeline.texts.in_order


def host_tracks(run: DeviceRun) -> HostTracks | None:
    """Returns a track of ops and one of calls for each such thread, or None if the profile has no calls."""
    titles: list[str] = []
    names = Numbering[str]()
    columns: dict[str, list[Numbers]] = {name: [] for name in HOST_COLUMNS}
    for title, rows, texts in _tracks(run):
        if not len(rows):
            continue
        used, positions = np.unique(rows["name"], return_inverse=True)
        columns["start"].append(rows["start"] - run.start)
        columns["end"].append(rows["end"] - run.start)
        columns["name"].append(np.array([names[texts[text]] for text in used.tolist()])[positions])
        columns["track"].append(np.full(len(rows), len(titles)))
        titles.append(title)
    if not titles:
        return None
    return HostTracks(
        titles, names.in_order, {name: np.concatenate(parts) for name, parts in columns.items()}
    )
