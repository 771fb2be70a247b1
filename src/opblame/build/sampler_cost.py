"""Measures by what share the sampler lengthens every launch.

A sample interrupts its thread, for some 20 microseconds on a virtual machine. In a long launch that is lost
in the noise. A short one stands out from its other executions when a sample hits it, and so shows the cost.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from opblame.model.timing import Inference, Sample, Span

_MAX_SHORT_NS = 50_000
_MIN_HITS = 20
"""With fewer samples in short launches, those have too little time for the cost to matter."""


def _spans_by_launch(inferences: Sequence[Inference]) -> dict[int, list[Span]]:
    spans = defaultdict(list)
    for inference in inferences:
        for span in inference.spans:
            spans[span.launch].append(span)
    return {launch: sorted(each) for launch, each in spans.items()}


def sampler_share(inferences: Sequence[Inference], samples: Iterable[Sample]) -> float:
    """Returns the share of the launches' time that the interruptions took, or 0 if nothing shows it."""
    spans = _spans_by_launch(inferences)
    usual_ns = {launch: median(span.end - span.start for span in each) for launch, each in spans.items()}
    short = {launch: each for launch, each in spans.items() if usual_ns[launch] <= _MAX_SHORT_NS}

    excess_by_thread = defaultdict(list)
    for sample in samples:
        if sample.launch is None or sample.launch not in short or sample.is_waiting:
            continue
        candidates = short[sample.launch]
        span = candidates[bisect_right(candidates, sample.time, key=lambda each: each.start) - 1]
        if span.start <= sample.time <= span.end:
            excess_by_thread[sample.thread].append(span.end - span.start - usual_ns[sample.launch])

    # One thread runs the short launches. A sample of another delays none of them.
    excess_ns = max(excess_by_thread.values(), key=len, default=[])
    if len(excess_ns) < _MIN_HITS:
        return 0.0
    short_ns = sum(span.end - span.start for each in short.values() for span in each)
    return max(0.0, median(excess_ns) * len(excess_ns) / short_ns)
