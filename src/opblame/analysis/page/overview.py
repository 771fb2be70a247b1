"""Builds the table of one run's launches, and their sums by layer, type, scope or kernel."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from opblame.analysis.onednn.top import log_top
from opblame.analysis.repeats.layers import layers_of
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.targets import NO_KERNEL, NO_SCOPE, launch_number, scope_of_launch
from opblame.analysis.time.top import launch_groups, top
from opblame.model.capture import Capture
from opblame.model.library_log import Log

MAX_ROWS = 10_000
"""A table of the page has at most this many rows."""
_MAX_SCOPE_DEPTH = 6
_MIN_REPEATED_SHARE = 0.1
"""The layers are shown if those that repeat have this share of the time."""


class Bar(NamedTuple):
    """Holds a row of a grouping, with those of its launches that the page lists."""

    name: str
    ms: float
    launches: list[int]
    layer: TopRow | None = None


class Grouped(NamedTuple):
    """Holds the slowest rows of a grouping."""

    by: str
    bars: list[Bar]


class Overview(NamedTuple):
    """Holds what the first view of the page shows."""

    by_launch: Top
    groupings: list[Grouped]


def _listed_by(by_launch: Top, name_of: Callable[[TopRow], str]) -> dict[str, list[int]]:
    launches: dict[str, list[int]] = {}
    for row in by_launch["rows"]:
        launches.setdefault(name_of(row), []).append(launch_number(row["id"]))
    return launches


def _grouped(by: str, times: Iterable[tuple[str, float]], listed: dict[str, list[int]]) -> Grouped:
    return Grouped(by, [Bar(name, ms, listed.get(name, [])) for name, ms in times])


def _slowest(contents: Capture | Log, by: str, depth: int | None = None) -> list[tuple[str, float]]:
    if isinstance(contents, Log):
        return [(row["name"], row["ms"]) for row in log_top(contents, by, MAX_ROWS)["rows"]]
    return [(group.key, group.ms) for group in launch_groups(contents, by, depth)[:MAX_ROWS]]


def _by_layer(capture: Capture, by_launch: Top) -> Grouped | None:
    rows = top(capture, "layer", limit=MAX_ROWS)["rows"]
    repeated_ms = sum(row["ms"] for row in rows if row["repeats"] > 1)
    if not repeated_ms or repeated_ms < _MIN_REPEATED_SHARE * work_ms(by_launch):
        return None
    layers = layers_of(capture)
    listed = _listed_by(
        by_launch, lambda row: layers.name_of_launch(capture.launches[launch_number(row["id"])])
    )
    return Grouped("layer", [Bar(row["name"], row["ms"], listed.get(row["name"], []), row) for row in rows])


def _by_scope(capture: Capture, by_launch: Top) -> Grouped | None:
    """Groups the time at the first depth at which no scope has half of it.

    Returns None if the slowest group is that of the launches without a scope.
    """
    for depth in range(1, _MAX_SCOPE_DEPTH + 1):
        times = _slowest(capture, "scope", depth)
        name, ms = times[0] if times else (NO_SCOPE, 0.0)
        if name == NO_SCOPE:
            return None
        if ms < work_ms(by_launch) / 2:
            break
    listed = _listed_by(
        by_launch, lambda row: scope_of_launch(capture, capture.launches[launch_number(row["id"])], depth)
    )
    return _grouped("scope", times, listed)


def overview(contents: Capture | Log) -> Overview:
    """Returns the launches, and those groupings of them that have rows."""
    if isinstance(contents, Log):
        by_launch = log_top(contents, "launch", MAX_ROWS)
        by_layer = last = None
    else:
        by_launch = top(contents, "launch", limit=MAX_ROWS)
        by_layer = _by_layer(contents, by_launch)
        last = _by_scope(contents, by_launch)
    by_type = _grouped("type", _slowest(contents, "type"), _listed_by(by_launch, lambda row: row["type"]))
    if last is None:
        listed = _listed_by(by_launch, lambda row: row["kernel"] or NO_KERNEL)
        last = _grouped("kernel", _slowest(contents, "kernel"), listed)
    return Overview(by_launch, [each for each in (by_layer, by_type, last) if each and each.bars])
