"""What the compiler did to one node, pass by pass."""

from opblame.analysis.coverage import Coverage
from opblame.analysis.results.stages import NodeStory, Step
from opblame.analysis.stages.passes import finest_kind
from opblame.analysis.totals import names, remarks_by_line
from opblame.formats.mlir.op_roles import Role, role
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, GRAPH, SOURCE, NodeChange

_MOST_KEY_STEPS = 14


def _what(change: NodeChange, runs: bool) -> str:
    if change.fused_with:
        return "fused"
    if change.ops <= 0 and not runs:
        return "removed"
    return "rewritten" if change.removed or change.added else "changed"


def _interest(step: Step) -> int:
    """Highest for a pass that fuses or removes the node, then for one that replaces or tiles its work."""
    if step["what"] in ("fused", "removed"):
        return 4
    replaced = max(map(role, step["removed"]), default=Role.STRUCTURE) if step["added"] else Role.STRUCTURE
    if replaced > Role.COMPUTE or any(op.startswith(("onnx.", "linalg.g")) for op in step["removed"]):
        return 3
    if any(op.startswith("scf.for") for op in step["added"]):
        return 2
    return int(replaced is Role.COMPUTE)


def _fate(capture: Capture, node: int, steps: list[Step]) -> str:
    uses = [index for index, launch in enumerate(capture.launches) if node in launch.nodes]
    uses = [] if capture.nodes[node].fate else uses
    if any(capture.launch_times[index].calls for index in uses):
        return "runs"
    if uses and not capture.about.total_ms:
        return "has no time, since there is no profile"
    if uses and capture.about.is_sum and capture.about.sampler:
        return "has code, on which no sample fell"
    if uses:
        return "is in a launch that was not seen to run: a view, a branch not taken, or too short to time"
    if fate := capture.nodes[node].fate:
        when = f" in {steps[-1]['stage']}" if steps and steps[-1]["what"] == "removed" else ""
        if fate == "constant":
            return f"was folded into a constant{when}"
        return f"was removed{when}: it changed nothing, repeated another node, or fed nothing that runs"
    source = capture.listing(SOURCE)
    if set(source.nodes_of(source.inside(capture.nodes[node].line))) - {node}:
        return "is control flow: the nodes of its body do its work"
    if capture.about.failure:
        return "was not compiled to the end"
    if not capture.launches and capture.about.latency_ms is None:
        return "has no time, since there is no profile"
    if Coverage(capture).may_hide(node):
        return "could not be tied to a launch: it may run as a part of one, or not at all"
    if capture.about.is_sum:
        return "has no time of its own: it is a constant or a view, or its code counts elsewhere"
    if steps and steps[-1]["what"] == "removed":
        return (
            f"has no op of its own after {steps[-1]['stage']}: it was folded into a constant or a neighbour"
        )
    return "is in no launch: it became a constant, a view, work at start-up, or host code"


def node_story(capture: Capture, node: int) -> NodeStory:
    kind = finest_kind(capture)
    runs = any(node in launch.nodes for launch in capture.launches)
    steps: list[Step] = [
        {
            "stage": change.stage,
            "name": capture.stages[change.stage].title,
            "what": _what(change, runs),
            "key": False,
            "removed": change.removed,
            "added": change.added,
            "fused_with": names(capture, change.fused_with),
        }
        for change in capture.history(node)
        # What a runtime does after its last pass shows only in the graph that it executes.
        if capture.stages[change.stage].kind == kind or change.stage == GRAPH
    ]
    # Once the kernels are final, passes only pack them and lower the host's code.
    final = capture.stages[ASM].base if ASM in capture.stages else None
    telling = list(filter(_interest, steps))
    shaping = [step for step in telling if capture.stages[step["stage"]].base != final] or telling
    for step in sorted(shaping, key=_interest, reverse=True)[:_MOST_KEY_STEPS]:
        step["key"] = True
    found = capture.nodes[node]
    return {
        "name": found.name,
        "type": found.type,
        "line": found.line,
        "text": capture.listing(SOURCE)[found.line].text.strip(),
        "where": found.where,
        "fate": _fate(capture, node, steps),
        "steps": steps,
        "remarks": remarks_by_line(capture).get(found.line, []),
    }
