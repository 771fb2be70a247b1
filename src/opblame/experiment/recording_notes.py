"""Words what a recording says about how well its times and its samples are known."""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.model.capture import About
from opblame.model.timing import LaunchTime, Sample
from opblame.runtime.sampler import HOW_TO_SAMPLE, Sampler

_NOTABLE_GAP = 0.10
"""The profiler's cost, or a gap between plain and profiled inferences, is noted from this share on."""
_NOTABLE_ASTRAY_SHARE = 0.01
"""Samples in a kernel that was not running are noted beyond this share of all."""


class Sampling(NamedTuple):
    """The sampler of a recording."""

    sampler: Sampler | None
    obstacles: list[str]
    """These say why there is no better one."""


def _no_samples_note(sampling: Sampling) -> str:
    reasons = list(sampling.obstacles)
    if sampling.sampler and sampling.sampler.failure:
        reasons.append(sampling.sampler.failure)
    note = "there are no samples, so time is known per launch and not per line or instruction"
    if reasons:
        note += f" ({'; '.join(reasons)}). To get them, {HOW_TO_SAMPLE}"
    return note


def sampling_notes(sampling: Sampling, samples: Sequence[Sample], astray: int) -> list[str]:
    """Returns notes on the samples, `astray` of which lay in a kernel that by the clock was not running."""
    sampler, obstacles = sampling
    if sampler is None or (sampler.failure and not samples):
        return [_no_samples_note(sampling)]
    notes = []
    if obstacles:
        notes.append(f"{'; '.join(obstacles)}, so samples come from {sampler.name}, which takes fewer")
    if sampler.failure:
        notes.append(f"{sampler.failure}, so some samples are missing")
    if sampler.lost:
        notes.append(f"the operating system dropped {sampler.lost} samples")
    if astray > _NOTABLE_ASTRAY_SHARE * len(samples):
        notes.append(
            f"{astray} of {len(samples)} samples lay in a kernel that was not running, and are unused"
        )
    if samples and all(sample.address is None for sample in samples):
        notes.append("no sample lay in the compiled kernels, so time is known per launch only")
    return notes


def timing_notes(about: About, times: Sequence[LaunchTime], left_out: int, runs: int) -> list[str]:
    """Returns notes on the times. `left_out` of the `runs` profiled inferences were disturbed."""
    notes = []
    if left_out:
        notes.append(f"{left_out} of {runs} profiled inferences were disturbed and are left out")
    if about.profiler_ms > _NOTABLE_GAP * about.total_ms:
        added = f"the profiler adds {about.profiler_ms:.3g} ms to an inference"
        if inside_ms := sum(time.profiler_ms for time in times):
            per_event_ms = inside_ms / sum(time.calls for time in times)
            notes.append(
                f"{added}, with {per_event_ms * 1e3:.2g} microseconds inside each event; that is taken out "
                "of the rows and the shares"
            )
        else:
            notes.append(f"{added}, between the launches; the shares leave that out")
    gap = (about.total_ms - about.profiler_ms) / about.latency_ms - 1 if about.latency_ms else 0.0
    if abs(gap) > _NOTABLE_GAP:
        notes.append(
            f"without the profiler's cost, profiled inferences took {gap:+.0%} against unprofiled ones: "
            "the machine may be busy"
        )
    return notes
