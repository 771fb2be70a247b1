"""Picks the layers that a winner made faster from its comparison with the start, and says why."""

from collections import defaultdict
from collections.abc import Mapping

from opblame.analysis.results.changes import Cause, ComparedRow, Comparison
from opblame.analysis.results.tuning import Gain
from opblame.model.sums import summed
from opblame.model.text import list_some

_MAX_GAINS = 10
_MAX_LAYERS = 2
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


def _name(rows: list[ComparedRow], layers: Mapping[str, str]) -> str:
    """Names the rows' layers, the one that gained most first."""
    if len(rows) == 1:
        return rows[0]["name"]
    gained = summed((layers[row["a_nodes"][0]], row["a_ms"] - row["b_ms"]) for row in rows if row["a_nodes"])
    where = list_some(sorted(gained, key=lambda layer: -gained[layer]), _MAX_LAYERS)
    return f"{len(rows)} of type {rows[0]['type']}" + (f", in {where}" if where else "")


def _gain(rows: list[ComparedRow], comparison: Comparison, layers: Mapping[str, str]) -> Gain:
    """Adds up rows that have one type and the same causes."""
    first = rows[0]
    return {
        "name": _name(rows, layers),
        "nodes": [node for row in rows for node in row["nodes"]],
        "a_ms": sum(row["a_ms"] for row in rows),
        "b_ms": sum(row["b_ms"] for row in rows),
        "causes": _causes(first, comparison),
    }


def gains(comparison: Comparison, layers: Mapping[str, str]) -> list[Gain]:
    """Returns what surely gained, the largest gain first. Rows that gained alike count as one.

    `layers` has the layer of each of the start's nodes.
    """
    alike = defaultdict(list)
    for row in comparison["rows"]:
        if _has_gained(row, comparison):
            alike[row["type"], str(_causes(row, comparison))].append(row)
    pools = [[pool] for pool in comparison["pooled"] if _has_gained(pool, comparison)]

    found = [_gain(rows, comparison, layers) for rows in (*alike.values(), *pools)]
    found.sort(key=lambda gain: gain["b_ms"] - gain["a_ms"])
    return found[:_MAX_GAINS]
