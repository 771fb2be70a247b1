"""Samples the instruction pointers of a child process, by the best means that the machine allows."""

import platform
import sys

from opblame.model.errors import OpblameError
from opblame.runtime.sampler.hits import ANONYMOUS, Hit, Sampler, Unavailable
from opblame.runtime.sampler.perf import PerfSampler
from opblame.runtime.sampler.ptrace import PtraceSampler

__all__ = ["ANONYMOUS", "HOW_TO_SAMPLE", "Hit", "Sampler", "choose_sampler"]

_SAMPLERS: dict[str, type[Sampler]] = {"perf": PerfSampler, "ptrace": PtraceSampler}
"""The better one comes first."""

HOW_TO_SAMPLE = (
    "on Linux, allow perf_event_open (sysctl kernel.perf_event_paranoid=2; docker run --cap-add PERFMON) "
    "or ptrace (docker run --cap-add SYS_PTRACE)"
)


def choose_sampler(wanted: str) -> tuple[Sampler | None, list[str]]:
    """Returns the sampler, or None if none works, and the reason why each better one does not."""
    if wanted not in ("auto", "none", *_SAMPLERS):
        raise OpblameError(f"there is no sampler '{wanted}'", "use one of: auto, perf, ptrace, none")
    if wanted == "none":
        return None, []
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        return None, ["sampling needs Linux on x86-64 or AArch64"]
    reasons: list[str] = []
    for name, sampler_class in _SAMPLERS.items():
        if wanted in ("auto", name):
            try:
                sampler_class.probe()
                return sampler_class(), reasons
            except Unavailable as error:
                reasons.append(str(error))
    return None, reasons
