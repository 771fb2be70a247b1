"""From inferences and samples to the time of each launch."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from opblame.model.compilation import Code, Launch
from opblame.model.timing import Inference, LaunchTime, Sample, Span


class Joined(NamedTuple):
    samples: list[Sample]
    """Those taken during the inferences, with the launch that was running, if any."""
    astray: int
    """How many lay in a kernel that, by the clock, was not running. They have no launch."""


def undisturbed(times: Sequence[float]) -> list[bool]:
    """False for an inference that is far slower than the median, and than the spread explains."""
    if len(times) < 4:
        return [True] * len(times)
    middle = median(times)
    limit = middle + max(0.25 * middle, 6 * median(abs(ms - middle) for ms in times))
    return [ms <= limit for ms in times]


def _stretches(spans: Iterable[Span], launches: Sequence[Launch]) -> Iterator[tuple[int, int, list[int]]]:
    """Each stretch of time in which the same launches run, with those launches, oldest first.

    A loop or a branch does not count as running while a launch of its body does.
    """
    edges = [
        edge
        for span in spans
        if span.end > span.start
        for edge in ((span.start, True, span.launch), (span.end, False, span.launch))
    ]
    running: list[int] = []
    since = 0
    for time, starts, launch in sorted(edges):
        if running and time > since:
            outer = {launches[index].within for index in running}
            yield since, time, [index for index in running if index not in outer]
        since = time
        if starts:
            running.append(launch)
        else:
            running.remove(launch)


def launch_times(
    inferences: Sequence[Inference], launches: Sequence[Launch], samples: Iterable[Sample]
) -> list[LaunchTime]:
    """Means per inference, for each launch. Launches that overlap share the overlap equally."""
    spans = [span for inference in inferences for span in inference.spans]
    count = len(launches)
    nanoseconds = [0.0] * count
    for start, end, running in _stretches(spans, launches):
        for launch in running:
            nanoseconds[launch] += (end - start) / len(running)
    calls, hits = Counter(span.launch for span in spans), Counter(sample.launch for sample in samples)
    runs = len(inferences) or 1
    return [LaunchTime(nanoseconds[i] / runs / 1e6, calls[i] / runs, hits[i]) for i in range(count)]


def with_waiting(times: Sequence[LaunchTime], samples: Iterable[Sample]) -> list[LaunchTime]:
    """Gives each launch the part of its time that its samples of waiting threads stand for."""
    waiting = Counter(sample.launch for sample in samples if sample.is_waiting)
    return [
        time._replace(waiting_ms=time.ms * waiting[index] / time.samples) if waiting[index] else time
        for index, time in enumerate(times)
    ]


def join_samples(
    samples: Iterable[Sample], inferences: Sequence[Inference], launches: Sequence[Launch], code: Code | None
) -> Joined:
    """Gives each sample to the launch that was running, since its address names only the kernel."""
    stretches = list(_stretches((span for run in inferences for span in run.spans), launches))
    starts = [start for start, _, _ in stretches]
    launched = {launch.kernel for launch in launches}
    kernel_at = {
        code.addresses[line - 1]: kernel.name
        for kernel in (code.kernels if code else ())
        if code and kernel.name in launched
        for line in range(kernel.first, kernel.last + 1)
    }
    joined, astray = [], 0
    for sample in samples:
        index = bisect_right(starts, sample.time) - 1
        if index < 0 or sample.time > stretches[-1][1]:
            continue
        running = stretches[index][2] if sample.time <= stretches[index][1] else []
        kernel = kernel_at.get(sample.address or -1)
        owner = next((i for i in running if kernel is None or launches[i].kernel == kernel), None)
        astray += bool(running) and owner is None
        joined.append(sample._replace(launch=owner))
    return Joined(joined, astray)
