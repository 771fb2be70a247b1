"""The stages: what each changed, and which lost origins."""

from opblame.analysis.results.stages import Loss, Passes, PassRow
from opblame.analysis.targets import find_target
from opblame.analysis.totals import names, run_result
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Stage
from opblame.model.errors import OpblameError

_LOSSES_LISTED = 5


def _row(stage: Stage) -> PassRow:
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
    """A phase repeats what its passes did, so a story is told in one kind of stage or the other."""
    return "pass" if any(stage.kind == "pass" for stage in capture.stages.values()) else "phase"


def _lost_most(rows: list[PassRow], kind: str) -> list[Loss]:
    losses: dict[str, Loss] = {}
    for row in sorted(rows, key=lambda row: -row["origins_lost"]):
        if row["origins_lost"] and row["kind"] == kind:
            loss = losses.setdefault(row["name"], {"name": row["name"], "origins_lost": 0, "stages": []})
            loss["origins_lost"] += row["origins_lost"]
            loss["stages"].append(row["stage"])
    return sorted(losses.values(), key=lambda loss: -loss["origins_lost"])[:_LOSSES_LISTED]


def _node_rows(capture: Capture, word: str) -> list[PassRow]:
    target = find_target(capture, word)
    launches = [capture.launches[index] for index in target.launches]
    if target.node is None and not (target.kind == "launch" and launches[0].nodes):
        raise OpblameError(
            f"--node takes one node, and '{word}' is not one", "`opblame top RUN --by node` lists them"
        )
    rows = [_row(capture.stages[SOURCE])]
    for change in capture.history(launches[0].nodes[0] if target.node is None else target.node):
        row = _row(capture.stages[change.stage])
        row["removed"], row["added"] = change.removed, change.added
        row["node_ops"], row["fused_with"] = change.ops, names(capture, change.fused_with)
        rows.append(row)
    return rows


def passes(capture: Capture, node: str | None = None, limit: int | None = None) -> Passes:
    rows = _node_rows(capture, node) if node else [_row(stage) for stage in capture.stages.values()]
    kind = finest_kind(capture)
    result: Passes = {
        **run_result(capture),
        "node": node,
        "rows": rows[:limit],
        "lost_most": [] if node else _lost_most(rows, kind),
    }
    if kind != "pass" and capture.about.latency_ms is not None:
        result["notes"].append("this capture holds only the phases; record without --no-passes for each pass")
    if len(result["rows"]) < len(rows):
        result["notes"].append(f"{len(rows) - len(result['rows'])} more stages are not listed")
    return result
