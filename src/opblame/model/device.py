"""Describes a run whose work was done by a device, such as a GPU.

The host and the device have a timeline each, and the two are never added. A capture is of one of them.
"""

import re
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

if TYPE_CHECKING:
    from numpy.typing import NDArray

TimelineName = Literal["device", "host"]
TIMELINES: tuple[TimelineName, ...] = ("device", "host")

Bound = Literal["host", "device", "communication"]
WorkKind = Literal["compute", "communication", "copy"]
NoOpReason = Literal["graph_replay", "no_launch_call", "outside_ops"]
NO_OP_REASONS: dict[NoOpReason, str] = {
    "graph_replay": "replayed from a graph",
    "no_launch_call": "without a launch call",
    "outside_ops": "launched outside any op",
}
"""Views say in these words why a kernel has no op."""

NO_STEP = -1
NOTABLE_HOST_ONLY_SHARE = 0.25
"""What the host did outside the span is a part of the evidence from this share of the span on."""

_GENERIC_ENTRY = re.compile(r"cutlass::(?:Kernel2?|device_kernel)<(?P<kernel>[\w:]+)")
"""Such a name says nothing without its template argument."""
_MAX_SHORT_NAME = 72
_MAX_START_MS = 0.01
"""A device takes at most about this long to start a kernel that is queued."""
_MIN_UNEXPLAINED_SHARE = 0.2


class DeviceTotals(TypedDict):
    """These are the times of one device."""

    name: str
    """It is such as `GPU 0`."""
    streams: int
    kernel_ms: float
    busy_ms: float
    compute_ms: float
    """Kernels other than collectives ran for this long."""
    exposed_communication_ms: float


class StepTotals(TypedDict):
    """These are the times of one step, and of the work that was launched in it, whenever that ran."""

    start_ms: float
    """The host began it this long after the first device work of the profile started."""
    ms: float
    """The host took this long over it."""
    finished_ms: float | None
    """Its last work ended this long after the first of the profile started."""
    kernel_ms: float
    busy_ms: float
    """This and the next three are means over the devices."""
    compute_ms: float
    communication_ms: float
    exposed_communication_ms: float
    collectives: int
    missing_share: float
    """The profile has no kernel for this share of its launch calls."""


class Gap(TypedDict):
    """This is all the idle time of the devices that has one cause."""

    kind: Literal["data_loading", "op", "call", "python", "between_ops", "queued", "unknown", "other"]
    what: str
    ms: float


class DeviceSummary(TypedDict):
    """These are the figures of a whole profile. Those that need time stamps are None if it has none."""

    kernel_ms: float
    """This is the sum of the kernels' durations. Where streams overlap, it can exceed the elapsed time."""
    copy_ms: float
    kernels: int
    copies: int
    collectives: int
    """These are among the kernels."""
    busy_ms: float | None
    """This is the union of the kernels and copies of each device, summed over the devices."""
    span_ms: float | None
    idle_ms: float | None
    """This is the span, once for each device, less `busy_ms`."""
    communication_ms: float | None
    exposed_communication_ms: float | None
    """A collective ran for this long with no other kernel beside it."""
    host_only_ms: float | None
    """The host's steps or ops ran for this long before its first launch, and after the last work."""
    host_only_in: str | None
    """If that is long, this is what the host did in most of it."""
    waiting_ms: float | None
    """The host's threads waited for a device for this long."""
    launch_delay_ms: float | None
    """This is the median time from the start of a launch call to that of its kernel."""
    plain_busy_share: float | None
    """In a recording, a device is busy for this share of an inference that is not profiled."""
    bound: Bound | None
    without_op: dict[NoOpReason, float]
    """These parts of `kernel_ms` were launched by no known op."""
    graph_replay_ms: float
    no_step_kernel_ms: float
    gaps: list[Gap]
    """These add up to `idle_ms`. The largest is first."""
    devices: list[DeviceTotals]
    steps: list[StepTotals]
    rank: int | None
    world_size: int | None


class DeviceLaunch(NamedTuple):
    """This is what a capture knows of a launch on a device, beside what it knows of any launch."""

    kind: WorkKind = "compute"
    reason: NoOpReason | None = None
    """This says why no op is known to have launched it."""
    op: str = ""
    """This op of a trace launched it. It is empty where the nodes are those of a graph."""
    shapes: str = ""


class DeviceTrack(NamedTuple):
    """This is one stream of one device."""

    device: str
    stream: str


EVENT_COLUMNS = {
    "start": "<i8",
    "end": "<i8",
    "launch": "<i4",
    "track": "<i4",
    "step": "<i4",
    "op_call": "<i8",
}
"""An event is one kernel or copy. Its times are nanoseconds from the start of the first. The events of one
call of an op have the same `op_call`."""


HOST_COLUMNS = {"start": "<i8", "end": "<i8", "name": "<i4", "track": "<i4"}
"""An event of the host is an outermost op, or a call of a device's API. It has the devices' clock."""
MAX_HOST_EVENTS = 100_000
"""A track keeps only this many of its first events."""


class HostTracks(NamedTuple):
    """This is what the threads that launch a device's work did, for a timeline."""

    tracks: list[str]
    names: list[str]
    events: dict[str, "NDArray[Any]"]
    """These are the `HOST_COLUMNS`."""


class DeviceWork(NamedTuple):
    """This is all that the devices did."""

    launches: list[DeviceLaunch]
    """There is one for each launch of the capture."""
    tracks: list[DeviceTrack]
    events: dict[str, "NDArray[Any]"]
    """These are the `EVENT_COLUMNS`. They are empty if the profile has only sums."""
    host: HostTracks | None = None
    """Only the builder has this. A capture gives it apart, since few views need it."""


def has_unexplained_idle(summary: DeviceSummary) -> bool:
    """Says whether a device had work queued, and showed none, for longer than starting kernels takes."""
    queued_ms = sum(gap["ms"] for gap in summary["gaps"] if gap["kind"] == "queued")
    usual_ms = _MAX_START_MS * (summary["kernels"] + summary["copies"])
    return queued_ms - usual_ms > _MIN_UNEXPLAINED_SHARE * (summary["span_ms"] or 0.0) * len(
        summary["devices"]
    )


def is_collective(kernel: str) -> bool:
    """Says whether a kernel is one of NCCL's or RCCL's, which move data between devices."""
    name = kernel.lower()
    return "nccl" in name or "rccl" in name


def short_kernel_name(kernel: str) -> str:
    """Returns a kernel's name without its result type, its template arguments and its parameters."""
    name = kernel.removeprefix("void ").replace("(anonymous namespace)::", "")
    if generic := _GENERIC_ENTRY.match(name):
        name = generic["kernel"]
    elif not name.startswith(("Memcpy", "Memset")):
        name = re.split(r"[<(]", name, maxsplit=1)[0].strip() or kernel
    return name if len(name) <= _MAX_SHORT_NAME else f"{name[: _MAX_SHORT_NAME - 1]}…"
