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
        "processor": _processor_model(),
        "cpus": str(os.cpu_count()),
    }


def _processor_model() -> str:
    try:
        cpu_info = Path("/proc/cpuinfo").read_text()
    except OSError:
        cpu_info = ""
    if model_name := re.search(r"^model name\s*: (.*)", cpu_info, re.MULTILINE):
        return model_name[1]
    return platform.processor() or platform.machine()
