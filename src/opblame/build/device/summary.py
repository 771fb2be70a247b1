"""Works out how busy the devices were, in all and in each step, and which side bounds the run."""

from statistics import median

import numpy as np

from opblame.build.device.gaps import idle_causes, main_activity
from opblame.build.device.run import DeviceRun
from opblame.build.device.waiting import waiting_calls
from opblame.formats.timeline.columns import Numbers
from opblame.formats.timeline.intervals import Intervals, union_lengths
from opblame.formats.timeline.roles import Role
from opblame.model.device import (
    NO_STEP,
    NOTABLE_HOST_ONLY_SHARE,
    Bound,
    DeviceSummary,
    DeviceTotals,
    StepTotals,
)

_MIN_BOUNDING_SHARE = 1 / 3
"""The host, or communication, bounds a run if the device spends this share of the time waiting for it."""
_MIN_COMMUNICATION_SHARE = 0.2
"""Communication also does from this share on, if less time than that goes to computing."""
_MAX_HOST_ONLY_SPANS = 3
"""If the host works alone for this many times the span, what happens within the span hardly matters."""


def _ms(nanoseconds: float) -> float:
    return float(nanoseconds) / 1e6


def device_title(device: str) -> str:
    """Returns the name by which a capture knows a device that the profile gives this id."""
    return f"GPU {device}" if device.isdecimal() else device


def summary_of_sums(kernel_ms: float, kernels: int) -> DeviceSummary:
    """Returns the figures of a profile that has no time stamps."""
    return {
        "kernel_ms": kernel_ms,
        "copy_ms": 0.0,
        "kernels": kernels,
        "copies": 0,
        "collectives": 0,
        "busy_ms": None,
        "span_ms": None,
        "idle_ms": None,
        "communication_ms": None,
        "exposed_communication_ms": None,
        "host_only_ms": None,
        "host_only_in": None,
        "waiting_ms": None,
        "launch_delay_ms": None,
        "plain_busy_share": None,
        "bound": None,
        "without_op": {},
        "graph_replay_ms": 0.0,
        "no_step_kernel_ms": 0.0,
        "gaps": [],
        "devices": [],
        "steps": [],
        "rank": None,
        "world_size": None,
    }


def _device_totals(run: DeviceRun, device: int) -> DeviceTotals:
    is_own = run.device == device
    kernels = is_own & run.is_kernel
    compute_ns = run.union(kernels & ~run.is_collective).length
    return {
        "name": device_title(run.devices[device]),
        "streams": int(np.count_nonzero(np.bincount(run.work["stream"][is_own]))),
        "kernel_ms": _ms(run.durations[kernels].sum()),
        "busy_ms": _ms(run.busy[device].length),
        "compute_ms": _ms(compute_ns),
        "exposed_communication_ms": _ms(run.union(kernels).length - compute_ns),
    }


def _union_by_step(run: DeviceRun, chosen: Numbers) -> Numbers:
    """Returns the ms for which the chosen work of each step ran, as a mean over the devices."""
    chosen = chosen & (run.step != NO_STEP)
    device_count = len(run.devices)
    groups = run.step[chosen].astype(np.int64) * device_count + run.device[chosen]
    lengths = union_lengths(
        run.work["start"][chosen], run.work["end"][chosen], groups, len(run.steps) * device_count
    )
    means: Numbers = lengths.reshape(-1, device_count).mean(axis=1) / 1e6
    return means


def _sum_by_step(run: DeviceRun, steps: Numbers, values: Numbers) -> Numbers:
    return np.bincount(steps - NO_STEP, values, len(run.steps) + 1)[1:]


def _step_totals(run: DeviceRun, is_missing: Numbers) -> list[StepTotals]:
    if not run.steps:
        return []
    kernel_ns = _sum_by_step(run, run.step, run.durations * run.is_kernel)
    collectives = _sum_by_step(run, run.step, run.is_collective)
    busy = _union_by_step(run, np.ones(len(run.work), bool))
    compute = _union_by_step(run, run.is_kernel & ~run.is_collective)
    communication = _union_by_step(run, run.is_collective)
    exposed = _union_by_step(run, run.is_kernel) - compute
    missing = _sum_by_step(run, run.step_of_call, is_missing)
    launched = _sum_by_step(run, run.step_of_call, run.has_work)
    finished = np.zeros(len(run.steps) + 1, np.int64)  # The last is for the work of no step.
    np.maximum.at(finished, run.step, run.work["end"] - run.start)
    return [
        {
            "start_ms": _ms(step.start - run.start),
            "ms": _ms(step.duration),
            "finished_ms": _ms(finished[number]) if launched[number] else None,
            "kernel_ms": _ms(kernel_ns[number]),
            "busy_ms": float(busy[number]),
            "compute_ms": float(compute[number]),
            "communication_ms": float(communication[number]),
            "exposed_communication_ms": float(exposed[number]),
            "collectives": int(collectives[number]),
            "missing_share": float(missing[number] / max(1, missing[number] + launched[number])),
        }
        for number, step in enumerate(run.steps)
    ]


def _host_only(run: DeviceRun) -> Intervals:
    """Returns when the steps with work, or else the ops, ran before all launches and after all work."""
    launching_steps = np.flatnonzero(np.bincount(run.step[run.step != NO_STEP])).tolist()
    extents = [(run.steps[number].start, run.steps[number].end) for number in launching_steps]
    if not extents:
        is_op = run.timeline.has_role(Role.OP)
        for thread in run.timeline.ranges:
            ranges = run.timeline.ranges_of(thread)
            ops = ranges[is_op[ranges["name"]]]
            if len(ops):
                extents.append((int(ops["start"].min()), int(ops["end"].max())))
    # From the first launch on, the device is not waiting for the host. Work before it may be unrecorded.
    first_launch = int(run.calls["start"][run.has_work].min(initial=run.start))
    first = min([first_launch, *(start for start, _ in extents)])
    last = max([run.end, *(end for _, end in extents)])
    return Intervals(np.array([first, run.end]), np.array([first_launch, last]))


def _launch_delay_ms(run: DeviceRun) -> float | None:
    kernels = run.is_kernel & run.has_call & ~run.is_replayed
    if not kernels.any():
        return None
    delays = np.sort(run.work["start"][kernels] - run.calls["start"][run.call[kernels]])
    return _ms(delays[len(delays) // 2])


def _bound(summary: DeviceSummary) -> Bound:
    """Idle time in which the next work was already queued is the device's own."""
    devices = summary["devices"]
    span_ms = summary["span_ms"] or 0.0
    if (summary["host_only_ms"] or 0.0) > _MAX_HOST_ONLY_SPANS * span_ms:
        return "host"
    whole_ms = span_ms * len(devices)
    host_ms = sum(gap["ms"] for gap in summary["gaps"] if gap["kind"] != "queued")
    exposed_ms = summary["exposed_communication_ms"] or 0.0
    compute_ms = sum(device["compute_ms"] for device in devices)
    if exposed_ms > max(compute_ms, _MIN_COMMUNICATION_SHARE * whole_ms):
        return "communication"
    if max(host_ms, exposed_ms) <= _MIN_BOUNDING_SHARE * whole_ms:
        return "device"
    return "host" if host_ms >= exposed_ms else "communication"


def weigh_against_latency(summary: DeviceSummary, latency_ms: float) -> None:
    """Takes in a recording's plain latency. A profiler slows the host, which then seems to be the bound."""
    busy_share = min(1.0, median(step["busy_ms"] for step in summary["steps"]) / latency_ms)
    summary["plain_busy_share"] = busy_share
    if summary["bound"] != "communication":
        summary["bound"] = "host" if 1 - busy_share > _MIN_BOUNDING_SHARE else "device"


def summarise(run: DeviceRun, is_missing: Numbers) -> DeviceSummary:
    """Returns all figures but `without_op`. `is_missing` marks the calls whose kernel the profile lacks."""
    kernel_durations = run.durations * run.is_kernel
    devices = [_device_totals(run, device) for device in range(len(run.devices))]
    busy_ns = sum(busy.length for busy in run.busy)
    collectives = [run.union(run.is_collective & (run.device == device)) for device in range(len(devices))]
    host_only = _host_only(run)
    is_notable = host_only.length > NOTABLE_HOST_ONLY_SHARE * (run.end - run.start)
    waiting = run.calls[waiting_calls(run)]
    waiting_ns = union_lengths(waiting["start"], waiting["end"], waiting["thread"], 0).sum()
    summary: DeviceSummary = {
        **summary_of_sums(_ms(kernel_durations.sum()), int(run.is_kernel.sum())),
        "copy_ms": _ms(run.durations[~run.is_kernel].sum()),
        "copies": int((~run.is_kernel).sum()),
        "collectives": int(run.is_collective.sum()),
        "busy_ms": _ms(busy_ns),
        "span_ms": _ms(run.end - run.start),
        "idle_ms": _ms((run.end - run.start) * len(devices) - busy_ns),
        "communication_ms": _ms(sum(each.length for each in collectives)),
        "exposed_communication_ms": sum(device["exposed_communication_ms"] for device in devices),
        "host_only_ms": _ms(host_only.length),
        "host_only_in": main_activity(run, host_only) if is_notable else None,
        "waiting_ms": _ms(waiting_ns),
        "launch_delay_ms": _launch_delay_ms(run),
        "graph_replay_ms": _ms(kernel_durations[run.is_replayed].sum()),
        "no_step_kernel_ms": _ms(kernel_durations[run.step == NO_STEP].sum()),
        "gaps": idle_causes(run),
        "devices": devices,
        "steps": _step_totals(run, is_missing),
    }
    summary["bound"] = _bound(summary)
    return summary
