"""Flattens a run's time into one list that adds up to its total, for export to other tools."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from opblame.analysis.onednn.top import log_top
from opblame.analysis.python_lines.times import BookedTimes
from opblame.analysis.targets import launch_number
from opblame.analysis.totals import NS_PER_MS, charged_nodes, python_ms, whole_ms
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis, group_name
from opblame.model.device import DeviceTrack, DeviceWork, WorkKind
from opblame.model.library_log import Log
from opblame.model.python_lines import Stack
from opblame.model.sums import summed

UNATTRIBUTED = "(unattributed)"
PROFILER = "(profiler)"
PYTHON = "(Python between ops)"
WAITING = "(waiting for the device)"
_ROUNDING_ERROR = 1e-9
"""A remainder up to this is an error of floating-point sums, and gets no share."""


class Share(NamedTuple):
    """Holds one node's part of one launch, or that of a fused group that no samples divide."""

    name: str
    ms: float
    launch: int | None = None
    launch_name: str = ""
    nodes: tuple[str, ...] = ()
    type: str = ""
    scope: str = ""
    kernel: str = ""
    basis: Basis | None = None
    inserted: bool = False
    calls: float | None = None
    lines: Stack = ()
    """These are the lines of Python that it is booked to, with the leading one first."""
    kind: WorkKind | None = None
    """Only a device's work has this, and only if its profile has time stamps does it have a track."""
    track: DeviceTrack | None = None

    @property
    def frames(self) -> list[str]:
        """Returns its stack from the outermost frame in: any track, the scopes, the node and the kernel."""
        frames = [self.track.device, f"stream {self.track.stream}"] if self.track else []
        frames += [part for part in self.scope.split("/") if part]
        frames.append(self.name)
        if self.kernel:
            frames.append(self.kernel)
        return frames


class _Part(NamedTuple):
    """Identifies a part of a launch. The part that is on no node has neither nodes nor a basis."""

    launch: int
    nodes: tuple[int, ...] = ()
    basis: Basis | None = None


def _share_of_part(booked: BookedTimes, part: _Part, ms: float) -> Share:
    capture = booked.capture
    launch = capture.launches[part.launch]
    nodes = [capture.nodes[node] for node in part.nodes]
    return Share(
        name=group_name(nodes) if nodes else launch.name,
        ms=ms,
        launch=part.launch,
        launch_name=launch.name,
        nodes=tuple(node.name for node in nodes),
        type=nodes[0].type if nodes else launch.type,
        scope=nodes[0].scope if nodes else "",
        kernel=launch.kernel or "",
        basis=part.basis,
        inserted=launch.inserted,
        calls=capture.launch_times[part.launch].calls,
        lines=booked.frames_of(part.nodes),
    )


def _capture_shares(capture: Capture) -> list[Share]:
    ms_by_part: dict[_Part, float] = {}
    for time in capture.line_times(SOURCE):
        if nodes := charged_nodes(capture, time):
            part = _Part(time.launch, nodes, time.basis)
            ms_by_part[part] = ms_by_part.get(part, 0.0) + time.ms
    ms_on_nodes = summed((part.launch, ms) for part, ms in ms_by_part.items())
    for index, launch_time in enumerate(capture.launch_times):
        rest_ms = launch_time.ms - ms_on_nodes.get(index, 0.0)
        if rest_ms > _ROUNDING_ERROR:
            ms_by_part[_Part(index)] = rest_ms
    parts = sorted(ms_by_part, key=lambda part: part.launch)
    booked = BookedTimes(capture)
    shares = [_share_of_part(booked, part, ms_by_part[part]) for part in parts]
    return _on_tracks(shares, capture.device_work) if capture.device_work else shares


def _on_tracks(shares: list[Share], work: DeviceWork) -> list[Share]:
    """Divides each share of a device's time among the streams that its launch ran on."""
    from opblame.analysis.device.track_times import parts_by_launch  # Other runs do not wait for numpy.

    parts = parts_by_launch(work) if work.events else {}
    divided = []
    for share in shares:
        assert share.launch is not None and share.calls is not None
        whole = share._replace(kind=work.launches[share.launch].kind)
        divided += [
            whole._replace(
                track=part.track, ms=share.ms * part.time_share, calls=share.calls * part.call_share
            )
            for part in parts.get(share.launch, ())
        ] or [whole]
    return divided


def _log_shares(log: Log) -> list[Share]:
    return [
        Share(
            name=row["name"],
            ms=row["ms"],
            launch=launch_number(row["id"]),
            launch_name=row["name"],
            type=row["type"],
            scope=row["type"],
            kernel=row["kernel"] or "",
            basis=row["basis"],
            calls=row["calls"],
        )
        for row in log_top(log, "launch", None)["rows"]
    ]


def time_shares(contents: Capture | Log) -> list[Share]:
    """Returns the shares of the launches, and then Python's time, the profiler's and the rest."""
    about = contents.about
    shares = _log_shares(contents) if isinstance(contents, Log) else _capture_shares(contents)
    if not isinstance(contents, Log) and (between_ms := python_ms(contents)):
        shares.append(Share(PYTHON, between_ms))
    if about.waiting_ms:
        shares.append(Share(WAITING, about.waiting_ms))
    if about.profiler_ms:
        shares.append(Share(PROFILER, about.profiler_ms))
    rest_ms = whole_ms(about) - sum(share.ms for share in shares)
    if rest_ms > _ROUNDING_ERROR * max(1, about.total_ms):
        shares.append(Share(UNATTRIBUTED, rest_ms))
    return shares


def nanoseconds(shares: list[Share]) -> list[int]:
    """Returns each share's time in whole nanoseconds, rounded so that they keep their sum."""
    ends = [round(ms * NS_PER_MS) for ms in accumulate(share.ms for share in shares)]
    return [end - start for start, end in pairwise([0, *ends])]
