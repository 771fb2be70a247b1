"""Gives samples to launches whose order and length are known, but not when they began.

The launches of an inference are laid end to end. The time that they leave over, the slack, lies somewhere
between them, and in much the same places each time. Where is found from the samples: a launch runs the same
few pieces of code in every inference, so the right offset is the one at which its samples say most about it.

A sample then counts only if its piece of code was seen well inside the launch. Any other still takes its
share of the launch's time, but names no instruction.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from opblame.model.compilation import Code
from opblame.model.timing import Inference, Sample

_OFFSETS = 25
_FEWEST = 8
"""Samples that a launch must expect, to have a say in the offsets and instructions of its own."""
_INSIDE = 0.25
"""Of a launch's length, at either end, where a neighbour's samples may have strayed in."""
_CONFIRMED = 0.1
"""Of the samples well inside a launch, the share that a piece of code must have."""

_Ints = NDArray[np.int64]


def _pieces(samples: Sequence[Sample], code: Code) -> _Ints:
    """For each sample a number for its kernel, or 0 if it has no address."""
    starts = sorted(code.addresses[kernel.first - 1] for kernel in code.kernels)
    found = [0 if sample.address is None else bisect_right(starts, sample.address) for sample in samples]
    return np.unique(np.array([0, *found]), return_inverse=True)[1][1:].astype(np.int64)


def _information(
    times: _Ints, pieces: _Ints, starts: _Ints, ends: _Ints, shifts: _Ints
) -> NDArray[np.float64]:
    """By launch and offset: how far the code in the launch's spans differs from that of the whole run."""
    running = np.zeros((len(times) + 1, pieces.max() + 1), np.int32)
    running[np.arange(1, len(times) + 1), pieces] = 1
    running = running.cumsum(0, dtype=np.int32)
    usual = np.maximum(running[-1], 1) / len(times)
    scores = np.zeros((starts.shape[1], _OFFSETS))
    for launch in range(starts.shape[1]):
        first, last = (np.searchsorted(times, edge[:, launch, None] + shifts) for edge in (starts, ends))
        counts = (running[last] - running[first]).sum(0)
        shares = np.maximum(counts, 1) / np.maximum(counts.sum(1, keepdims=True), 1)
        scores[launch] = (counts * np.log(shares / usual)).sum(1)
    return scores


def _best_rising(scores: NDArray[np.float64]) -> list[int]:
    """An offset for each launch, none smaller than the one before, with the highest sum of scores."""
    totals = scores.copy()
    for launch in range(1, len(totals)):
        totals[launch] += np.maximum.accumulate(totals[launch - 1])
    path = [_OFFSETS - 1]
    for row in totals[::-1]:
        path.append(int(row[: path[-1] + 1].argmax()))
    return path[:0:-1]


def fit_samples(raw: Iterable[Sample], inferences: Sequence[Inference], code: Code | None) -> list[Sample]:
    """Each inference has a span for the same launches, end to end from its own start."""
    samples = sorted(raw, key=lambda sample: sample.time)
    inferences = [inference for inference in inferences if inference.spans]
    if not samples or not inferences or code is None:
        return samples
    launches = [span.launch for span in inferences[0].spans]
    spans = np.array(
        [[(span.start, span.end) for span in inference.spans] for inference in inferences], np.int64
    )
    walls = np.array([round(inference.ms * 1e6) for inference in inferences], np.int64)
    times, pieces = np.array([sample.time for sample in samples], np.int64), _pieces(samples, code)
    lengths = spans[..., 1] - spans[..., 0]
    during = (np.searchsorted(times, spans[:, 0, 0] + walls) - np.searchsorted(times, spans[:, 0, 0])).sum()
    large = np.flatnonzero(lengths.sum(0) * (during / walls.sum()) >= _FEWEST)
    slack = np.maximum(walls - lengths.sum(1), 0)
    shifts = slack[:, None] * np.arange(_OFFSETS) // (_OFFSETS - 1)
    starts, ends = spans[:, large, 0], spans[:, large, 1]

    for column, offset in enumerate(_best_rising(_information(times, pieces, starts, ends, shifts))):
        start, end = starts[:, column] + shifts[:, offset], ends[:, column] + shifts[:, offset]
        margin = ((end - start) * _INSIDE).astype(np.int64)
        middle = _between(times, start + margin, end - margin)
        inside = Counter(pieces[[index for index in middle if not samples[index].is_waiting]].tolist())
        own = {piece for piece, count in inside.items() if count >= max(2, _CONFIRMED * inside.total())}
        for index in _between(times, start, end):
            address = samples[index].address if pieces[index] in own else None
            samples[index] = samples[index]._replace(address=address, launch=launches[large[column]])
    return samples


def _between(times: _Ints, starts: _Ints, ends: _Ints) -> list[int]:
    edges = zip(np.searchsorted(times, starts), np.searchsorted(times, ends), strict=True)
    return [index for first, last in edges for index in range(first, last)]
