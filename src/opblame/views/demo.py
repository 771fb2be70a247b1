"""Draws the demo's one screen: the slowest layer, the pass that fused it, and its hot instructions."""

from pathlib import Path

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.stages import Blame, Step
from opblame.analysis.results.top import Top
from opblame.model.text import list_some, milliseconds
from opblame.views.blame import draw_loop
from opblame.views.screen import Screen, command
from opblame.views.top import draw_headline, draw_rows

_MAX_INSTRUCTIONS = 7
_MAX_FUSIONS = 2
_TUNING_SECONDS = 90


def _draw_shared_kernel(screen: Screen, top: Top) -> None:
    """Points out the first kernel that several layers share, if there is one."""
    layers_by_kernel: dict[str, list[str]] = {}
    for row in top["rows"]:
        if row["kernel"]:
            layers_by_kernel.setdefault(row["kernel"], []).extend(row["nodes"][:1])
    for layers in layers_by_kernel.values():
        if len(layers) > 1:
            screen.paragraph(
                f"{list_some(layers)} run one kernel, and still each has its own time.", "dim", "  "
            )
            return


def _draw_fusions(screen: Screen, fusions: list[Step]) -> None:
    for step in fusions[:_MAX_FUSIONS]:
        is_pass = step["stage"][0].isdecimal()  # The name of a pass's stage starts with its number.
        subject = f"Pass {step['stage']}" if is_pass else "The runtime"
        screen.paragraph(f"{subject} fused it with {list_some(step['fused_with'])}.", indent="  ")
    if not fusions:
        screen.paragraph("No pass fused it with another layer.", indent="  ")


def _next_commands(capture: Path, layer: str, fusions: list[Step]) -> list[str]:
    commands = [
        command("blame", capture, layer),
        command("passes", capture),
        command("show", capture, "asm", "--node", layer),
    ]
    if fusions:
        commands.append(command("show", capture, fusions[0]["stage"], "--diff", "--node", layer))
    commands.append(command("record", "YOUR_MODEL.onnx"))
    return commands


def draw_demo(screen: Screen, top: Top, slowest: Blame, capture: Path, page: Path, model: Path) -> None:
    """Draws the screen, and ends it with commands to try on the capture."""
    draw_headline(screen, top)
    draw_rows(screen, top, rates=False)
    _draw_shared_kernel(screen, top)

    screen.heading(f"The slowest layer is {slowest['name']}: {milliseconds(slowest['ms'])} ms")
    steps = slowest["story"]["steps"] if slowest["story"] else []
    fusions = [step for step in steps if step["fused_with"]]
    _draw_fusions(screen, fusions)
    if slowest["hot_loop"]:
        draw_loop(screen, slowest["hot_loop"], work_ms(slowest), _MAX_INSTRUCTIONS, with_ir=False)

    screen.notes(slowest["notes"])

    screen.heading(f"Open {page} in a browser, or try")
    for text in _next_commands(capture, slowest["name"], fusions):
        screen.line(f"  {text}", whole=True)
    screen.line(f"  {command('tune', model, '--on', top['setup'], '--budget', _TUNING_SECONDS)}", whole=True)
