"""Builds the tables and the bar charts of one run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from opblame.analysis.onednn.top import log_top
from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.targets import NO_SCOPE
from opblame.analysis.time.top import top
from opblame.analysis.totals import remarks_by_line
from opblame.model.capture import Capture
from opblame.model.library_log import Log

MAX_ROWS = 10_000
"""A table of the page has at most this many rows."""
_MAX_BARS = 10
_MAX_SCOPE_DEPTH = 6


class Overview(NamedTuple):
    """Holds the table of launches, and the charts of their time by type and by scope or else by kernel."""

    by_launch: Top
    charts: list[dict[str, Any]]


def _top(contents: Capture | Log, by: str) -> Top:
    if isinstance(contents, Log):
        return log_top(contents, by, MAX_ROWS)
    return top(contents, by, limit=MAX_ROWS)


def _bar_chart(title: str, grouped: Top, by_launch: Top, bar_of: Callable[[TopRow], str]) -> dict[str, Any]:
    """Returns a bar for each of the slowest groups. `bar_of` names the bar that a launch belongs to."""
    launch_ids: dict[str, list[str]] = {}
    for launch in by_launch["rows"]:
        launch_ids.setdefault(bar_of(launch), []).append(launch["id"])
    bars = [
        {"name": row["name"], "ms": row["ms"], "launches": launch_ids.get(row["name"], [])}
        for row in grouped["rows"][:_MAX_BARS]
    ]
    rest = grouped["rows"][_MAX_BARS:]
    return {"title": title, "rows": bars, "others": len(rest), "others_ms": sum(row["ms"] for row in rest)}


def _top_by_scope(capture: Capture) -> Top | None:
    """Groups the time by scope, at the first depth at which no scope has half of it.

    Returns None if the slowest group is that of the launches without a scope.
    """
    for depth in range(1, _MAX_SCOPE_DEPTH + 1):
        result = top(capture, "scope", depth)
        rows = result["rows"]
        if not rows or rows[0]["name"] == NO_SCOPE:
            return None
        if rows[0]["ms"] < work_ms(result) / 2:
            break
    return result


def _scope_chart(capture: Capture, by_launch: Top) -> dict[str, Any] | None:
    by_scope = _top_by_scope(capture)
    if not by_scope:
        return None
    shown_scopes = [row["name"] for row in by_scope["rows"][:_MAX_BARS]]
    node_scopes = {node.name: node.scope for node in capture.nodes}

    def innermost_shown_scope(launch: TopRow) -> str:
        path = node_scopes.get(launch["nodes"][0], "") if launch["nodes"] else ""
        enclosing = [scope for scope in shown_scopes if f"{path or NO_SCOPE}/".startswith(f"{scope}/")]
        return max(enclosing, key=len, default="")

    return _bar_chart("scope", by_scope, by_launch, innermost_shown_scope)


def overview(contents: Capture | Log) -> Overview:
    """Returns what the first view of the page shows. A chart without bars is left out."""
    by_launch = _top(contents, "launch")
    first = _bar_chart("type", _top(contents, "type"), by_launch, lambda launch: launch["type"])
    second = None if isinstance(contents, Log) else _scope_chart(contents, by_launch)
    if second is None:
        second = _bar_chart("kernel", _top(contents, "kernel"), by_launch, lambda row: row["kernel"] or "")
    return Overview(by_launch, [chart for chart in (first, second) if chart["rows"]])


def _python_lines(capture: Capture) -> dict[int, tuple[str, str]]:
    """Returns the place and the text of the booked line of each node that has one."""
    return {
        index: (f"{frame.place}{' (a guess)' if frame.is_guess else ''}", frame.text)
        for index, frame in enumerate(booked_frames(capture.nodes))
        if frame
    }


def node_table(capture: Capture) -> dict[str, Any]:
    """Returns the nodes, as one list per column.

    `group` is the size of the largest fused group from whose time a node's own cannot be told apart.
    """
    nodes = capture.nodes
    index_of = {node.name: index for index, node in enumerate(nodes)}
    ms = [0.0] * len(nodes)
    group_sizes = [1] * len(nodes)
    for row in top(capture, "node")["rows"]:
        for name in row["nodes"]:
            index = index_of[name]
            ms[index] += row["ms"]
            group_sizes[index] = max(group_sizes[index], len(row["nodes"]))

    remarks = remarks_by_line(capture)
    remark_texts = {}
    for index, node in enumerate(nodes):
        if node.line in remarks:
            remark_texts[index] = [remark["text"] for remark in remarks[node.line]]
    return {
        "names": [node.name for node in nodes],
        "types": [node.type for node in nodes],
        "fates": [node.fate for node in nodes],
        "ms": ms,
        "group": group_sizes,
        "remarks": remark_texts,
        "python": _python_lines(capture),
    }
