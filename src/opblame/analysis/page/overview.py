"""The tables of one run."""

from typing import Any

from opblame.analysis.onednn.top import log_top
from opblame.analysis.results.base import work_ms
from opblame.analysis.results.top import Top
from opblame.analysis.targets import NO_SCOPE
from opblame.analysis.time.top import top
from opblame.analysis.totals import remarks_by_line
from opblame.model.capture import Capture
from opblame.model.library_log import Log

MOST_ROWS = 10_000
_BARS, _DEEPEST = 10, 6


def _bars(title: str, result: Top, launches: dict[str, list[str]]) -> dict[str, Any]:
    """`launches` has each row's own."""
    rows = [
        {"name": row["name"], "ms": row["ms"], "launches": launches.get(row["name"], [])}
        for row in result["rows"][:_BARS]
    ]
    rest = result["rows"][_BARS:]
    return {"title": title, "rows": rows, "others": len(rest), "others_ms": sum(row["ms"] for row in rest)}


def _by_scope(capture: Capture) -> Top | None:
    """At the first depth at which no scope has most of the time."""
    for depth in range(1, _DEEPEST + 1):
        result = top(capture, "scope", depth)
        if not result["rows"] or (first := result["rows"][0])["name"] == NO_SCOPE:
            return None
        if first["ms"] < work_ms(result) / 2:
            break
    return result


def overview(contents: Capture | Log) -> tuple[Top, list[dict[str, Any]]]:
    """The launches, and their time by type and by scope, or else by kernel."""
    scopes = None if isinstance(contents, Log) else _by_scope(contents)
    by_launch, by_type, by_kernel = (
        log_top(contents, by, MOST_ROWS) if isinstance(contents, Log) else top(contents, by, limit=MOST_ROWS)
        for by in ("launch", "type", "kernel")
    )
    ids: dict[str, dict[str, list[str]]] = {"type": {}, "kernel": {}, "scope": {}}
    shown = [row["name"] for row in scopes["rows"][:_BARS]] if scopes else []
    paths = {} if isinstance(contents, Log) else {node.name: node.scope for node in contents.nodes}
    for row in by_launch["rows"]:
        path = paths.get(row["nodes"][0], "") if row["nodes"] else ""
        scope = max(
            (name for name in shown if f"{path or NO_SCOPE}/".startswith(f"{name}/")), key=len, default=""
        )
        for key, name in (("type", row["type"]), ("kernel", row["kernel"] or ""), ("scope", scope)):
            ids[key].setdefault(name, []).append(row["id"])
    second = ("scope", scopes) if scopes else ("kernel", by_kernel)
    return by_launch, [
        _bars(key, result, ids[key]) for key, result in (("type", by_type), second) if result["rows"]
    ]


def node_table(capture: Capture) -> dict[str, Any]:
    """In columns. `group` is the nodes that one's time cannot be told apart from."""
    nodes, remarks = capture.nodes, remarks_by_line(capture)
    numbers = {node.name: index for index, node in enumerate(nodes)}
    ms, groups = [0.0] * len(nodes), [1] * len(nodes)
    for row in top(capture, "node")["rows"]:
        for node in map(numbers.__getitem__, row["nodes"]):
            ms[node], groups[node] = ms[node] + row["ms"], max(groups[node], len(row["nodes"]))
    return {
        "names": [node.name for node in nodes],
        "types": [node.type for node in nodes],
        "fates": [node.fate for node in nodes],
        "ms": ms,
        "group": groups,
        "remarks": {
            i: [each["text"] for each in remarks[n.line]] for i, n in enumerate(nodes) if n.line in remarks
        },
    }
