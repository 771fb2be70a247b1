"""Compares the figures of two sides as a whole: their steps, their busy and idle time, and its causes."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, variance

from opblame.analysis.changes.rows import new_row
from opblame.analysis.device.judge import MIN_STEADY_SAMPLES
from opblame.analysis.device.measures import DeviceSide
from opblame.analysis.device.steps import step_lengths
from opblame.analysis.results.changes import ChangeRow, GapChange
from opblame.model.device import DeviceSummary, StepTotals
from opblame.model.sums import summed

STEP = "step"
BUSY = "busy"
IDLE = "idle"
KERNELS = "kernels"
_EXPOSED = "exposed communication"

_ALIKE = 0.03
"""A figure is the same if it moved by less than this share."""
_STANDARD_ERRORS = 3
_FEW_SAMPLES_CHANGE = 0.08
"""With too few steps to show their noise, a device's own figure must move by this share."""
_FEW_SAMPLES_HOST_CHANGE = 0.3
"""One that depends on the host, or on other ranks, must move by this share."""
_MAX_GAPS = 5

_Samples = dict[str, list[float]]


def _step_samples(steps: Sequence[StepTotals]) -> _Samples:
    lengths = step_lengths(steps)
    busy = [step["busy_ms"] for step in steps]
    return {
        STEP: lengths,
        BUSY: busy,
        IDLE: [
            max(0.0, length - busy_ms) for length, busy_ms in zip(lengths, busy[-len(lengths) :], strict=True)
        ],
        KERNELS: [step["kernel_ms"] for step in steps],
        _EXPOSED: [step["exposed_communication_ms"] for step in steps],
    }


def _whole_samples(summary: DeviceSummary, length: float) -> _Samples:
    """Gives a device's mean figures over the whole profile, for a run as long as A."""
    devices = len(summary["devices"]) or 1
    figures = {
        "span": summary["span_ms"],
        BUSY: summary["busy_ms"] and summary["busy_ms"] / devices,
        IDLE: summary["idle_ms"] and summary["idle_ms"] / devices,
        KERNELS: summary["kernel_ms"],
        _EXPOSED: summary["exposed_communication_ms"] and summary["exposed_communication_ms"] / devices,
    }
    return {name: [ms / length] for name, ms in figures.items() if ms is not None}


def _side_samples(runs: Sequence[DeviceSide], length: float) -> _Samples:
    samples: _Samples = {}
    for run in runs:
        steps = [run.summary["steps"][number] for number in run.steps]
        for name, values in (_step_samples(steps) if steps else _whole_samples(run.summary, length)).items():
            samples.setdefault(name, []).extend(values)
    return samples


def _figure_row(
    name: str, a: list[float], b: list[float], is_devices_own: bool, whole_ms: float
) -> ChangeRow:
    """Judges a figure. One that is a part of a step, which takes `whole_ms`, is measured against that."""
    row: ChangeRow = {**new_row(name, "", fmean(a), fmean(b)), "fastest_ratio": None, "workload": None}
    moved_ms = abs(row["b_ms"] - row["a_ms"])
    base_ms = max(whole_ms, min(row["a_ms"], row["b_ms"]))
    has_enough = min(len(a), len(b)) >= MIN_STEADY_SAMPLES
    if has_enough:
        noise_ms = _STANDARD_ERRORS * math.sqrt(variance(a) / len(a) + variance(b) / len(b))
    else:
        noise_ms = base_ms * (_FEW_SAMPLES_CHANGE if is_devices_own else _FEW_SAMPLES_HOST_CHANGE)
    if moved_ms <= _ALIKE * base_ms:
        row["verdict"] = "same"
    elif moved_ms > noise_ms:
        row["verdict"] = "slower" if row["b_ms"] > row["a_ms"] else "faster"
    else:
        row["why"] = "its steps vary as much" if has_enough else "there are too few steps"
    return row


def figure_rows(a: Sequence[DeviceSide], b: Sequence[DeviceSide], length_ratio: float) -> list[ChangeRow]:
    """Returns a row for each figure that both sides have. B's are divided by `length_ratio`."""
    a_samples = _side_samples(a, 1.0)
    b_samples = _side_samples(b, length_ratio)
    has_collectives = any(run.summary["collectives"] for run in (*a, *b))
    rows: list[ChangeRow] = []
    for name, values in a_samples.items():
        if name in b_samples and (name != _EXPOSED or has_collectives):
            is_devices_own = name in (BUSY, KERNELS) and not has_collectives
            whole_ms = min(rows[0]["a_ms"], rows[0]["b_ms"]) if name in (IDLE, _EXPOSED) else 0.0
            rows.append(_figure_row(name, values, b_samples[name], is_devices_own, whole_ms))
    return rows


def _gap_ms(runs: Sequence[DeviceSide], length_of: Callable[[DeviceSide], float]) -> dict[str, float]:
    return summed(
        (gap["what"], gap["ms"] / len(run.summary["devices"]) / length_of(run) / len(runs))
        for run in runs
        for gap in run.summary["gaps"]
        if gap["kind"] != "other"
    )


def _steps_with_work(run: DeviceSide) -> float:
    return sum(step["finished_ms"] is not None for step in run.summary["steps"]) if run.steps else 1


def gap_changes(a: Sequence[DeviceSide], b: Sequence[DeviceSide], length_ratio: float) -> list[GapChange]:
    """Returns the causes of idle time that changed most."""
    a_ms = _gap_ms(a, _steps_with_work)
    b_ms = _gap_ms(b, lambda run: _steps_with_work(run) * length_ratio)
    changes: list[GapChange] = [
        {"what": what, "a_ms": a_ms.get(what, 0.0), "b_ms": b_ms.get(what, 0.0)} for what in a_ms | b_ms
    ]
    changes.sort(key=lambda change: -abs(change["b_ms"] - change["a_ms"]))
    return [change for change in changes[:_MAX_GAPS] if change["a_ms"] != change["b_ms"]]
