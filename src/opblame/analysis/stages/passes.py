"""Answers `passes`: what each stage changed, and which stages lost the origins of ops."""

from opblame.analysis.results.stages import Loss, Passes, PassRow
from opblame.analysis.targets import Target, find_target, slowest_nodes
from opblame.analysis.totals import node_names, run_result
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Stage
from opblame.model.errors import OpblameError

_MAX_LOSSES_LISTED = 5


def _stage_row(stage: Stage) -> PassRow:
    return {
        "stage": stage.name,
        "name": stage.title,
        "kind": stage.kind,
        "whole": stage.whole,
        "ops": stage.ops,
        "ops_with_origin": stage.ops_with_origin,
        "ops_inferred": stage.ops_inferred,
        "origins_lost": stage.origins_lost,
        "removed": stage.removed,
        "added": stage.added,
    }


def finest_kind(capture: Capture) -> str:
    """Returns `pass` if the capture has passes, and otherwise `phase`.

    A phase repeats what its passes did, so a history is told in one kind of stage or the other.
    """
    return "pass" if any(stage.kind == "pass" for stage in capture.stages.values()) else "phase"


def _worst_losses(rows: list[PassRow], kind: str) -> list[Loss]:
    """Returns the passes or phases that lost most origins, over all the times that each ran."""
    losses: dict[str, Loss] = {}
    for row in sorted(rows, key=lambda row: -row["origins_lost"]):
        if row["origins_lost"] and row["kind"] == kind:
            loss = losses.setdefault(row["name"], {"name": row["name"], "origins_lost": 0, "stages": []})
            loss["origins_lost"] += row["origins_lost"]
            loss["stages"].append(row["stage"])
    return sorted(losses.values(), key=lambda loss: -loss["origins_lost"])[:_MAX_LOSSES_LISTED]


def _one_node_of(capture: Capture, target: Target, word: str) -> int:
    """Returns the node that `word` names. A launch stands for its leading node, a group for its slowest."""
    if target.node is not None:
        return target.node
    if target.python:
        return target.python.nodes[0]
    if target.kind == "launch":
        nodes = capture.launches[target.launches[0]].nodes
        if nodes:
            return nodes[0]
    is_repeated = target.kind == "layer" or (target.kind in ("scope", "nodes") and "*" in target.name)
    if is_repeated and (slowest := slowest_nodes(capture, target)):
        return slowest[0]
    raise OpblameError(
        f"--node takes one node, and '{word}' is not one", "`opblame top RUN --by node` lists them"
    )


def _node_rows(capture: Capture, node: int) -> list[PassRow]:
    """Returns `source` and each stage that changed the node, with only that node's changes."""
    rows = [_stage_row(capture.stages[SOURCE])]
    for change in capture.history(node):
        row = _stage_row(capture.stages[change.stage])
        row["removed"] = change.removed
        row["added"] = change.added
        row["node_ops"] = change.ops
        row["fused_with"] = node_names(capture, change.fused_with)
        rows.append(row)
    return rows


def passes(capture: Capture, node: str | None = None, limit: int | None = None) -> Passes:
    """Returns a row for each stage, or for each one that changed `node`."""
    notes = []
    if node:
        target = find_target(capture, node)
        index = _one_node_of(capture, target, node)
        rows = _node_rows(capture, index)
        if target.python and len(target.python.nodes) > 1:
            count = len(target.python.nodes)
            notes.append(f"this is {capture.nodes[index].name}, the slowest of the line's {count} nodes")
        elif target.kind in ("layer", "scope", "nodes"):
            notes.append(f"this is {capture.nodes[index].name}, the slowest node of {target.name}")
    else:
        rows = [_stage_row(stage) for stage in capture.stages.values()]
    kind = finest_kind(capture)
    result: Passes = {
        **run_result(capture),
        "node": node,
        "rows": rows[:limit],
        "lost_most": [] if node else _worst_losses(rows, kind),
        "python_files": list(capture.python_source),
    }
    result["notes"] += notes
    if kind != "pass" and capture.about.latency_ms is not None:
        result["notes"].append(
            "this capture has only the phases; record without --no-passes to see each pass"
        )
    omitted = len(rows) - len(result["rows"])
    if omitted:
        result["notes"].append(f"{omitted} more stages are not listed")
    return result
