"""Times a prepared model: once undisturbed for the latency, once profiled and sampled."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from opblame.build.builder import CaptureBuilder
from opblame.build.launch_times import join_samples, launch_times, undisturbed, with_waiting
from opblame.build.profiler_cost import measured_cost, without_cost
from opblame.build.sample_fitting import fit_samples
from opblame.experiment.finishing import finish_capture
from opblame.experiment.variation import further_outputs
from opblame.model.capture import About
from opblame.model.dtypes import is_sequence
from opblame.model.notes import Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Sample
from opblame.runtime.inputs import Array
from opblame.runtime.sampler import HOW_TO_SAMPLE, Sampler
from opblame.runtime.sampler.waiting import waiting_hits
from opblame.tools.base.session import Session

_PROFILED_MS = 3000
"""Enough for about 3,000 samples of each thread."""
_FEWEST_RUNS, _MOST_RUNS, _MOST_SPANS = 5, 5000, 50_000
_NOTABLE_GAP = 0.10
_FAR_APART = 10


class Sampling(NamedTuple):
    sampler: Sampler | None
    obstacles: list[str]


def default_runs(session: Session, total_ms: float = _PROFILED_MS) -> int:
    ms = max(session.run(1)[0].ms, 1e-3)
    most = min(_MOST_RUNS, _MOST_SPANS // max(1, len(session.launches)))
    return max(_FEWEST_RUNS, min(most, math.ceil(total_ms / ms)))


def _same(a: Array, b: Array) -> bool:
    """Not only bit for bit: threads may add up in another order."""
    if is_sequence(a) and is_sequence(b):
        return _all_same(list(a), list(b))
    if a.shape != b.shape or a.tobytes() == b.tobytes() or a.dtype.kind in "SU":
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    return np.allclose(a.astype(complex), b.astype(complex), 1e-3, 1e-5, True)


def _all_same(a: list[Array], b: list[Array]) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


def _size(arrays: list[Array]) -> float:
    """The root of the mean square of the numbers in them."""
    numbers = [np.abs(array.astype(complex)).ravel() for array in arrays if array.dtype.kind not in "SUO"]
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(np.concatenate([np.ones(1) * 1e-30, *numbers])))))


def _output_notes(session: Session, expected: list[Array]) -> list[str]:
    profiled = session.outputs()
    if _all_same(expected, profiled):
        return []
    further = further_outputs(session)
    again = next(further)
    sizes = [_size(expected), _size(again)]
    varies = not _all_same(expected, again) and not _all_same(profiled, again)
    if not varies and (other := next((each for each in further if not _all_same(again, each)), None)):
        varies = True
        sizes.append(_size(other))
    if varies and min(sizes) / _FAR_APART < _size(profiled) < max(sizes) * _FAR_APART:
        return [
            "the outputs vary between plain runs too, so those of the profiled run are checked only by size"
        ]
    return [Unmeasured("THE OUTPUTS DIFFER between the profiled and the plain run: do not trust these times")]


def _sampling_notes(sampling: Sampling, samples: list[Sample], astray: int) -> list[str]:
    sampler, obstacles = sampling
    if sampler is None or (sampler.failure and not samples):
        why = "; ".join([*obstacles, *([sampler.failure] if sampler and sampler.failure else [])])
        hint = f" ({why}). To get them, {HOW_TO_SAMPLE}" if why else ""
        return [f"there are no samples, so time is known per launch and not per line or instruction{hint}"]
    notes = [f"{'; '.join(obstacles)}, so samples come from {sampler.name}, which takes fewer"] * bool(
        obstacles
    )
    notes += [f"{sampler.failure}, so some samples are missing"] if sampler.failure else []
    notes += [f"the kernel dropped {sampler.lost} samples"] if sampler.lost else []
    if astray > 0.01 * len(samples):
        notes.append(
            f"{astray} of {len(samples)} samples lay in a kernel that was not running, and are unused"
        )
    if samples and all(sample.address is None for sample in samples):
        notes.append("no sample lay in the compiled kernels, so time is known per launch only")
    return notes


def _timing_notes(about: About, times: Sequence[LaunchTime], left_out: int, runs: int) -> list[str]:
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


def _undisturbed_mean(inferences: Sequence[Inference]) -> float:
    times = [run.ms for run in inferences]
    return fmean(compress(times, undisturbed(times)))


def measure(
    session: Session,
    builder: CaptureBuilder,
    runs: int | None,
    sampling: Sampling,
    progress: Callable[[str], None],
) -> list[str]:
    """Returns those of the notes that are only about how well the times and the samples are known."""
    about, sampler = builder.about, sampling.sampler
    progress("warming up")
    runs = runs or default_runs(session)
    progress(f"timing {runs} inferences")
    plain = session.run(runs - runs // 2 if session.plain_in_turns is None else 1)
    expected = session.outputs()
    progress(f"profiling {runs} inferences")
    profiled = session.run(runs, profile=True, sampler=sampler)
    about.notes += _output_notes(session, expected)
    # In turns with the profile, or else around it, so that a machine's drift is not taken for its cost.
    plain = session.plain_in_turns or plain + session.run(max(1, runs // 2))

    progress("tracing time to lines")
    counted = undisturbed([run.ms for run in profiled])
    kept: list[Inference] = [run for run, keep in zip(profiled, counted, strict=True) if keep]
    about.latency_ms, about.total_ms = median(run.ms for run in plain), fmean(run.ms for run in kept)
    about.sampler = f"{sampler.name} at {sampler.rate} Hz" if sampler else None
    hits = list(sampler.hits()) if sampler else []
    waiting = waiting_hits(hits)
    session.complete([hit for hit in hits if hit not in waiting])
    raw = (
        Sample(hit.time, hit.thread, None, is_waiting=True)
        if hit in waiting
        else Sample(hit.time, hit.thread, session.address_of(hit))
        for hit in hits
    )
    capture = builder.capture()
    # Not only the kept ones: the interrupt of a sample is enough to make a short inference look disturbed.
    if session.timeline == "exact":
        samples, astray = join_samples(raw, profiled, builder.launches, capture.code)
    else:
        samples, astray = fit_samples(raw, profiled, capture.code), 0
    notes = _sampling_notes(sampling, samples, astray)
    times = launch_times(kept, builder.launches, samples)
    cost = measured_cost(
        times, about.total_ms, _undisturbed_mean(plain), about.call_overhead_ms or 0.0, about.empty_launch_ms
    )
    times = with_waiting(without_cost(times, cost), samples)
    about.profiler_ms = cost.outside_ms + sum(time.profiler_ms for time in times)
    notes += _timing_notes(about, times, len(profiled) - len(kept), len(profiled))

    profile = Profile(
        total_ms=about.total_ms,
        totals=times,
        inferences=profiled,
        disturbed={index for index, counts in enumerate(counted) if not counts},
        plain_inferences=plain,
        samples=samples,
        timeline=session.timeline,
    )
    finish_capture(builder, profile)
    about.notes += notes
    return notes
