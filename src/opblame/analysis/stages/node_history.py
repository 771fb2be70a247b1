"""Says what the compiler did to one node, pass by pass, and what became of it in the end."""

from enum import IntEnum

from opblame.analysis.coverage import Coverage
from opblame.analysis.results.stages import NodeStory, Step
from opblame.analysis.stages.passes import finest_kind
from opblame.analysis.totals import node_names, remarks_by_line
from opblame.formats.mlir.op_roles import Role, role
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, GRAPH, SOURCE, NodeChange

_MAX_KEY_STEPS = 14
_HIGH_LEVEL_OPS = ("onnx.", "linalg.g")
"""An op's name starts with one of these while it still stands for a whole computation."""
_NO_PROFILE = "has no time, since there is no profile"


class _Importance(IntEnum):
    """Ranks a step by how much it tells about the node."""

    NONE = 0
    REPLACES_ARITHMETIC = 1
    TILES = 2
    REPLACES_MAIN_OP = 3
    FUSES_OR_REMOVES = 4


def _verb_of(change: NodeChange, is_launched: bool) -> str:
    if change.fused_with:
        return "fused"
    if change.ops <= 0 and not is_launched:
        return "removed"
    return "rewritten" if change.removed or change.added else "changed"


def _importance(step: Step) -> _Importance:
    if step["what"] in ("fused", "removed"):
        return _Importance.FUSES_OR_REMOVES
    replaced_role = Role.STRUCTURE
    if step["added"]:
        replaced_role = max(map(role, step["removed"]), default=Role.STRUCTURE)
    if replaced_role > Role.COMPUTE or any(op.startswith(_HIGH_LEVEL_OPS) for op in step["removed"]):
        return _Importance.REPLACES_MAIN_OP
    if any(op.startswith("scf.for") for op in step["added"]):
        return _Importance.TILES
    if replaced_role is Role.COMPUTE:
        return _Importance.REPLACES_ARITHMETIC
    return _Importance.NONE


def _mark_key_steps(capture: Capture, steps: list[Step]) -> None:
    """Marks the steps that a short account of the node should have."""
    important = [step for step in steps if _importance(step) > _Importance.NONE]
    # Once the kernels are final, passes only pack them and lower the host's code.
    last_phase = capture.stages[ASM].base if ASM in capture.stages else None
    before_last_phase = [step for step in important if capture.stages[step["stage"]].base != last_phase]
    for step in sorted(before_last_phase or important, key=_importance, reverse=True)[:_MAX_KEY_STEPS]:
        step["key"] = True


def body_nodes(capture: Capture, node: int) -> set[int]:
    """Returns the nodes inside a loop or a branch. Any other node has none."""
    source = capture.listing(SOURCE)
    return set(source.nodes_of(source.inside(capture.nodes[node].line))) - {node}


def _fate_in_launches(capture: Capture, launches: list[int]) -> str:
    if any(capture.launch_times[index].calls for index in launches):
        return "runs"
    if not capture.about.total_ms:
        return _NO_PROFILE
    if capture.about.is_sum and capture.about.sampler:
        return "has code, on which no sample fell"
    return "is in a launch that was not seen to run: a view, a branch not taken, or too short to time"


def _fate(capture: Capture, node: int, launches: list[int], steps: list[Step]) -> str:
    """Says what became of the node, as the rest of a sentence that starts with its name."""
    stated_fate = capture.nodes[node].fate
    removed_in = steps[-1]["stage"] if steps and steps[-1]["what"] == "removed" else None
    if stated_fate:
        when = f" in {removed_in}" if removed_in else ""
        if stated_fate == "constant":
            return f"was folded into a constant{when}"
        return f"was removed{when}: it changed nothing, repeated another node, or fed nothing that runs"
    if launches:
        return _fate_in_launches(capture, launches)
    if body_nodes(capture, node):
        return "is control flow: the nodes of its body do its work"
    if capture.about.failure:
        return "was not compiled to the end"
    if not capture.launches and capture.about.latency_ms is None:
        return _NO_PROFILE
    if Coverage(capture).may_have_run_unmatched(node):
        return "could not be matched to a launch: it may run as a part of one, or not at all"
    if capture.about.is_sum:
        return "has no time of its own: it is a constant or a view, or its code counts elsewhere"
    if removed_in:
        return f"has no op of its own after {removed_in}: it was folded into a constant or a neighbour"
    return "is in no launch: it became a constant, a view, work at start-up, or host code"


def changes_of(capture: Capture, node: int, kind: str) -> list[NodeChange]:
    """Returns what the stages of one kind, and `graph`, did to the node.

    What a runtime does after its last pass shows only in the graph that it executes.
    """
    return [
        change
        for change in capture.history(node)
        if capture.stages[change.stage].kind == kind or change.stage == GRAPH
    ]


def steps_of(capture: Capture, node: int, kind: str, is_launched: bool) -> list[Step]:
    """Returns what `changes_of` does, as the steps of a story, with the key ones marked."""
    steps: list[Step] = [
        {
            "stage": change.stage,
            "name": capture.stages[change.stage].title,
            "what": _verb_of(change, is_launched),
            "key": False,
            "removed": change.removed,
            "added": change.added,
            "fused_with": node_names(capture, change.fused_with),
        }
        for change in changes_of(capture, node, kind)
    ]
    if steps:
        _mark_key_steps(capture, steps)
    return steps


def node_story(capture: Capture, node: int) -> NodeStory:
    """Returns the node's line in the model, each step that changed it, and its fate."""
    launches = [index for index, launch in enumerate(capture.launches) if node in launch.nodes]
    steps = steps_of(capture, node, finest_kind(capture), is_launched=bool(launches))
    source_node = capture.nodes[node]
    return {
        "name": source_node.name,
        "type": source_node.type,
        "line": source_node.line,
        "text": capture.listing(SOURCE)[source_node.line].text.strip(),
        "where": source_node.where,
        "fate": _fate(capture, node, launches, steps),
        "steps": steps,
        "remarks": remarks_by_line(capture).get(source_node.line, []),
    }
