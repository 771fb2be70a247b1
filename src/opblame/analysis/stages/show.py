"""Answers `show`: a stage's lines with the time beside each.

It lists all the lines, one node's, the hot ones, or the changed ones.
"""

from collections.abc import Iterable

from opblame.analysis.python_lines.show import show_python
from opblame.analysis.results.stages import Show, ShowRow
from opblame.analysis.stages.listing_rows import RowBuilder
from opblame.analysis.targets import Target, find_nodes, find_stage
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import ms_by_line, node_names, remarks_by_line, sum_ms, timed_result
from opblame.build.attribution import MIN_SAMPLES, has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, GRAPH, SOURCE, Listing, Stage
from opblame.model.errors import OpblameError
from opblame.model.python_lines import PYTHON
from opblame.model.timing import LineTime


def _with_ancestors(listing: Listing, numbers: Iterable[int]) -> set[int]:
    """Returns these lines and those of all the ops that enclose them."""
    lines: set[int] = set()
    for number in numbers:
        while number and number not in lines:
            lines.add(number)
            number = listing[number].parent
    return lines


def _lines_of_nodes(capture: Capture, stage: str, nodes: set[int], ms: dict[int, float]) -> set[int]:
    """Returns the lines to show for some nodes, whose time on each line is `ms`."""
    if stage == ASM and capture.code and not has_origins(capture):
        # A runtime's own code names no nodes, so each kernel that has some of the time is shown whole.
        lines: set[int] = set()
        for kernel in capture.code.kernels:
            if any(kernel.first <= line <= kernel.last for line in ms):
                lines.update(range(kernel.first, kernel.last + 1))
        return lines
    listing = capture.listing(stage)
    node_lines = [number for number, line in listing if not nodes.isdisjoint(line.nodes)]
    return _with_ancestors(listing, [*ms, *node_lines])


def _diff_rows(
    capture: Capture,
    stage: str,
    builder: RowBuilder,
    ms: dict[int, float],
    kept_lines: set[int] | None,
    nodes: set[int],
) -> list[ShowRow]:
    """Returns the stage's changes. Removed lines are filtered by `nodes`, and the others by `kept_lines`."""
    from opblame.analysis.stages.line_diff import hunks  # Its library takes as long to load as a view to run.

    rows = []
    for edit, change, lines in hunks(capture, stage, nodes):
        for number, line in lines:
            if change == "-":
                if nodes and nodes.isdisjoint(line.nodes):
                    continue
                row = builder.basic_row(number, line)
                row["before"] = edit.before or ""
            else:
                if kept_lines is not None and number not in kept_lines:
                    continue
                row = builder.basic_row(number, line, ms.get(number, 0.0))
            row["change"] = change
            row["unit"] = edit.unit
            rows.append(row)
    return rows


def _add_fates_and_remarks(capture: Capture, rows: list[ShowRow]) -> None:
    """Adds to rows of `source` why a node is in no launch, and what the compiler remarked on it."""
    fates = {node.line: node.fate for node in capture.nodes}
    remarks = remarks_by_line(capture)
    for row in rows:
        if fate := fates.get(row["line"]):
            row["fate"] = fate
        if row["line"] in remarks:
            row["remarks"] = remarks[row["line"]]


def _name_sampled_nodes(capture: Capture, rows: list[ShowRow], times: list[LineTime]) -> None:
    """Gives each line of shared code the leading nodes of the launches that ran it, the slowest first."""
    nodes_by_line: dict[int, list[int]] = {}
    for time in sorted(times, key=lambda time: -time.ms):
        nodes = capture.launches[time.launch].nodes
        if nodes:
            nodes_by_line.setdefault(time.line, []).append(nodes[0])
    for row in rows:
        row["nodes"] = node_names(capture, dict.fromkeys(nodes_by_line.get(row["line"], ())))


def _details_by_line(capture: Capture, stage: str) -> dict[int, dict[str, str]]:
    """Returns what the runtime chose for each op. A line of `source` has that of the launch that it leads."""
    graph = capture.graph(GRAPH)
    if not graph:
        return {}
    by_graph_line = {op.line: op.details for _, op in graph.walk() if op.details}
    if stage == GRAPH or not by_graph_line:
        return by_graph_line
    listing = capture.listing(GRAPH)
    inserted = {launch.site.line for launch in capture.launches if launch.inserted and launch.site}
    by_source_line = {}
    for line, details in by_graph_line.items():
        origins = listing[line].origins
        if origins and line not in inserted:
            by_source_line[origins[0]] = details
    return by_source_line


def _add_details(capture: Capture, stage: str, rows: list[ShowRow], notes: list[str]) -> None:
    details = _details_by_line(capture, stage)
    if not details:
        notes.append("this backend gives no details beyond the lines themselves")
    for row in rows:
        if row["line"] in details and not _is_removed(row):
            row["details"] = details[row["line"]]


def _is_removed(row: ShowRow) -> bool:
    """Says whether a row of a diff is a line of an earlier stage."""
    return "before" in row


def _has_undersampled_launch(capture: Capture, times: list[LineTime]) -> bool:
    """Says whether a launch that ran has none of `times`, for lack of samples."""
    placed_launches = {time.launch for time in times}
    return any(
        time.calls and time.samples < MIN_SAMPLES and index not in placed_launches
        for index, time in enumerate(capture.launch_times)
    )


def _waiting_ms(capture: Capture, stage: Stage, target: Target | None) -> float:
    """Returns the time of waiting threads, which only the instructions leave out of their rows."""
    if stage.kind != "asm":
        return 0.0
    launches = target.launches if target else range(len(capture.launches))
    return sum(capture.launch_times[index].waiting_ms for index in launches)


def show(
    capture: Capture,
    word: str,
    *,
    node: str | None = None,
    diff: bool = False,
    hot: bool = False,
    ir: str | None = None,
    details: bool = False,
    limit: int | None = None,
) -> Show:
    """Returns the lines of the stage that `word` names. The options are the flags of the command."""
    if word == PYTHON and word not in capture.stages:
        if diff or ir or details:
            raise OpblameError("python takes no filter but --node, --hot and --max", "leave the others out")
        return show_python(capture, node, hot, limit)
    stage = capture.stages[find_stage(capture, word)]
    if ir and stage.name != ASM:
        raise OpblameError("--ir goes with the stage asm", "leave it out")
    if details and stage.name not in (SOURCE, GRAPH):
        raise OpblameError("--details goes with the stages source and graph", "leave it out")
    listing = capture.listing(stage.name)
    placed = place_times(capture, stage.name)
    target, nodes = find_nodes(capture, node) if node else (None, set())
    times = [time for time in placed.times if target is None or target.includes(capture, time)]
    ms = ms_by_line(times)

    kept_lines = None  # None stands for all of them.
    if hot:
        kept_lines = _with_ancestors(listing, ms)
    elif target:
        kept_lines = _lines_of_nodes(capture, stage.name, nodes, ms)

    notes = []
    builder = RowBuilder(capture, stage.name, ir, nodes)
    if diff and stage.kind in ("pass", "phase"):
        rows = _diff_rows(capture, stage.name, builder, ms, kept_lines, nodes)
        if not rows:
            of_node = f" of {node}" if node else ""
            notes.append(f"{stage.name} changed nothing{of_node}")
    else:
        numbers = range(1, len(listing) + 1) if kept_lines is None else sorted(kept_lines)
        rows = [builder.row(number, ms.get(number, 0.0)) for number in numbers]
        if diff:
            notes.append(f"{stage.name} is shown whole, since no earlier stage has a form to diff it against")
        if node and not rows:
            notes.append(f"{stage.name} has no line of {node}")
    if limit is not None and len(rows) > limit:
        notes.append(f"{len(rows) - limit} more lines are not shown; their time counts as elsewhere")
        rows = rows[:limit]

    if stage.name == SOURCE:
        _add_fates_and_remarks(capture, rows)
    if stage.name == ASM and not has_origins(capture) and capture.about.latency_ms is not None:
        _name_sampled_nodes(capture, rows, times)
        notes.append("this is the runtime's own code, matched to launches by the time of each sample")
    if details:
        _add_details(capture, stage.name, rows, notes)
    if stage.kind == "pass" and times:
        notes.append(
            f"time is measured for each line of {stage.base}, and shown on the leading op made from that line"
        )
    if stage.kind == "asm" and _has_undersampled_launch(capture, placed.times):
        notes.append(f"launches with fewer than {MIN_SAMPLES} samples are unattributed here")

    shown_lines = {row["line"] for row in rows if not _is_removed(row)}
    shown_times = [time for time in times if time.line in shown_lines]
    elsewhere_ms = placed.elsewhere_ms + sum_ms(placed.times) - sum_ms(shown_times)
    result: Show = {
        "waiting_ms": _waiting_ms(capture, stage, target),
        **timed_result(capture, ((time.basis, time.ms) for time in shown_times), elsewhere_ms),
        "stage": stage.name,
        "name": stage.title,
        "base": stage.base,
        "node": target.name if target else None,
        "rows": rows,
    }
    result["notes"] += notes
    return result
