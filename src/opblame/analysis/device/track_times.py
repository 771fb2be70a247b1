"""Divides the time of each launch of a device among the streams that it ran on."""

from typing import NamedTuple

import numpy as np

from opblame.model.device import DeviceTrack, DeviceWork


class TrackPart(NamedTuple):
    """This is the part of a launch that ran on one stream."""

    track: DeviceTrack
    time_share: float
    call_share: float


def parts_by_launch(work: DeviceWork) -> dict[int, list[TrackPart]]:
    """Returns the parts of each launch that has events."""
    events = work.events
    keys, key_of_event = np.unique(
        events["launch"].astype(np.int64) * len(work.tracks) + events["track"], return_inverse=True
    )
    launches, tracks = np.divmod(keys, len(work.tracks))
    nanoseconds = np.bincount(key_of_event, events["end"] - events["start"])
    calls = np.bincount(key_of_event)
    time_shares = nanoseconds / np.bincount(launches, nanoseconds)[launches].clip(min=1)
    call_shares = calls / np.bincount(launches, calls)[launches]
    parts: dict[int, list[TrackPart]] = {}
    for launch, track, *shares in zip(
        *(each.tolist() for each in (launches, tracks, time_shares, call_shares)), strict=True
    ):
        parts.setdefault(launch, []).append(TrackPart(work.tracks[track], *shares))
    return parts
