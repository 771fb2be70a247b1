"""Sets each launch's arithmetic rate against its operations per byte, under the machine's limits."""

import math
from typing import Any

from opblame.analysis.results.top import Top
from opblame.analysis.targets import launch_number
from opblame.analysis.totals import NS_PER_MS, total_ms
from opblame.model.capture import Capture
from opblame.model.machine_limits import MachineLimits


def _arithmetic_roofs(
    capture: Capture, limits: MachineLimits, launches: list[int]
) -> list[tuple[str, float]]:
    """Returns the rates of the precisions that these launches' limits rest on, or else of all."""
    used = set()
    for index in launches:
        flops = capture.work[index].flops
        if flops and capture.limits and capture.limits[index].compute_ms:
            used.add(flops / capture.limits[index].compute_ms / NS_PER_MS)
    rates = limits["gflop_s"].items()
    in_use = [(name, rate) for name, rate in rates if any(math.isclose(rate, each) for each in used)]
    names_by_rate: dict[float, list[str]] = {}
    for name, rate in in_use or rates:
        names_by_rate.setdefault(rate, []).append(name)
    return [(", ".join(names), rate) for rate, names in names_by_rate.items()]


def _memory_roofs(limits: MachineLimits) -> list[tuple[str, float]]:
    """A launch's own limit lies between these two, by the size of what it reads."""
    rates = [bandwidth["mixed_gb_s"] for bandwidth in limits["bandwidths"]]
    if len(rates) < 2:
        return [("memory", rate) for rate in rates]
    return [("nearest cache", max(rates)), ("memory", rates[-1])]


def roofline(capture: Capture, by_launch: Top) -> dict[str, Any] | None:
    """Returns the points and the roofs, or None if there are none of either."""
    limits = capture.about.limits
    points = [
        (launch_number(row["id"]), row["gflop_s"] / row["gb_s"])
        for row in by_launch["rows"]
        if row["gflop_s"] and row["gb_s"]
    ]
    if not limits or not points:
        return None
    placed = {launch for launch, _ in points}
    return {
        "points": points,
        "arithmetic": _arithmetic_roofs(capture, limits, list(placed)),
        "memory": _memory_roofs(limits),
        "ms": total_ms(capture, placed),
    }
