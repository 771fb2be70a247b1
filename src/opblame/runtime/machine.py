"""Describes the machine for a capture: enough to judge its times, and nothing that identifies it."""

import os
import platform
import re
from pathlib import Path


def describe_machine() -> dict[str, str]:
    """Returns the operating system, the architecture, the processor's model and the number of CPUs."""
    return {
        "system": platform.system(),
        "architecture": platform.machine(),
        "processor": _cpu_info("model name") or platform.processor() or platform.machine(),
        "cpus": str(os.cpu_count()),
    }


def processor_features() -> set[str]:
    """Returns the flags that Linux lists for an x86 processor. It is empty on any other machine."""
    return set(_cpu_info("flags").split())


def usable_cpus() -> int:
    """Returns on how many CPUs this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_huge_pages_on_request() -> bool:
    """Says whether Linux gives huge pages only to programs that ask, as glibc's allocator can be told to."""
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return platform.libc_ver()[0] == "glibc" and setting.exists() and "[madvise]" in setting.read_text()


def _cpu_info(key: str) -> str:
    try:
        cpu_info = Path("/proc/cpuinfo").read_text()
    except OSError:
        return ""
    value = re.search(rf"^{key}\s*: (.*)", cpu_info, re.MULTILINE)
    return value[1] if value else ""
