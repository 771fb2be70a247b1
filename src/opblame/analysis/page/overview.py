"""Builds the table of one run's launches, and their sums by layer, type, scope or kernel."""

from collections.abc import Callable
from typing import NamedTuple

from opblame.analysis.onednn.top import log_top
from opblame.analysis.repeats.layers import layers_of
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.targets import NO_KERNEL, NO_SCOPE, launch_number, scope_of_launch
from opblame.analysis.time.top import top
from opblame.model.capture import Capture
from opblame.model.library_log import Log

MAX_ROWS = 10_000
"""A table of the page has at most this many rows."""
_MAX_SCOPE_DEPTH = 6
_MIN_REPEATED_SHARE = 0.1
"""The layers are shown if those that repeat have this share of the time."""


class Grouped(NamedTuple):
    """Holds an answer of `top`, and the listed launches of each of its rows, by the row's name."""

    by: str
    result: Top
    launches: dict[str, list[int]]


class Overview(NamedTuple):
    """Holds what the first view of the page shows."""

    by_launch: Top
    groupings: list[Grouped]


def _top(contents: Capture | Log, by: str) -> Top:
    if isinstance(contents, Log):
        return log_top(contents, by, MAX_ROWS)
    return top(contents, by, limit=MAX_ROWS)


def _grouped(by: str, result: Top, by_launch: Top, name_of: Callable[[TopRow], str]) -> Grouped:
    launches: dict[str, list[int]] = {}
    for row in by_launch["rows"]:
        launches.setdefault(name_of(row), []).append(launch_number(row["id"]))
    return Grouped(by, result, launches)


def _by_layer(capture: Capture, by_launch: Top) -> Grouped | None:
    result = _top(capture, "layer")
    repeated_ms = sum(row["ms"] for row in result["rows"] if row["repeats"] > 1)
    if not repeated_ms or repeated_ms < _MIN_REPEATED_SHARE * work_ms(result):
        return None
    layers = layers_of(capture)
    return _grouped(
        "layer",
        result,
        by_launch,
        lambda row: layers.name_of_launch(capture.launches[launch_number(row["id"])]),
    )


def _by_scope(capture: Capture, by_launch: Top) -> Grouped | None:
    """Groups the time at the first depth at which no scope has half of it.

    Returns None if the slowest group is that of the launches without a scope.
    """
    for depth in range(1, _MAX_SCOPE_DEPTH + 1):
        result = top(capture, "scope", depth, MAX_ROWS)
        rows = result["rows"]
        if not rows or rows[0]["name"] == NO_SCOPE:
            return None
        if rows[0]["ms"] < work_ms(result) / 2:
            break
    return _grouped(
        "scope",
        result,
        by_launch,
        lambda row: scope_of_launch(capture, capture.launches[launch_number(row["id"])], depth),
    )


def overview(contents: Capture | Log) -> Overview:
    """Returns the launches, and those groupings of them that have rows."""
    by_launch = _top(contents, "launch")
    by_layer = None if isinstance(contents, Log) else _by_layer(contents, by_launch)
    by_type = _grouped("type", _top(contents, "type"), by_launch, lambda row: row["type"])
    last = None if isinstance(contents, Log) else _by_scope(contents, by_launch)
    if last is None:
        last = _grouped("kernel", _top(contents, "kernel"), by_launch, lambda row: row["kernel"] or NO_KERNEL)
    return Overview(by_launch, [each for each in (by_layer, by_type, last) if each and each.result["rows"]])
