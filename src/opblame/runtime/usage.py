"""What the machine's cores and a process's memory are used for."""

import re
from pathlib import Path

import psutil

_NOT_BUSY = ("idle", "iowait", "steal", "guest", "guest_nice")
"""A guest's time is in `user` too, and stolen time is the host's."""


def busy_seconds() -> list[float]:
    """Of each core, since the machine started."""
    return [
        sum(seconds for name, seconds in core._asdict().items() if name not in _NOT_BUSY)
        for core in psutil.cpu_times(percpu=True)
    ]


def memory_of(pid: int) -> tuple[int | None, int]:
    """The peak of its resident bytes, where the system keeps that, and how many there are now."""
    now = psutil.Process(pid).memory_info()
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        found = None
    return int(found[1]) * 1024 if found else getattr(now, "peak_wset", None), now.rss
