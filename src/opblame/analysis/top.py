"""Where the time goes, by launch, node, kernel, type or scope."""

from collections.abc import Callable, Iterable

from opblame.analysis.results import Top, TopRow
from opblame.analysis.targets import NO_KERNEL, node_id, scope_of_launch
from opblame.analysis.totals import largest, names, owners, timed
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.program import SOURCE, Basis, Launch, group_name
from opblame.model.timing import LineTime

GROUPINGS = ("launch", "node", "kernel", "type", "scope")

_ABOUT = ("model_sha256", "created", "versions", "settings", "machine", "inputs", "inputs_from", "sampler")

_Parts = list[tuple[Basis | None, float]]


def _main_basis(parts: _Parts) -> Basis | None:
    return largest((basis, ms) for basis, ms in parts if basis)


def _only(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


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


def _by_node(capture: Capture) -> list[tuple[TopRow, _Parts]]:
    groups: dict[tuple[int, ...], list[LineTime]] = {}
    for time in capture.line_times(SOURCE):
        groups.setdefault(owners(capture, time), []).append(time)
    rows = []
    for nodes, times in groups.items():
        members = [capture.nodes[node] for node in nodes]
        id_ = node_id(members[0].name) if len(nodes) == 1 else f"launch:{times[0].launch}"
        name = members[0].name if len(nodes) == 1 else group_name(members)
        row, _ = _row(capture, id_, name, list(dict.fromkeys(time.launch for time in times)))
        parts: _Parts = [(time.basis, time.ms) for time in times]
        row["type"], row["nodes"], row["basis"] = members[0].type, names(capture, nodes), _main_basis(parts)
        row["ms"], row["samples"] = sum(time.ms for time in times), sum(time.samples for time in times)
        row["inserted"] = False
        rows.append((row, parts))
    return rows


def top(capture: Capture, by: str = "launch", depth: int | None = None, limit: int | None = None) -> Top:
    if by not in GROUPINGS:
        raise OpblameError(f"cannot group by '{by}'", f"use one of: {', '.join(GROUPINGS)}")
    rows = _by_node(capture) if by == "node" else _by_launch(capture, by, depth)
    rows.sort(key=lambda row: -row[0]["ms"])
    shown = rows[:limit]
    cut_ms = sum(row["ms"] for row, _ in rows[len(shown) :])
    result: Top = {
        **timed(capture, (part for _, parts in shown for part in parts), cut_ms),
        "about": {key: getattr(capture.about, key) for key in _ABOUT},
        "by": by,
        "attributed_ms": sum(time.ms for time in capture.line_times(SOURCE)),
        "rows": [row for row, _ in shown],
    }
    if len(shown) < len(rows):
        result["notes"].append(
            f"{len(rows) - len(shown)} more rows count as elsewhere; `top --max 0` has all"
        )
    return result
