"""Sets the ranks of one job side by side, and finds the one that the others wait for.

A collective ends on all ranks together, so it is shortest on the rank that joins it last. That needs no
common clock, which the traces of several machines lack.
"""

from collections.abc import Mapping
from statistics import fmean, median

from opblame.analysis.results.device import RankRow, Ranks
from opblame.model.device import DeviceSummary, StepTotals

_MIN_LEAD_SHARE = 0.02
"""A rank is waited for if its collectives are shorter than a typical other rank's by this share."""
_MIN_LEAD_OF_STEP = 0.005
"""That lead must also be this share of a step."""


def _working_steps(summary: DeviceSummary) -> list[StepTotals]:
    return [step for step in summary["steps"] if step["kernel_ms"]]


def rank_row(rank: int, summary: DeviceSummary) -> RankRow:
    """Returns the figures of a mean step or, without steps, of the whole profile. They are per device."""
    row_id = f"rank{rank}"
    if steps := _working_steps(summary):
        return {
            "id": row_id,
            "rank": rank,
            "steps": len(steps),
            "step_ms": fmean(step["ms"] for step in steps),
            "compute_ms": fmean(step["compute_ms"] for step in steps),
            "communication_ms": fmean(step["communication_ms"] for step in steps),
            "exposed_communication_ms": fmean(step["exposed_communication_ms"] for step in steps),
            "device": summary,
        }
    devices = summary["devices"]
    return {
        "id": row_id,
        "rank": rank,
        "steps": 0,
        "step_ms": summary["span_ms"] or 0.0,
        "compute_ms": fmean(device["compute_ms"] for device in devices),
        "communication_ms": (summary["communication_ms"] or 0.0) / len(devices),
        "exposed_communication_ms": (summary["exposed_communication_ms"] or 0.0) / len(devices),
        "device": summary,
    }


def _collectives(summary: DeviceSummary) -> list[int]:
    """Returns how many collectives each step has, or without steps the whole profile."""
    return [step["collectives"] for step in _working_steps(summary)] or [summary["collectives"]]


def _waited_for(rows: list[RankRow]) -> tuple[int | None, str]:
    """Returns the rank, if there is one, and the evidence."""
    counts = [_collectives(row["device"]) for row in rows]
    if not any(map(any, counts)):
        return None, "no rank ran a collective"
    if any(count != counts[0] for count in counts):
        return None, "the profiles do not have the same number of collectives, so their lengths do not tell"
    last, *others = sorted(rows, key=lambda row: row["communication_ms"])
    typical_ms = median(row["communication_ms"] for row in others)
    lead_ms = typical_ms - last["communication_ms"]
    if lead_ms < max(_MIN_LEAD_SHARE * typical_ms, _MIN_LEAD_OF_STEP * last["step_ms"]):
        return None, "the collectives take about as long on each rank"
    return last["rank"], f"its collectives are {lead_ms:,.3f} ms shorter, so it is the last to join them"


def compare_ranks(summaries: Mapping[int, DeviceSummary]) -> Ranks:
    """Returns a row for each rank, and which one the others wait for."""
    rows = [rank_row(rank, summary) for rank, summary in summaries.items()]
    waited_for, evidence = _waited_for(rows)
    return {
        "rows": rows,
        "world_size": rows[0]["device"]["world_size"],
        "waited_for": waited_for,
        "evidence": evidence,
        "shown": rows[0]["rank"] if waited_for is None else waited_for,
    }
