"""Works out the time of each launch from the spans of inferences, and gives each sample to a launch."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from opblame.model.compilation import Code, Launch
from opblame.model.timing import Inference, LaunchTime, Sample, Span

_MIN_INFERENCES_TO_JUDGE = 4
"""Among fewer inferences, none counts as disturbed."""
_MIN_EXCESS_SHARE = 0.25
"""A disturbed inference exceeds the median by more than this share of the median."""
_MIN_EXCESS_DEVIATIONS = 6
"""It also exceeds the median by more than this many median absolute deviations."""


class JoinedSamples(NamedTuple):
    """These are the samples of a run, after each has been given to a launch."""

    samples: list[Sample]
    """These were taken during the inferences. Each has the launch that was running, if any was."""
    astray: int
    """This many lay in a kernel that, by the clock, was not running. They have no launch."""


_Interval = tuple[int, int, list[int]]
"""From a start to an end, the same launches are running. The one that started first comes first."""


def undisturbed(times: Sequence[float]) -> list[bool]:
    """Says of each inference whether it counts: it is not far slower than the median and the spread allow."""
    if len(times) < _MIN_INFERENCES_TO_JUDGE:
        return [True] * len(times)
    typical = median(times)
    deviation = median(abs(ms - typical) for ms in times)
    limit = typical + max(_MIN_EXCESS_SHARE * typical, _MIN_EXCESS_DEVIATIONS * deviation)
    return [ms <= limit for ms in times]


def _all_spans(inferences: Sequence[Inference]) -> list[Span]:
    return [span for inference in inferences for span in inference.spans]


def _intervals(spans: Iterable[Span], launches: Sequence[Launch]) -> Iterable[_Interval]:
    """Gives, in order of time, the intervals in which any launch is running.

    A loop or a branch does not count as running while a launch of its body does.
    """
    alone = [(start, end, [launch]) for launch, start, end, _ in spans if end > start]
    if all(first[1] <= second[0] for first, second in pairwise(alone)):
        return alone
    return _overlapping_intervals(alone, launches)


def _overlapping_intervals(spans: list[_Interval], launches: Sequence[Launch]) -> Iterator[_Interval]:
    events = []  # At equal times, an end sorts before a start.
    for start, end, [launch] in spans:
        events.append((start, True, launch))
        events.append((end, False, launch))
    events.sort()

    running: list[int] = []
    last_time = 0
    for time, is_start, launch in events:
        if running and time > last_time:
            enclosing = {launches[index].within for index in running}
            yield last_time, time, [index for index in running if index not in enclosing]
        last_time = time
        if is_start:
            running.append(launch)
        else:
            running.remove(launch)


def launch_times(
    inferences: Sequence[Inference], launches: Sequence[Launch], samples: Iterable[Sample]
) -> list[LaunchTime]:
    """Returns each launch's mean time per inference. Launches that overlap share the overlap equally."""
    spans = _all_spans(inferences)
    nanoseconds = [0.0] * len(launches)
    for start, end, running in _intervals(spans, launches):
        for launch in running:
            nanoseconds[launch] += (end - start) / len(running)

    calls = Counter(span.launch for span in spans)
    sample_counts = Counter(sample.launch for sample in samples)
    runs = len(inferences) or 1
    return [
        LaunchTime(ms=total / runs / 1e6, calls=calls[launch] / runs, samples=sample_counts[launch])
        for launch, total in enumerate(nanoseconds)
    ]


def with_waiting(times: Sequence[LaunchTime], samples: Iterable[Sample]) -> list[LaunchTime]:
    """Gives each launch the part of its time that its samples of waiting threads stand for."""
    waiting_counts = Counter(sample.launch for sample in samples if sample.is_waiting)
    completed = []
    for launch, time in enumerate(times):
        if waiting_counts[launch]:
            time = time._replace(waiting_ms=time.ms * waiting_counts[launch] / time.samples)
        completed.append(time)
    return completed


def _kernels_by_address(launches: Sequence[Launch], code: Code | None) -> dict[int, str]:
    """Returns the kernel of each instruction, for the kernels that some launch runs."""
    if code is None:
        return {}
    launched = {launch.kernel for launch in launches}
    kernel_at = {}
    for kernel in code.kernels:
        if kernel.name in launched:
            for address in code.addresses[kernel.first - 1 : kernel.last]:
                kernel_at[address] = kernel.name
    return kernel_at


def _launch_of_kernel(running: list[int], kernel: str | None, launches: Sequence[Launch]) -> int | None:
    """Returns the first of the running launches that runs the kernel. Any does, if no kernel is known."""
    for launch in running:
        if kernel is None or launches[launch].kernel == kernel:
            return launch
    return None


def join_samples(
    samples: Iterable[Sample], inferences: Sequence[Inference], launches: Sequence[Launch], code: Code | None
) -> JoinedSamples:
    """Gives each sample to the launch that was running, since its address names only the kernel."""
    intervals = list(_intervals(_all_spans(inferences), launches))
    starts = [start for start, _, _ in intervals]
    ends = [end for _, end, _ in intervals]
    kernel_at = _kernels_by_address(launches, code)
    joined = []
    astray = 0
    for sample in samples:
        position = bisect_right(starts, sample.time) - 1
        if position < 0 or sample.time > ends[-1]:
            continue
        _, end, running = intervals[position]
        if sample.time > end:
            running = []
        kernel = kernel_at.get(sample.address) if sample.address else None
        launch = _launch_of_kernel(running, kernel, launches)
        if running and launch is None:
            astray += 1
        joined.append(sample._replace(launch=launch))
    return JoinedSamples(joined, astray)
