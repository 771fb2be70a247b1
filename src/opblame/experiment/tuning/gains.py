"""Picks the layers that a winner made faster from its comparison with the start, and says why."""

from collections import defaultdict

from opblame.analysis.results.changes import Cause, ComparedRow, Comparison
from opblame.analysis.results.tuning import Gain

_MAX_GAINS = 10
_MIN_REMOVED_SHARE = 0.01
_TELLING_CAUSES = ("precision", "vector width", "attributes")


def _causes(row: ComparedRow, comparison: Comparison) -> list[Cause]:
    """Returns what differs in a row, or else in the whole run. A pool has the causes of its largest row."""
    if row in comparison["pooled"]:
        members = [each for each in comparison["rows"] if each["type"] == row["type"]]
        row = max(members, key=lambda each: each["a_ms"] - each["b_ms"], default=row)
    own = [cause for cause in row["causes"] if cause not in comparison["causes"] and cause["kind"] != "shape"]
    return sorted(own, key=lambda cause: cause["kind"] not in _TELLING_CAUSES) or comparison["causes"]


def _has_gained(row: ComparedRow, comparison: Comparison) -> bool:
    if row["verdict"] == "removed":
        return row["a_ms"] >= _MIN_REMOVED_SHARE * comparison["a"]["total_ms"]
    return row["verdict"] == "faster"


def _gain(rows: list[ComparedRow], comparison: Comparison) -> Gain:
    """Adds up rows that have one type and the same causes."""
    first = rows[0]
    return {
        "name": first["name"] if len(rows) == 1 else f"{len(rows)} of type {first['type']}",
        "nodes": [node for row in rows for node in row["nodes"]],
        "a_ms": sum(row["a_ms"] for row in rows),
        "b_ms": sum(row["b_ms"] for row in rows),
        "causes": _causes(first, comparison),
    }


def gains(comparison: Comparison) -> list[Gain]:
    """Returns what surely gained, the largest gain first. Layers that gained alike count as one."""
    alike = defaultdict(list)
    for row in comparison["rows"]:
        if _has_gained(row, comparison):
            alike[row["type"], str(_causes(row, comparison))].append(row)
    pools = [[pool] for pool in comparison["pooled"] if _has_gained(pool, comparison)]

    found = [_gain(rows, comparison) for rows in (*alike.values(), *pools)]
    found.sort(key=lambda gain: gain["b_ms"] - gain["a_ms"])
    return found[:_MAX_GAINS]
