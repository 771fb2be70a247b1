"""Gives samples to launches whose order and length are known, but not when they began.

The launches of an inference are laid end to end. The time that they leave over, the slack, lies somewhere
between them, and in much the same places each time. So each launch really ran at some offset from its span.
The samples tell that offset: a launch runs the same few kernels in every inference, so the right offset is
the one at which its samples say most about it.

A sample then counts only if its kernel was seen well inside the launch. Any other still takes its share of
the launch's time, but names no instruction.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from opblame.model.compilation import Code
from opblame.model.timing import Inference, Sample

_OFFSET_COUNT = 25
"""This many offsets are tried, evenly spaced from none of the slack to all of it."""
_MIN_EXPECTED_SAMPLES = 8
"""A launch must expect this many samples to have a say in the offsets, and to get instructions."""
_MARGIN_SHARE = 0.25
"""A neighbour's samples may have strayed into this share of a launch's length, at either end."""
_MIN_KERNEL_SHARE = 0.1
"""A kernel is a launch's own if it has this share of the samples between the margins."""
_MIN_KERNEL_SAMPLES = 2
"""It must also have this many of them."""

_Ints = NDArray[np.int64]
_Floats = NDArray[np.float64]


def _kernel_numbers(samples: Sequence[Sample], code: Code) -> _Ints:
    """Returns a number for each sample's kernel, or 0 if it has no address. The numbers have no gaps."""
    starts = sorted(code.addresses[kernel.first - 1] for kernel in code.kernels)
    numbers = [0 if sample.address is None else bisect_right(starts, sample.address) for sample in samples]
    # The extra 0 in front keeps that number for "no address", even if every sample has an address.
    _, dense_numbers = np.unique(np.array([0, *numbers]), return_inverse=True)
    return dense_numbers[1:].astype(np.int64)


def _offset_scores(times: _Ints, kernels: _Ints, starts: _Ints, ends: _Ints, offsets: _Ints) -> _Floats:
    """Returns, by launch and offset, how far the kernels in the launch's spans differ from the whole run's.

    A score is the Kullback-Leibler divergence of the two distributions, times the number of samples.
    `times` and `kernels` go by sample, `starts` and `ends` by inference and launch, and `offsets` by
    inference and offset.
    """
    # Row i counts each kernel among the first i samples, so the counts of any range are one subtraction.
    one_hot = np.zeros((len(times) + 1, kernels.max() + 1), np.int32)
    one_hot[np.arange(1, len(times) + 1), kernels] = 1
    counts_before = one_hot.cumsum(0, dtype=np.int32)
    overall_shares = np.maximum(counts_before[-1], 1) / len(times)

    launch_count = starts.shape[1]
    scores = np.zeros((launch_count, _OFFSET_COUNT))
    for launch in range(launch_count):
        first = np.searchsorted(times, starts[:, launch, None] + offsets)
        last = np.searchsorted(times, ends[:, launch, None] + offsets)
        counts = (counts_before[last] - counts_before[first]).sum(0)  # By offset and kernel.
        shares = np.maximum(counts, 1) / np.maximum(counts.sum(1, keepdims=True), 1)
        scores[launch] = (counts * np.log(shares / overall_shares)).sum(1)
    return scores


def _best_offsets(scores: _Floats) -> list[int]:
    """Returns an offset for each launch, none smaller than the one before, with the highest sum of scores."""
    # By dynamic programming: each entry becomes the best sum of any choice that ends with that offset.
    best_sums = scores.copy()
    for launch in range(1, len(best_sums)):
        best_sums[launch] += np.maximum.accumulate(best_sums[launch - 1])
    chosen = []
    offset = _OFFSET_COUNT - 1
    for row in best_sums[::-1]:
        offset = int(row[: offset + 1].argmax())
        chosen.append(offset)
    return chosen[::-1]


def _samples_between(times: _Ints, starts: _Ints, ends: _Ints) -> list[int]:
    """Returns the positions of the samples that lie between some start and its end."""
    ranges = zip(np.searchsorted(times, starts), np.searchsorted(times, ends), strict=True)
    return [index for first, last in ranges for index in range(first, last)]


def _confirmed_kernels(
    samples: Sequence[Sample], times: _Ints, kernels: _Ints, starts: _Ints, ends: _Ints
) -> set[int]:
    """Returns the kernels that were seen often enough well inside the spans of one launch."""
    margins = ((ends - starts) * _MARGIN_SHARE).astype(np.int64)
    inside = _samples_between(times, starts + margins, ends - margins)
    working = [index for index in inside if not samples[index].is_waiting]
    counts = Counter(kernels[working].tolist())
    min_count = max(_MIN_KERNEL_SAMPLES, _MIN_KERNEL_SHARE * counts.total())
    return {kernel for kernel, count in counts.items() if count >= min_count}


def _long_launches(times: _Ints, starts: _Ints, ends: _Ints, inference_ns: _Ints) -> NDArray[np.intp]:
    """Returns the positions of those launches of an inference that are long enough to expect samples."""
    first_samples = np.searchsorted(times, starts[:, 0])
    last_samples = np.searchsorted(times, starts[:, 0] + inference_ns)
    samples_per_ns = (last_samples - first_samples).sum() / inference_ns.sum()
    expected_samples = (ends - starts).sum(0) * samples_per_ns
    return np.flatnonzero(expected_samples >= _MIN_EXPECTED_SAMPLES)


def fit_samples(raw: Iterable[Sample], inferences: Sequence[Inference], code: Code | None) -> list[Sample]:
    """Returns the samples in order of time, each with the launch that it fits, if any.

    Each inference must have spans for the same launches, laid end to end from its own start.
    """
    samples = sorted(raw, key=lambda sample: sample.time)
    inferences = [inference for inference in inferences if inference.spans]
    if not samples or not inferences or code is None:
        return samples
    times = np.array([sample.time for sample in samples], np.int64)
    kernels = _kernel_numbers(samples, code)

    # These have a row for each inference, and a column for each launch or each offset.
    starts = np.array([[span.start for span in inference.spans] for inference in inferences], np.int64)
    ends = np.array([[span.end for span in inference.spans] for inference in inferences], np.int64)
    inference_ns = np.array([round(inference.ms * 1e6) for inference in inferences], np.int64)
    slack = np.maximum(inference_ns - (ends - starts).sum(1), 0)
    offsets = slack[:, None] * np.arange(_OFFSET_COUNT) // (_OFFSET_COUNT - 1)

    columns = _long_launches(times, starts, ends, inference_ns)
    scores = _offset_scores(times, kernels, starts[:, columns], ends[:, columns], offsets)
    for column, offset in zip(columns, _best_offsets(scores), strict=True):
        launch = inferences[0].spans[column].launch
        fitted_starts = starts[:, column] + offsets[:, offset]
        fitted_ends = ends[:, column] + offsets[:, offset]
        confirmed = _confirmed_kernels(samples, times, kernels, fitted_starts, fitted_ends)
        for index in _samples_between(times, fitted_starts, fitted_ends):
            address = samples[index].address if kernels[index] in confirmed else None
            samples[index] = samples[index]._replace(address=address, launch=launch)
    return samples
