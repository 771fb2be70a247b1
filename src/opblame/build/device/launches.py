"""Makes a launch of each kernel of each op, and the profile of a device from those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opblame.build.builder import CaptureBuilder
from opblame.build.device.graph_replays import captured_calls
from opblame.build.device.host_tracks import host_tracks
from opblame.build.device.notes import device_notes
from opblame.build.device.run import DeviceRun
from opblame.build.device.summary import device_title, summarise
from opblame.build.launches import unmatched_launch
from opblame.formats.timeline.columns import Numbers
from opblame.model.compilation import Launch
from opblame.model.device import (
    NO_OP_REASONS,
    DeviceLaunch,
    DeviceTrack,
    DeviceWork,
    NoOpReason,
    WorkKind,
    short_kernel_name,
)
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime

NO_OP = -1


class Kernel(NamedTuple):
    """This is all the work of one name that one op launched in one way."""

    op: int
    """This is the caller's own number for the op, or `NO_OP`."""
    name: str
    kind: WorkKind
    reason: NoOpReason
    """If it has no op, this is why."""

    @property
    def own_type(self) -> str:
        """Gives the type of a launch that is known only by this kernel. A copy always has this type."""
        if self.kind == "copy":
            return "memset" if "memset" in self.name.lower() else "memcpy"
        return short_kernel_name(self.name)

    @property
    def title(self) -> str:
        """Gives its name with the reason why it has no op."""
        return f"{short_kernel_name(self.name)}, {NO_OP_REASONS[self.reason]}"


def without_op(kernel: Kernel) -> tuple[Launch, DeviceLaunch]:
    """Describes a kernel of which only the name is known."""
    return unmatched_launch(kernel.title, kernel.own_type, kernel.name), DeviceLaunch(
        kernel.kind, kernel.reason
    )


def _kernel_at(run: DeviceRun, position: int, op: int) -> Kernel:
    kind: WorkKind = "compute" if run.is_kernel[position] else "copy"
    if run.is_collective[position]:
        kind = "communication"
    reason: NoOpReason = "outside_ops" if run.has_call[position] else "no_launch_call"
    if run.is_replayed[position]:
        reason = "graph_replay"
    return Kernel(op, run.timeline.texts.in_order[run.work["name"][position]], kind, reason)


def group_kernels(run: DeviceRun, ops: Numbers) -> tuple[list[Kernel], Numbers]:
    """Returns the distinct kernels in the order of time, and which of them each row of the work is."""
    keys = (ops.astype(np.int64) - NO_OP) * len(run.timeline.texts) + run.work["name"]
    for flag in (run.is_kernel, run.has_call, run.is_replayed):
        keys = 2 * keys + flag
    by_time = np.argsort(run.work["start"], kind="stable")
    _, firsts, numbers = np.unique(keys[by_time], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    launches = np.empty(len(keys), np.int32)
    launches[by_time] = np.argsort(order)[numbers]
    positions = by_time[firsts[order]].tolist()
    return [_kernel_at(run, position, int(ops[position])) for position in positions], launches


def kernels_of_graph(run: DeviceRun, builder: CaptureBuilder, ops: Numbers) -> Profile:
    """Divides the builder's launches, one for each op of a graph, by their kernels, and returns the profile.

    `ops` has, for each row of the work, the position of its op among those launches, or `NO_OP`.
    """
    op_launches = [launch._replace(within=None) for launch in builder.launches]
    kernels, launch_of_work = group_kernels(run, ops)
    described = []
    for kernel in kernels:
        if kernel.op == NO_OP:
            described.append(without_op(kernel))
            continue
        launch = op_launches[kernel.op]._replace(kernel=kernel.name)
        if kernel.kind == "copy":
            launch = launch._replace(type=kernel.own_type)
        described.append((launch, DeviceLaunch(kernel.kind)))
    with_kernels = {kernel.op for kernel in kernels}
    described += [(launch, DeviceLaunch()) for op, launch in enumerate(op_launches) if op not in with_kernels]
    return device_profile(run, builder, described, launch_of_work, op_calls=np.arange(len(ops)))


def _calls_without_kernel(run: DeviceRun) -> Numbers:
    """Marks the launch calls whose kernel is not in the profile. A capture's calls run none."""
    is_missing = run.launching_calls()
    is_missing[is_missing] = ~np.isin(run.calls["correlation"][is_missing], run.work["correlation"])
    for captured in captured_calls(run.timeline):
        is_missing[captured] = False
    return is_missing


def _device_models(run: DeviceRun) -> str:
    """AMD's events number the devices otherwise than its list of them does."""
    names = run.timeline.device_names
    if len(set(names.values())) == 1:
        return next(iter(names.values()))
    return ", ".join(sorted({names[device] for device in run.devices if device in names}))


def device_profile(
    run: DeviceRun,
    builder: CaptureBuilder,
    described: Sequence[tuple[Launch, DeviceLaunch]],
    launch_of_work: Numbers,
    op_calls: Numbers,
) -> Profile:
    """Gives the builder these launches and the figures of the device. Returns sums over the whole profile."""
    builder.launches[:] = [launch for launch, _ in described]
    details = [detail for _, detail in described]
    nanoseconds = np.bincount(launch_of_work, run.durations, len(described)).tolist()
    calls = np.bincount(launch_of_work, minlength=len(described)).tolist()
    times = [LaunchTime(total / 1e6, count) for total, count in zip(nanoseconds, calls, strict=True)]

    is_missing = _calls_without_kernel(run)
    summary = summarise(run, is_missing)
    for detail, time in zip(details, times, strict=True):
        if detail.reason and detail.kind != "copy":
            summary["without_op"][detail.reason] = summary["without_op"].get(detail.reason, 0.0) + time.ms
    about = builder.about
    about.timeline = "device"
    about.device = summary
    if models := _device_models(run):
        about.machine["device"] = models
    for note in device_notes(run, summary, is_missing):
        builder.note(note)

    events = {
        "start": run.work["start"] - run.start,
        "end": run.work["end"] - run.start,
        "launch": launch_of_work,
        "track": run.work["stream"],
        "step": run.step,
        "op_call": op_calls,
    }
    tracks = [DeviceTrack(device_title(device), stream) for device, stream in run.timeline.streams.in_order]
    return Profile(
        total_ms=int(run.durations.sum()) / 1e6,
        totals=times,
        inferences=[Inference(step["ms"], []) for step in summary["steps"]],
        device_work=DeviceWork(details, tracks, events, host_tracks(run)),
    )
