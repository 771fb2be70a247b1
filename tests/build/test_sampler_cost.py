"""The sampler's cost is read off the short launches that its samples hit."""

import pytest

from opblame.build.sampler_cost import sampler_share
from opblame.model.timing import Inference, Sample, Span

PERIOD_NS = 1_000_000
COST_NS = 20_000
SHORT_LAUNCHES = [*[5_000] * 300, 700_001]


def sampled_run(lengths, inferences=60):
    """Runs launches of these lengths in a row. A timer interrupts them, and each interruption is a sample."""
    now, next_sample = 0, PERIOD_NS
    run, samples = [], []
    for _ in range(inferences):
        spans = []
        for launch, length in enumerate(lengths):
            end = now + length
            while next_sample < end:
                samples.append(Sample(next_sample + 1, thread=1, address=None, launch=launch))
                end += COST_NS
                next_sample += PERIOD_NS
            spans.append(Span(launch, now, end))
            now = end
        run.append(Inference((now - spans[0].start) / 1e6, spans))
    return run, samples


def test_the_share_is_the_cost_of_a_sample_over_its_period():
    assert sampler_share(*sampled_run(SHORT_LAUNCHES)) == pytest.approx(COST_NS / PERIOD_NS, rel=0.05)


def test_samples_of_another_thread_add_nothing():
    run, samples = sampled_run(SHORT_LAUNCHES)
    others = [Sample(inference.spans[7].start + 1, 2, None, launch=7) for inference in run]
    assert sampler_share(run, samples + others) == sampler_share(run, samples)


@pytest.mark.parametrize(("lengths", "inferences"), [([300_000, 700_001], 60), (SHORT_LAUNCHES, 5)])
def test_without_enough_samples_in_short_launches_no_cost_is_claimed(lengths, inferences):
    assert sampler_share(*sampled_run(lengths, inferences)) == 0
