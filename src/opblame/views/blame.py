from opblame.analysis.results.base import work_ms
from opblame.analysis.results.stages import Blame, HotLoop, NodeStory, ShowRow, Step
from opblame.model.text import milliseconds, plural, share, some
from opblame.views.listing import draw_instructions
from opblame.views.onednn.top import draw_operations
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import op_changes

_MOST_ROWS, _MOST_INSTRUCTIONS = 8, 24
_NOTABLE_WAITING = 0.01
_MS = Column("ms", right=True)


def loop_verdict(loop: HotLoop) -> str:
    bits = loop["vector_bits"]
    width = "is scalar" if loop["scalar"] else f"uses {f'{bits}-bit' if bits else 'scalable'} vectors"
    return f"{'hot loop' if loop['is_loop'] else 'hot code, which is in no loop,'} {width}"


def hottest_rows(loop: HotLoop, most: int) -> list[ShowRow]:
    """The whole loop if it is short, or else the stretch of it that holds most time."""
    rows = loop["rows"]
    starts = range(max(1, len(rows) - most + 1))
    start = max(starts, key=lambda first: sum(row["ms"] for row in rows[first : first + most]))
    return rows[start : start + most]


def draw_loop(screen: Screen, loop: HotLoop, total: float, most: int, with_ir: bool) -> None:
    rows = hottest_rows(loop, most)
    time = f"{milliseconds(loop['ms'])} ms, {share(loop['ms'], loop['launch_ms'])} of the launch"
    screen.heading(f"Its {loop_verdict(loop)}: {time}, {plural(loop['samples'], 'sample')}")
    mix = ", ".join(f"{count} {kind}" for kind, count in loop["mix"].items())
    part = f" (the hottest {len(rows)} follow)" if len(rows) < len(loop["rows"]) else ""
    screen.paragraph(f"{plural(len(loop['rows']), 'instruction')}: {mix}{part}", indent="  ")
    draw_instructions(screen, rows, total, with_ir=with_ir)


def _step(step: Step) -> list[str]:
    fused = f"with {some(step['fused_with'])}" if step["fused_with"] else ""
    return [step["stage"], step["what"], fused or op_changes(step["removed"], step["added"], 2)]


def _draw_story(screen: Screen, story: NodeStory) -> None:
    steps = story["steps"]
    shown = [step for step in steps if step["key"]]
    if shown:
        rest = f"; `passes --node` has all {len(steps)}" if len(shown) < len(steps) else ""
        screen.heading(f"What the compiler did to {story['name']}{rest}")
        screen.table(
            [Column("", shrink="end"), Column(""), Column("", shrink="end")], list(map(_step, shown))
        )


def _draw_launches(screen: Screen, result: Blame) -> None:
    launches = result["launches"]
    shown = launches[:_MOST_ROWS]
    screen.heading(
        plural(len(launches), "launch") + (f", the first {len(shown)}" * (len(shown) < len(launches)))
    )
    screen.table(
        [_MS, Column("of", right=True), Column("id"), Column("launch", shrink="end"), Column("basis")],
        [
            [
                milliseconds(row["ms"]),
                milliseconds(row["launch_ms"]),
                row["id"],
                row["name"],
                row["basis"] or "",
            ]
            for row in shown
        ],
    )
    if first := next((row for row in shown if row["kernel"]), None):
        others = first["shares_kernel_with"]
        sharing = f", which it shares with {some(others, 4)}" if others else ""
        screen.paragraph(f"{first['id']} runs kernel {first['kernel']}{sharing}", indent="  ")


def draw_blame(screen: Screen, result: Blame) -> None:
    if result["operations"]:
        draw_operations(screen, result)
        return
    story, loop, total = result["story"], result["hot_loop"], work_ms(result)
    name = result["name"]
    if result["kind"] == "node" and story:
        name = f"{story['type']} {name}"
    elif result["kind"] in ("line", "address"):
        name += f" belongs to {some(result['nodes'])}" if result["nodes"] else " has no node"
    if result["kind"] == "node" and any(len(part["nodes"]) > 1 for part in result["shares"]):
        name += " and what is fused with it"
    whole = "all" if result["latency_ms"] is None else "an inference"
    time = f": {milliseconds(result['ms'])} ms, {share(result['ms'], total)} of {whole}" if total else ""
    screen.paragraph(
        name + time + (f"; {loop_verdict(loop)}" if loop and not result["trace"] else ""), "bold"
    )
    if story and not result["trace"]:
        place = story["where"] + f" of {result['model']}" * story["where"].startswith("line ")
        where = f" ({place})" if place else ""
        screen.line(f"  source:{story['line']}{where}  {story['text']}")
    if result["waiting_ms"] >= _NOTABLE_WAITING * result["ms"] > 0:
        waiting = f"{milliseconds(result['waiting_ms'])} ms, {share(result['waiting_ms'], result['ms'])}"
        screen.paragraph(f"Threads wait for {waiting} of it: they spin while others work.", indent="  ")
    if story and story["fate"] != "runs":
        screen.paragraph(f"{story['name']} {story['fate']}", indent="  ")

    if result["trace"]:
        where = f", in {result['launches'][0]['id']}" if len(result["launches"]) > 1 else ""
        screen.heading(f"From the model to the instruction{where}")
        screen.table(
            [_MS, Column("place"), Column("origin"), Column("line", shrink="end")],
            [
                [
                    milliseconds(row["ms"]) * bool(row["ms"]),
                    f"{row['stage']}:{row['line']}",
                    row["basis"] or "",
                    row["text"],
                ]
                for row in result["trace"]
            ],
        )
    if result["launches"]:
        _draw_launches(screen, result)
    if len(result["shares"]) > 1:
        screen.heading("By node")
        screen.table(
            [_MS, Column("node", shrink="middle"), Column("basis")],
            [
                [milliseconds(row["ms"]), some(row["nodes"]), row["basis"] or ""]
                for row in result["shares"][:_MOST_ROWS]
            ],
        )
    if story and not result["trace"]:
        _draw_story(screen, story)
    if story and story["remarks"]:
        screen.heading("The compiler's remarks")
        for remark in story["remarks"]:
            screen.paragraph(remark["text"], indent="  ")
    if loop:
        draw_loop(screen, loop, total, _MOST_INSTRUCTIONS, True)
    if result["notes"]:
        screen.line()
        screen.notes(result["notes"])
