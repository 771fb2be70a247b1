"""Words what a reader must know about a device's profile: what it lacks, and what has no op."""

from collections.abc import Iterator

from opblame.build.device.run import DeviceRun
from opblame.formats.timeline.columns import Numbers
from opblame.model.cold_start import is_cold
from opblame.model.device import DeviceSummary, NoOpReason, has_unexplained_idle
from opblame.model.notes import Unmeasured
from opblame.model.text import milliseconds, plural, share

STACKS_NOTE = "recording Python's stacks slows the host; to judge the idle time, profile without with_stack"

_MIN_NOTED_MISSING_SHARE = 0.01
_MAX_MISSING_SHARE = 0.25
"""If more of the launch calls than this have no kernel, the profile does not stand for the run."""

_WHY_NO_OP: dict[NoOpReason, str] = {
    "graph_replay": "a graph replayed them, and the profile lacks the capture of that graph",
    "no_launch_call": "their launch calls are not in the profile, as when they were queued before it began",
    "outside_ops": "they were launched outside any op that was recorded",
}


def _missing_share(run: DeviceRun, summary: DeviceSummary, is_missing: Numbers) -> float:
    """Leaves out what a profile lacks only because it ended: its last steps, or else its last calls."""
    if shares := [step["missing_share"] for step in summary["steps"] if step["finished_ms"] is not None]:
        return min(shares)
    last_seen = run.calls["start"][run.has_work].max(initial=run.start)
    missing = int((is_missing & (run.calls["start"] <= last_seen)).sum())
    return missing / max(1, missing + int(run.has_work.sum()))


def _missing_notes(run: DeviceRun, summary: DeviceSummary, is_missing: Numbers) -> Iterator[str]:
    if unread_ns := run.timeline.unread_device_ns:
        yield Unmeasured(
            f"THE DEVICE DID MORE: {milliseconds(unread_ns / 1e6)} ms of its events are of no known "
            "category, and do not count"
        )
    missing_calls = int(is_missing.sum())
    launch_calls = missing_calls + int(run.has_work.sum())
    text = f"{missing_calls:,} of {plural(launch_calls, 'launch call')} have no kernel in the profile"
    if _missing_share(run, summary, is_missing) > _MAX_MISSING_SHARE:
        yield Unmeasured(f"KERNELS ARE MISSING: {text}; wait for the device before the profiler stops")
    elif missing_calls > _MIN_NOTED_MISSING_SHARE * launch_calls:
        yield f"{text}, as when it ended before they ran"


def device_notes(run: DeviceRun, summary: DeviceSummary, is_missing: Numbers) -> Iterator[str]:
    """Yields the notes and alarms of a device's timeline."""
    yield from _missing_notes(run, summary, is_missing)
    for reason, ms in sorted(summary["without_op"].items(), key=lambda item: -item[1]):
        amount = f"{milliseconds(ms)} ms of kernels ({share(ms, summary['kernel_ms'])})"
        yield f"{amount} have no op: {_WHY_NO_OP[reason]}"
    if has_unexplained_idle(summary):
        yield (
            "for much of its idle time the GPU had work queued, so it did something that the profile does "
            "not show: kernels from before it began, some that it lost, or those of another process"
        )
    steps = summary["steps"]
    if is_cold([step["ms"] for step in steps if step["kernel_ms"]]):
        yield "the first step takes over twice as long as later ones; it counts here, but not in `diff`"
    if summary["bound"] == "host" and run.timeline.frames:
        yield STACKS_NOTE
