"""Packs what a device did into rows, and unpacks it. Its events are columns, since there can be millions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opblame.model.device import (
    EVENT_COLUMNS,
    HOST_COLUMNS,
    DeviceLaunch,
    DeviceTrack,
    DeviceWork,
    HostTracks,
)
from opblame.store.packing import compress_quickly, decompress_bytes

if TYPE_CHECKING:
    from numpy.typing import NDArray

Rows = Sequence[Sequence[Any]]

DEVICE_COLUMNS = {
    "device_launches": ("kind", "reason", "op", "shapes"),
    "device_tracks": ("device", "stream"),
    "device_events": ("name", "data"),
}
"""These are the tables with their columns, in the order of the fields of `DeviceRows`."""
HOST_TABLES = {"host_tracks": ("name",), "host_names": ("name",), "host_events": ("name", "data")}
"""These are in the order of the fields of `HostTracks`."""


class DeviceRows(NamedTuple):
    """Holds the rows of each table. A launch and a track are known by the position of their row."""

    launches: Rows
    tracks: Rows
    events: Rows


def _pack_columns(events: Mapping[str, "NDArray[Any]"], types: Mapping[str, str]) -> Rows:
    return [(name, compress_quickly(column.astype(types[name]).tobytes())) for name, column in events.items()]


def _unpack_columns(rows: Rows, types: Mapping[str, str]) -> dict[str, "NDArray[Any]"]:
    import numpy as np  # A view that needs no events does not wait for it.

    return {name: np.frombuffer(decompress_bytes(data), types[name]) for name, data in rows if name in types}


def pack_device(work: DeviceWork) -> DeviceRows:
    """Returns the rows of the three tables."""
    return DeviceRows(work.launches, work.tracks, _pack_columns(work.events, EVENT_COLUMNS))


def unpack_device(rows: DeviceRows) -> DeviceWork:
    """Returns what `pack_device` packed. Damaged rows raise `LookupError`, `TypeError` or `ValueError`."""
    launches = [DeviceLaunch._make(row) for row in rows.launches]
    tracks = [DeviceTrack._make(row) for row in rows.tracks]
    return DeviceWork(launches, tracks, _unpack_columns(rows.events, EVENT_COLUMNS))


def pack_host(host: HostTracks) -> tuple[Rows, Rows, Rows]:
    """Returns the rows of the `HOST_TABLES`."""
    tracks = [(title,) for title in host.tracks]
    names = [(name,) for name in host.names]
    return tracks, names, _pack_columns(host.events, HOST_COLUMNS)


def unpack_host(tracks: Rows, names: Rows, events: Rows) -> HostTracks:
    """Returns what `pack_host` packed."""
    columns = _unpack_columns(events, HOST_COLUMNS)
    return HostTracks([title for (title,) in tracks], [name for (name,) in names], columns)
