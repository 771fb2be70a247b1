"""The demo's one screen: the slowest layer, the pass that fused it, and its hot instructions."""

from pathlib import Path

from opblame.analysis.results.base import work_ms
from opblame.analysis.results.stages import Blame
from opblame.analysis.results.top import Top
from opblame.model.text import milliseconds, some
from opblame.views.blame import draw_loop
from opblame.views.screen import Screen, command
from opblame.views.top import draw_headline, draw_rows

_INSTRUCTIONS = 7


def draw_demo(screen: Screen, top: Top, slowest: Blame, capture: Path, page: Path) -> None:
    draw_headline(screen, top)
    draw_rows(screen, top, rates=False)
    users: dict[str, list[str]] = {}
    for row in top["rows"]:
        if row["kernel"]:
            users.setdefault(row["kernel"], []).extend(row["nodes"][:1])
    for layers in [layers for layers in users.values() if len(layers) > 1][:1]:
        screen.paragraph(f"{some(layers)} run one kernel, and still each has its own time.", "dim", "  ")
    name = slowest["name"]
    screen.heading(f"The slowest layer is {name}: {milliseconds(slowest['ms'])} ms")
    fusions = [step for step in slowest["story"]["steps"] if step["fused_with"]] if slowest["story"] else []
    for step in fusions[:2]:
        who = f"Pass {step['stage']}" if step["stage"][0].isdecimal() else "The runtime"
        screen.paragraph(f"{who} fused it with {some(step['fused_with'])}.", indent="  ")
    if not fusions:
        screen.paragraph("No pass fused it with another layer.", indent="  ")
    if slowest["hot_loop"]:
        draw_loop(screen, slowest["hot_loop"], work_ms(slowest), _INSTRUCTIONS, False)

    screen.heading(f"Open {page} in a browser, or try")
    tries = [("blame", capture, name), ("passes", capture), ("show", capture, "asm", "--node", name)]
    tries += [("show", capture, step["stage"], "--diff", "--node", name) for step in fusions[:1]]
    for words in (*tries, ("record", "YOUR_MODEL.onnx")):
        screen.line(f"  {command(*words)}", whole=True)
    screen.notes(slowest["notes"])
