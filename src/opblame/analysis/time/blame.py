"""Answers `blame`: one target's time, launches, history and hottest loop."""

from typing import NamedTuple

from opblame.analysis.python_lines.blame import blamed_line, stack_rows
from opblame.analysis.python_lines.notes import notes_on_guesses
from opblame.analysis.python_lines.times import BookedTimes, distinct_lines, parts_ms, python_line
from opblame.analysis.repeats.layers import LIKE
from opblame.analysis.repeats.spread import Spreads
from opblame.analysis.results.stages import Blame, BlamedLaunch, NodeShare, NodeStory, TraceRow
from opblame.analysis.stages.lineage import trace_line
from opblame.analysis.stages.node_history import body_nodes, node_story
from opblame.analysis.targets import Target, find_target, slowest_nodes
from opblame.analysis.time.hot_loop import hot_loop, is_listed_enough
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import charged_nodes, node_names, run_result, sum_ms, total_ms
from opblame.build.attribution import has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE, Place
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_MIN_LOOP_SAMPLES = 30
"""A hot loop with fewer samples gets a warning."""
_MAX_UNLISTED_SHARE = 0.2
"""A note says so if more than this share of the target's samples lay in code that is not listed."""
_MAX_STORIES = 3
"""A line of Python gets the history of this many of its nodes."""
_KINDS_WITH_STACK = ("node", "launch", "line", "address")
"""These targets have one leading node, whose frames the answer gives."""


class _Attribution(NamedTuple):
    """Holds what is charged to the target."""

    nodes: list[int]
    times: list[LineTime]
    """For a line, these are its times in its own stage. For any other target they are those in `source`."""
    asm_times: list[LineTime]
    trace: list[TraceRow]
    """Only a line or an address has a trace."""


def _launched_nodes(capture: Capture, target: Target) -> list[int]:
    nodes = (node for index in target.launches for node in capture.launches[index].nodes)
    return list(dict.fromkeys(nodes))


def _nodes_of_line(capture: Capture, target: Target, place: Place, times: list[LineTime]) -> list[int]:
    """Returns the line's nodes, with those that have most time on it first."""
    slowest_first = sorted(times, key=lambda time: -time.ms)
    timed_nodes = [node for time in slowest_first for node in charged_nodes(capture, time)]
    # An instruction that names no node still runs for the nodes of its kernel's launches.
    stated_nodes = capture.listing(place.stage)[place.line].nodes or _launched_nodes(capture, target)
    if stated_nodes:
        timed_nodes = [node for node in timed_nodes if node in stated_nodes]
    return list(dict.fromkeys([*timed_nodes, *stated_nodes]))


def _attribute_line(capture: Capture, target: Target, place: Place, all_asm: list[LineTime]) -> _Attribution:
    times = [time for time in place_times(capture, place.stage).times if time.line == place.line]
    trace = trace_line(capture, place, times)
    launches = {time.launch for time in times}
    asm_times = [time for time in all_asm if time.launch in launches]
    is_summary = capture.stages[place.stage].kind == "summary"
    stands_for_whole_launches = is_summary or (place.stage != ASM and not has_origins(capture))
    if not stands_for_whole_launches:
        asm_times = [time for time in asm_times if time.line in trace.instructions]
    return _Attribution(_nodes_of_line(capture, target, place, times), times, asm_times, trace.rows)


def _attribute_node_or_launches(capture: Capture, target: Target, all_asm: list[LineTime]) -> _Attribution:
    if target.python:
        nodes = target.python.nodes
    elif target.matching:
        nodes = sorted(target.matching)
    else:
        nodes = _launched_nodes(capture, target) if target.node is None else [target.node]
    return _Attribution(
        nodes=nodes,
        times=[time for time in capture.line_times(SOURCE) if target.includes(capture, time)],
        asm_times=[time for time in all_asm if target.includes(capture, time)],
        trace=[],
    )


def _launch_rows(capture: Capture, ms_by_launch: dict[int, float]) -> list[BlamedLaunch]:
    """Returns a row for each launch, the one with most of the target's time first."""
    launches_by_kernel: dict[str | None, list[int]] = {}
    if not capture.about.is_sum:
        for index, launch in enumerate(capture.launches):
            if launch.kernel:
                launches_by_kernel.setdefault(launch.kernel, []).append(index)
    rows: list[BlamedLaunch] = []
    for index in sorted(ms_by_launch, key=lambda index: -ms_by_launch[index]):
        launch = capture.launches[index]
        time = capture.launch_times[index]
        same_kernel = launches_by_kernel.get(launch.kernel, [])
        rows.append(
            {
                "id": f"launch:{index}",
                "name": launch.name,
                "kernel": launch.kernel,
                "ms": ms_by_launch[index],
                "launch_ms": time.ms,
                "calls": time.calls,
                "samples": time.samples,
                "nodes": node_names(capture, launch.nodes),
                "basis": launch.basis,
                "shares_kernel_with": [f"launch:{other}" for other in same_kernel if other != index],
            }
        )
    return rows


def _node_shares(capture: Capture, times: list[LineTime]) -> list[NodeShare]:
    """Divides the times among the nodes and fused groups, the slowest first."""
    times_by_nodes: dict[tuple[int, ...], list[LineTime]] = {}
    for time in times:
        if nodes := charged_nodes(capture, time):
            times_by_nodes.setdefault(nodes, []).append(time)
    shares: list[NodeShare] = [
        {
            "nodes": node_names(capture, nodes),
            "ms": sum_ms(node_times),
            "basis": largest((time.basis, time.ms) for time in node_times),
        }
        for nodes, node_times in times_by_nodes.items()
    ]
    return sorted(shares, key=lambda share: -share["ms"])


def _ms_by_launch(capture: Capture, target: Target, times: list[LineTime]) -> dict[int, float]:
    """Returns the target's part of each launch. Only nodes, a line or an address have less than all."""
    if target.node is None and target.place is None and target.python is None and not target.matching:
        return {index: capture.launch_times[index].ms for index in target.launches}
    ms = dict.fromkeys(target.launches, 0.0)
    for time in times:
        ms[time.launch] = ms.get(time.launch, 0.0) + time.ms
    return ms


def _waiting_ms(capture: Capture, target: Target, ms_by_launch: dict[int, float]) -> float:
    """Returns how much of the target's time is waiting. A part of a launch waits as much as the whole."""
    if target.place and target.place.stage == ASM:
        return 0.0
    waiting_ms = 0.0
    for index, part_ms in ms_by_launch.items():
        time = capture.launch_times[index]
        if time.ms:
            waiting_ms += part_ms * time.waiting_ms / time.ms
    return waiting_ms


def _stories(capture: Capture, target: Target, nodes: list[int]) -> list[NodeStory]:
    """Returns the history of the target's node. A line of Python has that of its slowest of each type."""
    if target.python:
        slowest_by_type: dict[str, int] = {}
        for node in nodes:
            slowest_by_type.setdefault(capture.nodes[node].type, node)
        return [node_story(capture, node) for node in list(slowest_by_type.values())[:_MAX_STORIES]]
    if len(nodes) == 1 or (nodes and target.kind == "launch"):
        return [node_story(capture, nodes[0])]
    if target.kind in ("layer", "nodes"):
        return [node_story(capture, node) for node in slowest_nodes(capture, target)[:1]]
    return []


def _add_python(result: Blame, capture: Capture, target: Target, nodes: list[int]) -> None:
    """Adds the nodes' lines of Python, and what else is known if the target is such a line."""
    booked = target.python.times if target.python else BookedTimes(capture)
    working = booked.working_nodes(nodes)
    result["lines"] = [
        python_line(frame) for frame in distinct_lines(booked.frames[node] for node in working)
    ]
    if target.kind in _KINDS_WITH_STACK:
        result["stack"] = stack_rows(booked, working[0])
    if target.python:
        result["python"] = blamed_line(target.python)
        result["notes"] += notes_on_guesses(capture, target.python.parts)
        selected = set(nodes)
        fused_ms = parts_ms(part for part in target.python.parts if not selected.issuperset(part.nodes))
        if fused_ms and not target.python.is_booked:
            result["notes"].append(
                f"{fused_ms:.3g} ms are in launches that also compute other lines' nodes, and count whole"
            )


def _add_layer(result: Blame, capture: Capture, target: Target) -> None:
    """Adds the layer's instances, and a note if further layers lie inside those."""
    repeats = Spreads(capture).describe(target.launches)
    result["layer"] = repeats
    inside = tuple(f"{instance['name']}/" for instance in repeats["instances"])
    inner_ms = sum(
        time.ms
        for launch, time in zip(capture.launches, capture.launch_times, strict=True)
        if launch.nodes and capture.nodes[launch.nodes[0]].scope.startswith(inside)
    )
    if inner_ms:
        pattern = target.name.partition(LIKE)[0]
        result["notes"].append(
            f"the layers inside it take another {inner_ms:.3g} ms; scope:{pattern} has all"
        )


def blame(capture: Capture, word: str) -> Blame:
    """Returns all that is known about the node, launch, group, line or address that `word` names."""
    target = find_target(capture, word)
    all_asm = capture.line_times(ASM)
    if target.place:
        charged = _attribute_line(capture, target, target.place, all_asm)
    else:
        charged = _attribute_node_or_launches(capture, target, all_asm)
    nodes = charged.nodes
    ms_by_launch = _ms_by_launch(capture, target, charged.times)
    ms = sum(ms_by_launch.values())
    waiting_ms = _waiting_ms(capture, target, ms_by_launch)

    loop = None
    if is_listed_enough(capture, charged.asm_times, ms - waiting_ms):
        loop = hot_loop(capture, charged.asm_times, set(nodes), all_asm)
    stories = _stories(capture, target, nodes)
    result: Blame = {
        **run_result(capture),
        "timeline": capture.about.timeline,
        "kind": target.kind,
        "name": target.name,
        "ms": ms,
        "nodes": node_names(capture, nodes),
        "shares": _node_shares(capture, charged.times),
        "launches": _launch_rows(capture, ms_by_launch),
        "story": stories[0] if stories else None,
        "other_stories": stories[1:],
        "python": None,
        "stack": [],
        "lines": [],
        "layer": None,
        "trace": charged.trace,
        "hot_loop": loop,
        "waiting_ms": waiting_ms,
        "operations": [],
    }
    if nodes and capture.python_source:
        _add_python(result, capture, target, nodes)
    if target.kind == "layer":
        _add_layer(result, capture, target)
    result["notes"] += _caveats(result, charged)
    if not target.place:
        result["notes"] += _notes_on_unlisted_code(capture, charged)
    if target.node is not None:
        result["notes"] += _notes_on_uncounted_time(capture, target, target.node, charged)
    return result


def has_fused_time(result: Blame) -> bool:
    """Says whether some of the time is also that of nodes which the target does not have."""
    own = set(result["nodes"])
    return any(not own.issuperset(share["nodes"]) for share in result["shares"])


def _caveats(result: Blame, charged: _Attribution) -> list[str]:
    """Returns notes on how far the answer's numbers can be trusted."""
    notes = []
    loop = result["hot_loop"]
    if result["kind"] == "node" and has_fused_time(result):
        notes.append(
            "this node's time includes the nodes fused with it, since no samples tell them apart in a launch"
        )
    elif result["kind"] == "nodes" and has_fused_time(result):
        notes.append("their time includes the nodes fused with them, since no samples tell those apart")
    if loop and loop["samples"] < _MIN_LOOP_SAMPLES:
        notes.append(f"only {loop['samples']} samples fell in this loop; record with more --runs to be sure")
    if result["kind"] == "address" and len(result["launches"]) > 1:
        notes.append("several launches share this kernel; each has the samples taken while it ran")
    if largest((time.basis, time.ms) for time in charged.asm_times) == "guessed":
        notes.append("it is a guess that these instructions belong to it: the runtime gives no time stamps")
    return notes


def _notes_on_unlisted_code(capture: Capture, charged: _Attribution) -> list[str]:
    """Returns a note if many of the target's samples are on no line of `asm`."""
    samples = sum(time.samples for time in charged.times)
    if not samples:
        return []
    unlisted_share = 1 - sum(time.samples for time in charged.asm_times) / samples
    if unlisted_share <= _MAX_UNLISTED_SHARE:
        return []
    if has_origins(capture):
        where = (
            "outside the compiled kernels: in the C library, such as its maths, or in the runtime; "
            "they count for the leading node"
        )
    else:
        where = "in code that is not listed: it was seldom sampled, or may be a neighbour's"
    return [f"{unlisted_share:.0%} of its samples lay {where}"]


def _notes_on_uncounted_time(capture: Capture, target: Target, node: int, charged: _Attribution) -> list[str]:
    """Returns a note if time that a reader would expect to be the node's is charged to other nodes."""
    body = body_nodes(capture, node)
    body_ms = sum_ms(
        time
        for time in capture.line_times(SOURCE)
        if body.intersection(charged_nodes(capture, time)) and not target.includes(capture, time)
    )
    if body_ms:
        return [f"the nodes of its body take {body_ms:.3g} ms, which are not counted here"]
    launch_ms = total_ms(capture, target.launches)
    if launch_ms and not charged.times:
        return [f"its launches take {launch_ms:.3g} ms, but no sample fell on code of its own"]
    return []
