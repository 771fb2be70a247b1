"""Packs what a device did into rows, and unpacks it. Its events are columns, since there can be millions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opblame.model.device import EVENT_COLUMNS, DeviceLaunch, DeviceTrack, DeviceWork
from opblame.store.packing import compress_quickly, decompress_bytes

DEVICE_COLUMNS = {
    "device_launches": ("kind", "reason", "op", "shapes"),
    "device_tracks": ("device", "stream"),
    "device_events": ("name", "data"),
}
"""These are the tables with their columns, in the order of the fields of `DeviceRows`."""


class DeviceRows(NamedTuple):
    """Holds the rows of each table. A launch and a track are known by the position of their row."""

    launches: Sequence[Sequence[Any]]
    tracks: Sequence[Sequence[Any]]
    events: Sequence[Sequence[Any]]


def pack_device(work: DeviceWork) -> DeviceRows:
    """Returns the rows of the three tables."""
    events = [
        (name, compress_quickly(column.astype(EVENT_COLUMNS[name]).tobytes()))
        for name, column in work.events.items()
    ]
    return DeviceRows(work.launches, work.tracks, events)


def unpack_device(rows: DeviceRows) -> DeviceWork:
    """Returns what `pack_device` packed. Damaged rows raise `LookupError`, `TypeError` or `ValueError`."""
    import numpy as np  # A view that needs no events does not wait for it.

    events = {
        name: np.frombuffer(decompress_bytes(data), EVENT_COLUMNS[name])
        for name, data in rows.events
        if name in EVENT_COLUMNS
    }
    launches = [DeviceLaunch._make(row) for row in rows.launches]
    return DeviceWork(launches, [DeviceTrack._make(row) for row in rows.tracks], events)
