"""Builds the parts of `blame` that are about Python: a line's instances and callees, and a node's stack."""

from itertools import takewhile

from opblame.analysis.python_lines.selection import Selection
from opblame.analysis.python_lines.times import (
    BookedTimes,
    Part,
    Places,
    distinct_lines,
    leading_first,
    lines_time,
    parts_ms,
    python_line,
)
from opblame.analysis.results.python_lines import BlamedLine, FrameRow, InstanceTime, LinesTime
from opblame.analysis.totals import node_names
from opblame.model.python_lines import FileLine, Frame, Stack


def stack_rows(times: BookedTimes, node: int) -> list[FrameRow]:
    """Returns a node's frames, with the outermost first."""
    stack = times.capture.nodes[node].frames
    # In a recursion, the booked frame is the innermost of several equal ones.
    booked_depth = max((depth for depth, frame in enumerate(stack) if frame == times.frames[node]), default=0)
    return [
        {
            **python_line(frame),
            "function": frame.function,
            "owner": frame.owner,
            "booked": depth == booked_depth,
            "guessed": frame.is_guess,
        }
        for depth, frame in enumerate(stack)
    ]


def _frames_below(stack: Stack, place: FileLine) -> Stack:
    """Returns the frames that a line calls. There are none if the stack does not have that line."""
    depths = [depth for depth, frame in enumerate(stack) if frame.place == place]
    return stack[depths[-1] + 1 :] if depths else ()


def _inner_frame(selection: Selection, node: int) -> Frame | None:
    """Returns the node's line below the selected one: its booked line if that is below, or its innermost."""
    below = _frames_below(selection.times.capture.nodes[node].frames, selection.frame.place)
    if not below:
        return None
    booked = selection.times.frames[node]
    return booked if booked in below else below[-1]


def _below_rows(selection: Selection) -> list[LinesTime]:
    """Returns the time in the code that the line calls. A fused node from elsewhere keeps its own line."""
    parts_by_lines: dict[Places, list[Part]] = {}
    for part in [*selection.booked, *selection.passing]:
        inner = [_inner_frame(selection, node) for node in part.nodes]
        if any(inner):
            frames = (
                frame or selection.times.frames[node] for frame, node in zip(inner, part.nodes, strict=True)
            )
            inner_part = part._replace(frames=distinct_lines(frames))
            parts_by_lines.setdefault(inner_part.places, []).append(inner_part)
    rows: list[LinesTime] = []
    for places, parts in parts_by_lines.items():
        is_row = places in selection.times.rows
        id_ = selection.times.row_id(places) if is_row else str(leading_first(parts)[0].place)
        rows.append(lines_time(id_, parts))
    return sorted(rows, key=lambda row: -row["ms"])


def _common_scope(scopes: list[str]) -> str:
    levels = zip(*(scope.split("/") for scope in scopes), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _called_instances(scopes: list[str]) -> dict[str, str]:
    """Maps the scopes below a calling line to the modules that it calls, where their paths first differ."""
    common = _common_scope(scopes)
    levels = len(common.split("/")) if common or all(scope.startswith("/") for scope in scopes) else 0
    branches: dict[tuple[str, ...], list[str]] = {}
    for scope in scopes:
        branches.setdefault(tuple(scope.split("/")[: levels + 1]), []).append(scope)
    instances = {}
    for branch in branches.values():
        instances.update(dict.fromkeys(branch, _common_scope(branch)))
    return instances


def _instance_rows(selection: Selection, calls_other_code: bool) -> list[InstanceTime]:
    """Divides the selected time among the module instances, as far as launches and samples divide it."""
    capture = selection.times.capture
    scopes = list(dict.fromkeys(capture.nodes[node].scope for node in selection.nodes))
    instance_of = _called_instances(scopes) if calls_other_code else dict(zip(scopes, scopes, strict=True))
    selected = set(selection.nodes)
    rows: dict[frozenset[str], InstanceTime] = {}
    for part in selection.parts:
        nodes = [node for node in part.nodes if node in selected]
        names = list(dict.fromkeys(instance_of[capture.nodes[node].scope] for node in nodes))
        row = rows.setdefault(frozenset(names), {"scopes": names, "ms": 0.0, "nodes": []})
        row["ms"] += part.time.ms
        row["nodes"] += node_names(capture, nodes)
    for row in rows.values():
        row["nodes"] = list(dict.fromkeys(row["nodes"]))
    return sorted(rows.values(), key=lambda row: -row["ms"])


def _callers_with_the_time(selection: Selection) -> tuple[Frame, ...]:
    """Returns the lines above the selected one that its nodes are booked to."""
    if selection.is_booked:
        return ()
    place = selection.frame.place
    callers = []
    for node in selection.nodes:
        booked = selection.times.frames[node]
        below = _frames_below(selection.times.capture.nodes[node].frames, place)
        if booked and booked.place != place and booked not in below:
            callers.append(booked)
    return distinct_lines(callers)


def blamed_line(selection: Selection) -> BlamedLine:
    """Returns how a line's time is made up."""
    times = selection.times
    groups: dict[Places, list[Part]] = {}
    for part in selection.booked:
        if len(part.frames) > 1:
            groups.setdefault(part.places, []).append(part)
    group_rows = [times.row_time(places, parts) for places, parts in groups.items()]
    has_callees = [_inner_frame(selection, node) is not None for node in selection.nodes]
    callers = _callers_with_the_time(selection)
    return {
        **python_line(selection.frame),
        "function": selection.frame.function,
        "own_ms": parts_ms(part for part in selection.booked if len(part.frames) == 1),
        "shared_ms": sum(row["ms"] for row in group_rows),
        "below_ms": parts_ms(selection.passing),
        "only_calls": not selection.is_booked and (all(has_callees) or not callers),
        "booked_to": [python_line(frame) for frame in callers],
        "groups": sorted(group_rows, key=lambda row: -row["ms"]),
        "instances": _instance_rows(selection, any(has_callees)),
        "below": _below_rows(selection),
    }
