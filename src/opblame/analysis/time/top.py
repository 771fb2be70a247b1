"""Answers `top`: where the time goes, by launch, node, kernel, type, scope, layer or line of Python."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from opblame.analysis.python_lines.notes import (
    notes_on_booking,
    notes_on_guesses,
    notes_on_library_calls,
    notes_on_time_without_line,
)
from opblame.analysis.python_lines.times import BookedTimes, Places, lines_name, parts_ms, require_lines
from opblame.analysis.repeats.layers import layers_of
from opblame.analysis.repeats.spread import Spreads
from opblame.analysis.results.common_keys import Timed
from opblame.analysis.results.python_lines import LinesTime
from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.targets import NO_KERNEL, node_id, scope_of_launch
from opblame.analysis.time.advice import finding_rows
from opblame.analysis.time.headroom import MIN_COUNTED_SHARE, headroom, row_limit
from opblame.analysis.totals import (
    NS_PER_MS,
    charged_nodes,
    describe_run,
    node_names,
    sum_ms,
    timed_result,
    total_ms,
)
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis, Launch, group_name
from opblame.model.errors import OpblameError
from opblame.model.python_lines import FileLine
from opblame.model.records import records
from opblame.model.sums import largest, summed
from opblame.model.timing import LineTime

GROUPINGS = ("launch", "node", "kernel", "type", "scope", "layer", "line")

_WHOLE_LAUNCH_SHARE = 0.99
"""A node with this share of its launches' time is taken to have them whole."""

_BasisTimes = list[tuple[Basis | None, float]]


class _Entry(NamedTuple):
    """Holds a row, and the basis and the ms of each part of its time."""

    row: TopRow
    parts: _BasisTimes


def _main_basis(parts: _BasisTimes) -> Basis | None:
    return largest((basis, ms) for basis, ms in parts if basis)


def _common_value(values: Iterable[str | None]) -> str | None:
    """Returns the value if all are the same, and otherwise None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _rate(capture: Capture, launches: list[int], counts: list[int | None]) -> float | None:
    """Returns GFLOP/s or GB/s, given the operations or the bytes of one call of each launch."""
    times = [capture.launch_times[index] for index in launches]
    counted = [
        (time, count) for time, count in zip(times, counts, strict=True) if count and not time.is_rough
    ]
    counted_ms = sum(time.ms for time, _ in counted)
    if not counted_ms or counted_ms < MIN_COUNTED_SHARE * sum(time.ms for time in times):
        return None
    return sum(time.calls * count for time, count in counted) / counted_ms / NS_PER_MS


def _launch_entry(capture: Capture, id_: str, name: str, indexes: list[int]) -> _Entry:
    """Returns the row that sums up these launches. Its type is that of the slowest."""
    launches = [capture.launches[index] for index in indexes]
    times = [capture.launch_times[index] for index in indexes]
    parts: _BasisTimes = [(launch.basis, time.ms) for launch, time in zip(launches, times, strict=True)]
    slowest = max(indexes, key=lambda index: capture.launch_times[index].ms)
    limit = row_limit(capture, indexes)
    row: TopRow = {
        "id": id_,
        "name": name,
        "type": capture.launches[slowest].type,
        "ms": sum(time.ms for time in times),
        "calls": sum(time.calls for time in times),
        "nodes": node_names(capture, dict.fromkeys(node for launch in launches for node in launch.nodes)),
        "basis": _main_basis(parts),
        "kernel": _common_value(launch.kernel for launch in launches),
        "inserted": all(launch.inserted for launch in launches),
        "samples": sum(time.samples for time in times),
        "gflop_s": _rate(capture, indexes, [capture.work[index].flops for index in indexes]),
        "gb_s": _rate(capture, indexes, [capture.work[index].bytes for index in indexes]),
        "limit_ms": limit.ms,
        "bound": limit.bound,
    }
    return _Entry(row, parts)


def _key_of_launch(capture: Capture, by: str, depth: int | None) -> Callable[[Launch], str]:
    """Returns what gives the part after the colon in the id of a launch's row."""
    if by == "kernel":
        return lambda launch: launch.kernel or NO_KERNEL
    if by == "type":
        return lambda launch: launch.type
    if by == "scope":
        return lambda launch: scope_of_launch(capture, launch, depth)
    return layers_of(capture).name_of_launch


class LaunchGroup(NamedTuple):
    """Holds the launches of one row."""

    key: str
    launches: list[int]
    ms: float


def launch_groups(capture: Capture, by: str, depth: int | None = None) -> list[LaunchGroup]:
    """Returns each launch that ran, or each kernel, type, scope or layer of those, the slowest first."""
    ran = [(index, time.ms) for index, time in enumerate(capture.launch_times) if time.calls]
    if by == "launch":
        groups = records(LaunchGroup, [(str(index), [index], ms) for index, ms in ran])
    else:
        key_of = _key_of_launch(capture, by, depth)
        by_key: dict[str, list[int]] = {}
        for index, _ in ran:
            by_key.setdefault(key_of(capture.launches[index]), []).append(index)
        groups = [LaunchGroup(key, indexes, total_ms(capture, indexes)) for key, indexes in by_key.items()]
    return sorted(groups, key=attrgetter("ms"), reverse=True)


def _group_entries(capture: Capture, by: str, groups: list[LaunchGroup]) -> list[_Entry]:
    spreads = Spreads(capture) if by == "layer" else None
    entries = []
    for key, indexes, _ in groups:
        name = capture.launches[indexes[0]].name if by == "launch" else key
        row, parts = _launch_entry(capture, f"{by}:{key}", name, indexes)
        if spreads:
            row = {**row, **spreads.describe(indexes)}
        entries.append(_Entry(row, parts))
    return entries


def _times_on_nodes(capture: Capture) -> list[LineTime]:
    """Returns the times in `source` that have a node. A line such as a function's own has none."""
    return [time for time in capture.line_times(SOURCE) if charged_nodes(capture, time)]


def _times_by_nodes(capture: Capture) -> dict[tuple[int, ...], list[LineTime]]:
    """Groups the times by node, or by fused group where no samples divide one."""
    times = _times_on_nodes(capture)
    groups_by_leader = {}
    for time in times:
        launch = capture.launches[time.launch]
        if time.node is None and not launch.inserted:
            groups_by_leader[launch.nodes[0]] = launch.nodes

    by_nodes: dict[tuple[int, ...], list[LineTime]] = {}
    for time in times:
        nodes = charged_nodes(capture, time)
        # Work inserted for a node that is one row with its fused group counts for that row.
        if capture.launches[time.launch].inserted and len(nodes) == 1:
            nodes = groups_by_leader.get(nodes[0], nodes)
        by_nodes.setdefault(nodes, []).append(time)
    for own_times in by_nodes.values():
        own_times.sort(key=lambda time: capture.launches[time.launch].inserted)  # Inserted work is last.
    return by_nodes


def _drop_rates_of_a_part(row: TopRow, whole_launches: TopRow) -> None:
    """Takes the rates and the limit, which are those of whole launches, out of a row that has a part."""
    is_part = row["ms"] < _WHOLE_LAUNCH_SHARE * whole_launches["ms"]
    if is_part:
        row["gflop_s"] = None
        row["gb_s"] = None
    if is_part or row["ms"] < (row["limit_ms"] or 0.0):
        row["limit_ms"] = None
        row["bound"] = None


def _node_entry(capture: Capture, nodes: tuple[int, ...], times: list[LineTime]) -> _Entry:
    """Returns the row of a node or a fused group."""
    launches = list(dict.fromkeys(time.launch for time in times))
    first_launch = capture.launches[launches[0]]
    leader = capture.nodes[nodes[0]]
    if len(nodes) == 1:
        name = leader.name
    elif first_launch.inserted:
        name = first_launch.name
    else:
        name = group_name([capture.nodes[node] for node in nodes])
    is_one_fused_launch = len(nodes) > 1 and len(launches) == 1
    id_ = f"launch:{launches[0]}" if is_one_fused_launch else node_id(leader.name)

    whole_launches = _launch_entry(capture, id_, name, launches).row
    parts: _BasisTimes = [(time.basis, time.ms) for time in times]
    row: TopRow = {
        **whole_launches,
        "type": leader.type,
        "ms": sum_ms(times),
        "nodes": node_names(capture, nodes),
        "basis": _main_basis(parts),
        "inserted": False,
        "samples": sum(time.samples for time in times),
    }
    _drop_rates_of_a_part(row, whole_launches)
    return _Entry(row, parts)


def _line_entry(booked: BookedTimes, places: Places) -> _Entry:
    """Returns the row of a line of Python, or of a group of lines that nothing divides."""
    capture = booked.capture
    parts = sorted(booked.rows[places], key=lambda part: -part.time.ms)
    time = booked.row_time(places, parts)
    name = lines_name(FileLine(line["file"], line["line"]) for line in time["lines"])
    launches = list(dict.fromkeys(part.time.launch for part in parts))
    whole_launches = _launch_entry(capture, time["id"], name, launches).row
    row: TopRow = {
        **whole_launches,
        "type": capture.nodes[parts[0].nodes[0]].type,
        "ms": time["ms"],
        "nodes": node_names(capture, dict.fromkeys(node for part in parts for node in part.nodes)),
        "basis": time["basis"],
        "samples": sum(part.time.samples for part in parts),
        "file": time["file"],
        "line": time["line"],
        "text": time["text"],
        "lines": time["lines"],
        "line_is_guess": time["line_is_guess"],
    }
    _drop_rates_of_a_part(row, whole_launches)
    return _Entry(row, [(part.basis, part.time.ms) for part in parts])


def _slowest_line(booked: BookedTimes) -> LinesTime | None:
    places = max(booked.rows, key=lambda places: parts_ms(booked.rows[places]), default=None)
    return None if places is None else booked.row_time(places, booked.rows[places])


def _nodes_not_run(capture: Capture) -> dict[str, list[str]]:
    """Groups the names of the nodes that were not seen to run by the reason."""
    if not capture.about.total_ms:
        return {}
    timed_launches = zip(capture.launches, capture.launch_times, strict=True)
    calls = summed((node, time.calls) for launch, time in timed_launches for node in launch.nodes)
    by_reason: dict[str, list[str]] = {}
    for index, node in enumerate(capture.nodes):
        if node.fate:
            by_reason.setdefault(node.fate, []).append(node.name)
        elif index not in calls:
            by_reason.setdefault("absent", []).append(node.name)
        elif not calls[index]:
            by_reason.setdefault("idle", []).append(node.name)
    return by_reason


def _ms_without_op(capture: Capture) -> dict[str, float]:
    """Divides the time of a device's launches that have no node by the reason."""
    work = capture.device_work
    if work is None:
        return {}
    launches = zip(capture.launches, work.launches, capture.launch_times, strict=True)
    return summed(
        (detail.reason, time.ms) for launch, detail, time in launches if detail.reason and not launch.nodes
    )


def _unattributed_by_reason(
    totals: Timed, ms_without_op: dict[str, float], ms_without_line: float | None
) -> dict[str, float]:
    """Divides the unattributed time. `other` has what no known reason accounts for."""
    known = {"profiler": totals["profiler_ms"], **ms_without_op}
    if totals["device_wait_ms"]:
        known["waiting"] = totals["device_wait_ms"]
    if totals["python_ms"] is not None:
        known["python"] = totals["python_ms"]
    if ms_without_line is not None:
        known["no_line"] = ms_without_line
    rest_ms = totals["unattributed_ms"]
    by_reason = {}
    for reason, ms in known.items():
        by_reason[reason] = min(ms, rest_ms)
        rest_ms -= by_reason[reason]
    return {**by_reason, "other": rest_ms}


def top(capture: Capture, by: str = "launch", depth: int | None = None, limit: int | None = None) -> Top:
    """Returns the slowest `limit` rows of a grouping. `depth` is the number of levels kept of a scope."""
    if by not in GROUPINGS:
        raise OpblameError(f"cannot group by '{by}'", f"use one of: {', '.join(GROUPINGS)}")
    booked = BookedTimes(capture) if capture.python_source else None
    ms_without_line = None
    # A model may have 50,000 rows, so only those that are shown are made.
    if by == "line":
        require_lines(capture)
        assert booked
        entries = sorted(
            (_line_entry(booked, places) for places in booked.rows), key=lambda entry: -entry.row["ms"]
        )
        shown = entries[:limit]
        all_ms = [entry.row["ms"] for entry in entries]
        ms_without_line = booked.ms_without_line
    elif by == "node":
        by_nodes = sorted(_times_by_nodes(capture).items(), key=lambda item: -sum_ms(item[1]))
        shown = [_node_entry(capture, nodes, times) for nodes, times in by_nodes[:limit]]
        all_ms = [sum_ms(times) for _, times in by_nodes]
    else:
        groups = launch_groups(capture, by, depth)
        shown = _group_entries(capture, by, groups[:limit])
        all_ms = [group.ms for group in groups]
    omitted = all_ms[len(shown) :]
    totals = timed_result(capture, [part for entry in shown for part in entry.parts], sum(omitted))

    ms_without_op = _ms_without_op(capture) if by in ("node", "line") else {}  # Otherwise they are rows.
    not_run = _nodes_not_run(capture)
    nodes_run = 0
    if capture.about.total_ms:
        nodes_run = len(capture.nodes) - sum(len(names) for names in not_run.values())
    result: Top = {
        **totals,
        "unattributed": _unattributed_by_reason(totals, ms_without_op, ms_without_line),
        "about": describe_run(capture.about),
        "call_overhead_ms": capture.about.call_overhead_ms,
        "first_ms": capture.about.first_ms,
        "by": by,
        "attributed_ms": sum_ms(_times_on_nodes(capture)),
        "line_ms": parts_ms(booked.parts) if booked else None,
        "slowest_line": _slowest_line(booked) if booked else None,
        "rows": [entry.row for entry in shown],
        "headroom": headroom(capture),
        "findings": finding_rows(capture),
        "nodes_run": nodes_run,
        "nodes_not_run": not_run,
        "log": None,
        "program": None,
        "device": capture.about.device,
        "ranks": None,
    }
    if booked and by == "line":
        result["notes"] += notes_on_booking(capture)
        result["notes"] += notes_on_library_calls(booked)
        result["notes"] += notes_on_guesses(capture, booked.parts)
        result["notes"] += notes_on_time_without_line(booked)
    if omitted:
        command = "top --max 0" if by == "launch" else f"top --by {by} --max 0"
        result["notes"].append(f"{len(omitted)} more rows count as elsewhere; `{command}` has all")
    return result
