"""Where the time goes, by launch, node, kernel, type or scope."""

from collections.abc import Callable, Iterable

from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.targets import NO_KERNEL, node_id, scope_of_launch
from opblame.analysis.totals import circumstances, names, owners, timed
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis, Launch, group_name
from opblame.model.errors import OpblameError
from opblame.model.sums import largest, summed
from opblame.model.timing import LineTime

GROUPINGS = ("launch", "node", "kernel", "type", "scope")

_Parts = list[tuple[Basis | None, float]]


def _main_basis(parts: _Parts) -> Basis | None:
    return largest((basis, ms) for basis, ms in parts if basis)


def _only(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _rate(capture: Capture, indexes: list[int], counts: list[int | None]) -> float | None:
    """Thousands of millions a second, over the launches that have a count, if they hold most of the time."""
    known = [(capture.launch_times[i], count) for i, count in zip(indexes, counts, strict=True) if count]
    known = [(time, count) for time, count in known if not time.is_rough]
    ms = sum(time.ms for time, _ in known)
    if not ms or ms < 0.9 * sum(capture.launch_times[index].ms for index in indexes):
        return None
    return sum(time.calls * count for time, count in known) / ms / 1e6


def _row(capture: Capture, id_: str, name: str, indexes: list[int]) -> tuple[TopRow, _Parts]:
    launches = [capture.launches[index] for index in indexes]
    times = [capture.launch_times[index] for index in indexes]
    parts: _Parts = [(launch.basis, time.ms) for time, launch in zip(times, launches, strict=True)]
    slowest = max(range(len(indexes)), key=lambda position: times[position].ms)
    row: TopRow = {
        "id": id_,
        "name": name,
        "type": launches[slowest].type,
        "ms": sum(time.ms for time in times),
        "calls": sum(time.calls for time in times),
        "nodes": names(capture, dict.fromkeys(node for launch in launches for node in launch.nodes)),
        "basis": _main_basis(parts),
        "kernel": _only(launch.kernel for launch in launches),
        "inserted": all(launch.inserted for launch in launches),
        "samples": sum(time.samples for time in times),
        "gflop_s": _rate(capture, indexes, [capture.work[index].flops for index in indexes]),
        "gb_s": _rate(capture, indexes, [capture.work[index].bytes for index in indexes]),
    }
    return row, parts


def _by_launch(capture: Capture, by: str, depth: int | None) -> list[tuple[TopRow, _Parts]]:
    keys: dict[str, Callable[[Launch], str]] = {
        "kernel": lambda launch: launch.kernel or NO_KERNEL,
        "type": lambda launch: launch.type,
        "scope": lambda launch: scope_of_launch(capture, launch, depth),
    }
    groups: dict[str, list[int]] = {}
    for index, launch in enumerate(capture.launches):
        if capture.launch_times[index].calls:
            groups.setdefault(keys[by](launch) if by in keys else str(index), []).append(index)
    return [
        _row(capture, f"{by}:{key}", key if by in keys else capture.launches[indexes[0]].name, indexes)
        for key, indexes in groups.items()
    ]


def _on_nodes(capture: Capture) -> list[LineTime]:
    """A line such as a function's own can hold time, and is no node's."""
    return [time for time in capture.line_times(SOURCE) if owners(capture, time)]


def _by_node(capture: Capture) -> list[tuple[TopRow, _Parts]]:
    groups: dict[tuple[int, ...], list[LineTime]] = {}
    launches, held = capture.launches, _on_nodes(capture)
    undivided = (launches[time.launch] for time in held if time.node is None)
    fused = {launch.nodes[:1]: launch.nodes for launch in undivided if not launch.inserted}
    for time in held:
        nodes = owners(capture, time)
        # Work inserted for a node that is one row with its fused group counts for that row.
        groups.setdefault(fused.get(nodes, nodes) if launches[time.launch].inserted else nodes, []).append(
            time
        )
    rows = []
    for nodes, times in groups.items():
        times.sort(key=lambda time: launches[time.launch].inserted)
        first = launches[times[0].launch]
        members = [capture.nodes[node] for node in nodes]
        is_one_launch = len(nodes) > 1 and len({time.launch for time in times}) == 1
        id_ = f"launch:{times[0].launch}" if is_one_launch else node_id(members[0].name)
        name = members[0].name if len(nodes) == 1 else first.name if first.inserted else group_name(members)
        row, _ = _row(capture, id_, name, list(dict.fromkeys(time.launch for time in times)))
        parts: _Parts = [(time.basis, time.ms) for time in times]
        row["type"], row["nodes"], row["basis"] = members[0].type, names(capture, nodes), _main_basis(parts)
        row["ms"], row["samples"] = sum(time.ms for time in times), sum(time.samples for time in times)
        row["inserted"] = False
        if row["ms"] < 0.99 * sum(capture.launch_times[i].ms for i in {time.launch for time in times}):
            row["gflop_s"] = row["gb_s"] = None  # Those are of whole launches.
        rows.append((row, parts))
    return rows


def _not_run(capture: Capture) -> dict[str, list[str]]:
    timed_launches = zip(capture.launches, capture.launch_times, strict=True)
    calls = summed((node, time.calls) for launch, time in timed_launches for node in launch.nodes)
    found: dict[str, list[str]] = {}
    for index, node in enumerate(capture.nodes if capture.about.total_ms else ()):
        if node.fate or not calls.get(index):
            found.setdefault(node.fate or ("idle" if index in calls else "absent"), []).append(node.name)
    return found


def top(capture: Capture, by: str = "launch", depth: int | None = None, limit: int | None = None) -> Top:
    if by not in GROUPINGS:
        raise OpblameError(f"cannot group by '{by}'", f"use one of: {', '.join(GROUPINGS)}")
    rows = _by_node(capture) if by == "node" else _by_launch(capture, by, depth)
    rows.sort(key=lambda row: -row[0]["ms"])
    shown = rows[:limit]
    cut_ms = sum(row["ms"] for row, _ in rows[len(shown) :])
    not_run = _not_run(capture)
    sums = timed(capture, (part for _, parts in shown for part in parts), cut_ms)
    profiler_ms = min(capture.about.profiler_ms, sums["unattributed_ms"])
    result: Top = {
        **sums,
        "unattributed": {"profiler": profiler_ms, "other": sums["unattributed_ms"] - profiler_ms},
        "about": circumstances(capture.about),
        "call_overhead_ms": capture.about.call_overhead_ms,
        "first_ms": capture.about.first_ms,
        "by": by,
        "attributed_ms": sum(time.ms for time in _on_nodes(capture)),
        "rows": [row for row, _ in shown],
        "findings": [
            {"kind": kind, "text": text, "ms": ms, "launches": [f"launch:{i}" for i in ids], "evidence": why}
            for kind, text, ms, ids, why in capture.findings
        ],
        "nodes_run": len(capture.nodes) - sum(map(len, not_run.values())) if capture.about.total_ms else 0,
        "nodes_not_run": not_run,
        "log": None,
    }
    if len(shown) < len(rows):
        result["notes"].append(
            f"{len(rows) - len(shown)} more rows count as elsewhere; `top --max 0` has all"
        )
    return result
