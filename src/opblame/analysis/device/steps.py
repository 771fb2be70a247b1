"""Says how long the steps of a run on a device really take, and which of them can be compared."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from opblame.model.cold_start import is_cold
from opblame.model.device import DeviceSummary, StepTotals

_MIN_LAG = 1.05
"""The device lags if it takes this many times as long as the host over a step."""
MAX_MORE_MISSING = 0.02
"""A step is cut short if this share more of its kernels is missing than of the most complete step's."""


def step_lengths(steps: Sequence[StepTotals]) -> list[float]:
    """Returns the ms of the steps: the host's or, if the device lags, the times between its finishes."""
    host = [step["ms"] for step in steps]
    if len(steps) == 1:  # It lasts until its work is done, at the least for as long as that takes.
        return [max(host[0], steps[0]["busy_ms"])]
    # The host's time between steps, as when it profiles only some, is no part of the pace.
    device = [
        (later["finished_ms"] or 0.0) - max(earlier["finished_ms"] or 0.0, later["start_ms"])
        for earlier, later in pairwise(steps)
    ]
    return device if fmean(device) > _MIN_LAG * fmean(host[1:]) else host


def device_pace_ms(steps: Sequence[StepTotals]) -> float | None:
    """Returns how often the device finishes a step, if that is less often than the host does."""
    pace_ms = fmean(step_lengths(steps))
    return pace_ms if pace_ms > _MIN_LAG * fmean(step["ms"] for step in steps) else None


def comparable_steps(summary: DeviceSummary) -> list[int]:
    """Returns the numbers of the steps that launched work, without those that are cold or cut short."""
    steps = summary["steps"]
    numbers = [number for number, step in enumerate(steps) if step["finished_ms"] is not None]
    least_missing = min((steps[number]["missing_share"] for number in numbers), default=0.0)
    numbers = [
        number for number in numbers if steps[number]["missing_share"] <= least_missing + MAX_MORE_MISSING
    ]
    return numbers[1:] if is_cold([steps[number]["ms"] for number in numbers]) else numbers
