"""Lays out the log of one process: a file of 64-bit integers, which the process has mapped into its memory.

So the log is on the disk's side at every moment, and survives a kill. It has a header, the intervals in
which a model was running, and a slot for each bin of calls. Its size does not depend on the number of calls.
What is text is appended to a second file, as lines of JSON.
"""

from __future__ import annotations

NUMBERS_SUFFIX = ".numbers"
TEXT_SUFFIX = ".jsonl"
WORD_BYTES = 8

# The header.
INTERVAL_COUNT = 0
FAILED_CALLS = 1
LOADING_NS = 2
HOOK_NS = 3
STARTED_CALLS = 4

INTERVALS = 8
MAX_INTERVALS = 2048
INTERVAL_WORDS = 3
SLOTS = INTERVALS + MAX_INTERVALS * INTERVAL_WORDS

# A slot.
CALLS = 0
TOTAL_NS = 1
FASTEST_NS = 2
SLOWEST_NS = 3
FIRST_NS = 4
COMPILING_NS = 5
"""The calls in which a compiler ran took this long."""
BIN_HOOK_NS = 6
"""The hook added this to the calls, to keep or to profile some. It is not in their other times."""
SIZE_SUM = 7
MAX_DIMENSIONS = 32
LOWS = 8
HIGHS = LOWS + MAX_DIMENSIONS
HISTOGRAM = HIGHS + MAX_DIMENSIONS
BUCKETS = 1344
SLOT_WORDS = HISTOGRAM + BUCKETS
MAX_SLOTS = 1024

_BUCKET_BITS = 5
"""Each doubling of a time has 32 buckets, so a percentile is known to 1.6%."""


def bucket_of(nanoseconds: int) -> int:
    """Returns the bucket of the histogram that counts a call of this length."""
    shift = max(0, nanoseconds.bit_length() - _BUCKET_BITS - 1)
    return min((shift << _BUCKET_BITS) + (nanoseconds >> shift), BUCKETS - 1)


def middle_of(bucket: int) -> float:
    """Returns the nanoseconds in the middle of a bucket."""
    shift = max(0, (bucket >> _BUCKET_BITS) - 1)
    return (bucket - (shift << _BUCKET_BITS) + 0.5) * (1 << shift)
