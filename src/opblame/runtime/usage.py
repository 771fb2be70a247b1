"""Reads how busy the machine's cores are, and how much memory a process uses."""

import re
from pathlib import Path
from typing import NamedTuple

import psutil

_NOT_BUSY = ("idle", "iowait", "steal", "guest", "guest_nice")
"""These fields are not added up. A guest's time is in `user` too, and stolen time is the host's."""


class ResidentMemory(NamedTuple):
    """The bytes that a process has in RAM."""

    peak: int | None
    """It is None on a system that does not keep the peak."""
    current: int


def busy_seconds() -> list[float]:
    """Returns how long each core has been busy since the machine started."""
    return [
        sum(seconds for name, seconds in core._asdict().items() if name not in _NOT_BUSY)
        for core in psutil.cpu_times(percpu=True)
    ]


def resident_memory(pid: int) -> ResidentMemory:
    """Returns the peak and the current resident memory of a process."""
    memory = psutil.Process(pid).memory_info()
    peak = _peak_on_linux(pid)
    if peak is None:
        peak = getattr(memory, "peak_wset", None)  # Only Windows has this field.
    return ResidentMemory(peak, memory.rss)


def _peak_on_linux(pid: int) -> int | None:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return None
    high_water_mark = re.search(r"VmHWM:\s*(\d+) kB", status)
    return int(high_water_mark[1]) * 1024 if high_water_mark else None
