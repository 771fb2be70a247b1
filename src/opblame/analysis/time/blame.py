"""One thing's whole account: its time, launches, history and hottest loop."""

from opblame.analysis.results.stages import Blame, BlamedLaunch, NodeShare, TraceRow
from opblame.analysis.stages.lineage import follow
from opblame.analysis.stages.node_history import node_story
from opblame.analysis.targets import Target, find_target
from opblame.analysis.time.hot_loop import hot_loop
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import names, owners, run_result
from opblame.build.attribution import has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_FEW_SAMPLES = 30
_NOTABLE_SHARE = 0.2


def _launches(capture: Capture, ms: dict[int, float]) -> list[BlamedLaunch]:
    users: dict[str | None, list[int]] = {}
    for index, launch in enumerate(capture.launches):
        users.setdefault(launch.kernel, []).append(index)
    rows: list[BlamedLaunch] = []
    for index in sorted(ms, key=lambda index: -ms[index]):
        launch, time = capture.launches[index], capture.launch_times[index]
        sharing = users[launch.kernel] if launch.kernel and not capture.about.is_sum else []
        others = [other for other in sharing if other != index]
        rows.append(
            {
                "id": f"launch:{index}",
                "name": launch.name,
                "kernel": launch.kernel,
                "ms": ms[index],
                "launch_ms": time.ms,
                "calls": time.calls,
                "samples": time.samples,
                "nodes": names(capture, launch.nodes),
                "basis": launch.basis,
                "shares_kernel_with": [f"launch:{other}" for other in others],
            }
        )
    return rows


def _shares(capture: Capture, times: list[LineTime]) -> list[NodeShare]:
    groups: dict[tuple[int, ...], list[LineTime]] = {}
    for time in times:
        groups.setdefault(owners(capture, time), []).append(time)
    shares: list[NodeShare] = [
        {
            "nodes": names(capture, nodes),
            "ms": sum(time.ms for time in parts),
            "basis": largest((time.basis, time.ms) for time in parts),
        }
        for nodes, parts in groups.items()
        if nodes
    ]
    return sorted(shares, key=lambda share: -share["ms"])


def _launch_ms(capture: Capture, target: Target, times: list[LineTime]) -> dict[int, float]:
    if target.node is None and target.place is None:
        return {index: capture.launch_times[index].ms for index in target.launches}
    ms = dict.fromkeys(target.launches, 0.0)
    for time in times:
        ms[time.launch] = ms.get(time.launch, 0.0) + time.ms
    return ms


def _waiting_ms(capture: Capture, ms: dict[int, float]) -> float:
    """Of these parts of launches."""
    times = capture.launch_times
    return sum(
        part * times[index].waiting_ms / times[index].ms for index, part in ms.items() if times[index].ms
    )


def blame(capture: Capture, word: str) -> Blame:
    target = find_target(capture, word)
    in_asm = all_asm = capture.line_times(ASM)
    trace: list[TraceRow] = []
    members = (node for index in target.launches for node in capture.launches[index].nodes)
    if target.place:
        stage, number = target.place
        times = [time for time in place_times(capture, stage).times if time.line == number]
        hottest = [node for time in sorted(times, key=lambda t: -t.ms) for node in owners(capture, time)]
        # An instruction without a line still runs for the nodes of its kernel's launches.
        stated = capture.listing(stage)[number].nodes or tuple(members)
        nodes = list(dict.fromkeys((*(node for node in hottest if node in stated or not stated), *stated)))
        trace, instructions = follow(capture, target.place, times)
        launches = {time.launch for time in times}
        whole_launch = capture.stages[stage].kind == "summary" or (stage != ASM and not has_origins(capture))
        in_asm = [t for t in in_asm if t.launch in launches and (whole_launch or t.line in instructions)]
    else:
        times = [time for time in capture.line_times(SOURCE) if target.holds(capture, time)]
        nodes = list(dict.fromkeys(members)) if target.node is None else [target.node]
        in_asm = [time for time in in_asm if target.holds(capture, time)]

    ms, shares = _launch_ms(capture, target, times), _shares(capture, times)
    # In a runtime's code, a few samples that were listed say nothing of a launch whose own code was not.
    waiting_ms = 0.0 if target.place and target.place[0] == ASM else _waiting_ms(capture, ms)
    working_ms = sum(ms.values()) - waiting_ms
    is_telling = has_origins(capture) or sum(time.ms for time in in_asm) >= _NOTABLE_SHARE * working_ms
    has_story = nodes and (len(nodes) == 1 or target.kind == "launch")
    result: Blame = {
        **run_result(capture),
        "kind": target.kind,
        "name": target.name,
        "ms": sum(ms.values()),
        "nodes": names(capture, nodes),
        "shares": shares,
        "launches": _launches(capture, ms),
        "story": node_story(capture, nodes[0]) if has_story else None,
        "trace": trace,
        "hot_loop": hot_loop(capture, in_asm, set(nodes), all_asm) if is_telling else None,
        "waiting_ms": waiting_ms,
        "operations": [],
    }
    result["notes"] += _caveats(result)
    if largest((time.basis, time.ms) for time in in_asm) == "guessed":
        result["notes"].append(
            "these instructions are guessed to be its own: the runtime gives no time stamps"
        )
    if not target.place:
        result["notes"] += _time_not_shown(capture, target, times, in_asm)
    return result


def _time_not_shown(
    capture: Capture, target: Target, times: list[LineTime], in_asm: list[LineTime]
) -> list[str]:
    notes = []
    sampled = sum(time.samples for time in times)
    if sampled and (outside := 1 - sum(time.samples for time in in_asm) / sampled) > _NOTABLE_SHARE:
        where = "outside the compiled kernels: in the C library, such as its maths, or in the runtime"
        where += "; they count for the leading node"
        if not has_origins(capture):
            where = "in code that is not listed: it was seldom sampled, or may be a neighbour's"
        notes.append(f"{outside:.0%} of its samples lay {where}")
    if target.node is not None:
        source = capture.listing(SOURCE)
        body = set(source.nodes_of(source.inside(capture.nodes[target.node].line))) - {target.node}
        if ms := sum(
            time.ms
            for time in capture.line_times(SOURCE)
            if body.intersection(owners(capture, time)) and not target.holds(capture, time)
        ):
            notes.append(f"the nodes of its body take {ms:.3g} ms, which are not counted here")
        elif not times and (ms := sum(capture.launch_times[index].ms for index in target.launches)):
            notes.append(f"its launches take {ms:.3g} ms, but no sample fell on code of its own")
    return notes


def _caveats(result: Blame) -> list[str]:
    notes = []
    loop = result["hot_loop"]
    if result["kind"] == "node" and any(len(share["nodes"]) > 1 for share in result["shares"]):
        notes.append("no samples divide a launch of this node, so its time includes the nodes fused with it")
    if loop and loop["samples"] < _FEW_SAMPLES:
        notes.append(f"only {loop['samples']} samples fell in this loop; record with more --runs to be sure")
    if result["kind"] == "address" and len(result["launches"]) > 1:
        notes.append("several launches share this kernel; each has the samples taken while it ran")
    return notes
