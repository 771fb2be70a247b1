"""Draws the answer of `blame`: a headline, and then the target's trace, launches, history and hot loop."""

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.stages import (
    Blame,
    BlamedLaunch,
    HotLoop,
    LoopFigures,
    NodeShare,
    NodeStory,
    ShowRow,
    Step,
)
from opblame.analysis.time.blame import has_fused_time
from opblame.analysis.time.hot_loop import loop_noun
from opblame.model.text import list_some, milliseconds, plural
from opblame.views.listing import draw_instructions
from opblame.views.onednn.top import draw_operations
from opblame.views.python_lines import draw_line_summary, draw_line_tables, draw_stack
from opblame.views.repeats import draw_instances
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import ms_and_share, ms_cell, op_changes

_MAX_ROWS = 8
_MAX_INSTRUCTIONS = 24
_MIN_WAITING_SHARE = 0.01
"""Waiting is mentioned if it is this share of the target's time."""
_MS_COLUMN = Column("ms", right=True)


def describe_loop(loop: LoopFigures) -> str:
    """Returns a phrase such as `hot loop uses 256-bit vectors`."""
    subject = loop_noun(loop["is_loop"], loop["samples"])
    if not loop["is_loop"]:
        subject += ", which is in no loop,"
    if loop["in_calls"]:
        return f"{subject} spends its time in a function that it calls"
    if loop["scalar"]:
        return f"{subject} is scalar"
    if loop["vector_bits"]:
        return f"{subject} uses {loop['vector_bits']}-bit vectors"
    return f"{subject} uses scalable vectors"


def _hottest_stretch(rows: list[ShowRow], length: int) -> list[ShowRow]:
    """Returns all the rows if they are few, or else the `length` consecutive ones that have most time."""
    starts = range(max(1, len(rows) - length + 1))
    start = max(starts, key=lambda first: sum(row["ms"] for row in rows[first : first + length]))
    return rows[start : start + length]


def draw_loop(screen: Screen, loop: HotLoop, total: float, max_instructions: int, *, with_ir: bool) -> None:
    """Draws a hot loop's time, its mix of instructions, and the hottest of them."""
    rows = _hottest_stretch(loop["rows"], max_instructions)
    time = f"{ms_and_share(loop['ms'], loop['launch_ms'])} of the launch"
    screen.heading(f"Its {describe_loop(loop)}: {time}, {plural(loop['samples'], 'sample')}")
    mix = ", ".join(f"{count} {kind}" for kind, count in loop["mix"].items())
    summary = f"{plural(len(loop['rows']), 'instruction')}: {mix}"
    if len(rows) < len(loop["rows"]):
        summary += f" (the hottest {len(rows)} follow)"
    screen.paragraph(summary, indent="  ")
    draw_instructions(screen, rows, total, with_ir=with_ir)


def _subject(result: Blame) -> str:
    """Returns the start of the headline, which says what the time is of."""
    name = result["name"]
    if result["kind"] in ("line", "address"):
        return f"{name} belongs to {list_some(result['nodes'])}" if result["nodes"] else f"{name} has no node"
    if result["kind"] == "node":
        if result["story"]:
            name = f"{result['story']['type']} {name}"
        if has_fused_time(result):
            name += " and what is fused with it"
    if result["kind"] == "nodes":
        name += f", {plural(len(result['nodes']), 'node')}"
        if has_fused_time(result):
            name += " and what is fused with them"
    if result["layer"] and result["layer"]["repeats"] > 1:
        name += f", {result['layer']['repeats']:,} repeats"
    line = result["python"]
    if line and line["shared_ms"] and name == f"{line['file']}:{line['line']}":
        name += " and the lines fused with it"
    return name


def _draw_headline(screen: Screen, result: Blame) -> None:
    headline = _subject(result)
    if total := work_ms(result):
        whole = "all" if result["latency_ms"] is None else "an inference"
        if result["timeline"] == "device":
            whole = "the device time"
        headline += f": {ms_and_share(result['ms'], total)} of {whole}"
    if result["hot_loop"] and not result["trace"]:
        headline += f"; {describe_loop(result['hot_loop'])}"
    screen.paragraph(headline, "bold")


def _draw_source_line(screen: Screen, story: NodeStory, model: str) -> None:
    place = f"source:{story['line']}"
    if story["where"].startswith("line "):
        place += f" ({story['where']} of {model})"
    elif story["where"]:
        place += f" ({story['where']})"
    screen.line(f"  {place}  {story['text']}")


def _draw_waiting(screen: Screen, result: Blame) -> None:
    if result["ms"] > 0 and result["waiting_ms"] >= _MIN_WAITING_SHARE * result["ms"]:
        waiting = ms_and_share(result["waiting_ms"], result["ms"])
        screen.paragraph(f"Threads wait for {waiting} of it: they spin while others work.", indent="  ")


def _draw_trace(screen: Screen, result: Blame) -> None:
    heading = "From the model to the instruction"
    if len(result["launches"]) > 1:
        heading += f", in {result['launches'][0]['id']}"
    screen.heading(heading)
    columns = [_MS_COLUMN, Column("place"), Column("origin"), Column("line", shrink="end")]
    cells = [
        [ms_cell(row["ms"]), f"{row['stage']}:{row['line']}", row["basis"] or "", row["text"]]
        for row in result["trace"]
    ]
    screen.table(columns, cells)


def _draw_launches(screen: Screen, launches: list[BlamedLaunch]) -> None:
    shown = launches[:_MAX_ROWS]
    heading = plural(len(launches), "launch")
    if len(shown) < len(launches):
        heading += f", the first {len(shown)}"
    screen.heading(heading)
    columns = [
        _MS_COLUMN,
        Column("of", right=True),
        Column("id"),
        Column("launch", shrink="end"),
        Column("basis"),
    ]
    cells = [
        [milliseconds(row["ms"]), milliseconds(row["launch_ms"]), row["id"], row["name"], row["basis"] or ""]
        for row in shown
    ]
    screen.table(columns, cells)

    with_kernel = [row for row in shown if row["kernel"]]
    if with_kernel:
        first = with_kernel[0]
        text = f"{first['id']} runs kernel {first['kernel']}"
        if first["shares_kernel_with"]:
            text += f", which it shares with {list_some(first['shares_kernel_with'], 4)}"
        screen.paragraph(text, indent="  ")


def _nodes_divide_the_time(result: Blame) -> bool:
    """Says whether a table by node is worth drawing. For a line or a layer it may repeat the launches."""
    is_repeated = result["python"] or result["kind"] in ("layer", "nodes")
    if is_repeated and len(result["shares"]) == len(result["launches"]):
        return False
    return len(result["shares"]) > 1


def _draw_node_shares(screen: Screen, shares: list[NodeShare]) -> None:
    screen.heading("By node")
    cells = [
        [milliseconds(row["ms"]), list_some(row["nodes"]), row["basis"] or ""] for row in shares[:_MAX_ROWS]
    ]
    screen.table([_MS_COLUMN, Column("node", shrink="middle"), Column("basis")], cells)


def _step_cells(step: Step) -> list[str]:
    if step["fused_with"]:
        change = f"with {list_some(step['fused_with'])}"
    else:
        change = op_changes(step["removed"], step["added"], max_ops=2)
    return [step["stage"], step["what"], change]


def _draw_key_steps(screen: Screen, story: NodeStory) -> None:
    steps = story["steps"]
    key_steps = [step for step in steps if step["key"]]
    if not key_steps:
        return
    heading = f"What the compiler did to {story['name']}"
    if len(key_steps) < len(steps):
        heading += f"; `passes --node` has all {len(steps)}"
    screen.heading(heading)
    columns = [Column("", shrink="end"), Column(""), Column("", shrink="end")]
    screen.table(columns, [_step_cells(step) for step in key_steps])


def draw_blame(screen: Screen, result: Blame) -> None:
    """Draws the whole answer. For a line or an address, the trace takes the place of the node's history."""
    if result["operations"]:  # The run is a library's log.
        draw_operations(screen, result)
        return
    story = result["story"]
    _draw_headline(screen, result)
    if result["python"]:
        draw_line_summary(screen, result["python"], work_ms(result))
    elif story and not result["trace"]:
        _draw_source_line(screen, story, result["model"])
    _draw_waiting(screen, result)
    if story and story["fate"] != "runs":
        screen.paragraph(f"{story['name']} {story['fate']}", indent="  ")

    if result["python"]:
        draw_line_tables(screen, result["python"], work_ms(result))
    if result["layer"]:
        draw_instances(screen, result["layer"])
    if result["stack"]:
        draw_stack(screen, result["stack"], result["lines"])
    if result["trace"]:
        _draw_trace(screen, result)
    if result["launches"]:
        _draw_launches(screen, result["launches"])
    if _nodes_divide_the_time(result):
        _draw_node_shares(screen, result["shares"])
    if story and not result["trace"]:
        for each_story in [story, *result["other_stories"]]:
            _draw_key_steps(screen, each_story)
    if story and story["remarks"]:
        screen.heading("The compiler's remarks")
        for remark in story["remarks"]:
            screen.paragraph(remark["text"], indent="  ")
    if result["hot_loop"]:
        draw_loop(screen, result["hot_loop"], work_ms(result), _MAX_INSTRUCTIONS, with_ir=True)
    if result["notes"]:
        screen.line()
        screen.notes(result["notes"])
