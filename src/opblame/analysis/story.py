"""What the compiler did to one node, pass by pass."""

from opblame.analysis.passes import finest_kind
from opblame.analysis.results import NodeStory, Step
from opblame.analysis.totals import names
from opblame.model.capture import Capture
from opblame.model.program import SOURCE, NodeChange


def _what(change: NodeChange) -> str:
    if change.fused_with:
        return "fused"
    if change.ops <= 0:
        return "removed"
    return "rewritten" if change.removed or change.added else "changed"


def _fate(capture: Capture, node: int, steps: list[Step]) -> str:
    uses = [index for index, launch in enumerate(capture.launches) if node in launch.nodes]
    if any(capture.launch_times[index].calls for index in uses):
        return "runs"
    if uses:
        return "is compiled, but no launch of it was seen to run"
    if capture.about.failure:
        return "was not compiled to the end"
    if steps and steps[-1]["what"] == "removed":
        return (
            f"has no op of its own after {steps[-1]['stage']}: it was folded into a constant or a neighbour"
        )
    return "is in no launch: it became a constant, a view, work at start-up, or host code"


def node_story(capture: Capture, node: int) -> NodeStory:
    kind = finest_kind(capture)
    steps: list[Step] = [
        {
            "stage": change.stage,
            "name": capture.stages[change.stage].title,
            "what": _what(change),
            "removed": change.removed,
            "added": change.added,
            "fused_with": names(capture, change.fused_with),
        }
        for change in capture.history(node)
        if capture.stages[change.stage].kind == kind
    ]
    found = capture.nodes[node]
    return {
        "name": found.name,
        "type": found.type,
        "line": found.line,
        "text": capture.listing(SOURCE)[found.line].text.strip(),
        "where": found.where,
        "fate": _fate(capture, node, steps),
        "steps": steps,
    }
