"""Sums the times of one operation, in a space that does not grow with the log."""

from random import Random
from statistics import median

from opblame.model.library_log import Call, Operation

_MAX_SAMPLE = 256
"""The median is exact for up to this many calls, and then that of a random sample of half as many or more."""


class Tally:
    """Holds the totals of one distinct call. The reader appends to the pending lists, which `flush` sums."""

    __slots__ = (
        "_last_process",
        "_sample",
        "_sampling_rate",
        "call",
        "calls",
        "creation_ms",
        "creations",
        "fastest_ms",
        "first_calls",
        "first_ms",
        "ms",
        "passed_over",
        "pending_creations",
        "pending_runs",
    )

    def __init__(self, call: Call) -> None:
        self.call = call
        self.pending_runs: list[float] = []
        self.pending_creations: list[float] = []
        self.calls = 0
        self.ms = 0.0
        self.first_calls = 0
        """Each process has a first call, which counts for neither the fastest nor the median time."""
        self.first_ms = 0.0
        self.fastest_ms: float | None = None
        self.creations = 0
        self.creation_ms = 0.0
        self.passed_over: tuple[str, ...] = ()
        """These are oneDNN's reasons for passing over other implementations."""
        self._sample: list[float] = []
        self._sampling_rate = 1.0
        self._last_process = -1

    def flush(self, process: int, random: Random) -> None:
        """Adds the pending times to the totals. It empties the lists in place, as the reader keeps them."""
        if self.pending_creations:
            self.creations += len(self.pending_creations)
            self.creation_ms += sum(self.pending_creations)
            self.pending_creations.clear()
        runs = self.pending_runs
        if not runs:
            return
        self.calls += len(runs)
        self.ms += sum(runs)
        if process != self._last_process:
            self._last_process = process
            self.first_calls += 1
            self.first_ms += runs.pop(0)
        if runs:
            fastest_ms = min(runs)
            if self.fastest_ms is None or fastest_ms < self.fastest_ms:
                self.fastest_ms = fastest_ms
            self._add_to_sample(runs, random)
            runs.clear()

    def _add_to_sample(self, runs: list[float], random: Random) -> None:
        while len(self._sample) + len(runs) * self._sampling_rate > _MAX_SAMPLE:
            # Keeping every second time in sorted order halves the sample, and hardly moves its median.
            offset = random.getrandbits(1)
            self._sample = sorted(self._sample)[offset::2]
            self._sampling_rate /= 2
        if self._sampling_rate == 1:
            self._sample += runs
        else:
            count = int(len(runs) * self._sampling_rate + random.random())  # This rounds without a bias.
            self._sample += random.choices(runs, k=count)

    def operation(self) -> Operation:
        """Returns the totals as of the last `flush`."""
        median_ms = median(self._sample) if len(self._sample) > 1 else self.fastest_ms
        # A log may have very many distinct calls, and keywords would double the cost of this.
        return Operation(
            self.call,
            self.calls,
            self.ms,
            self.first_calls,
            self.first_ms,
            self.fastest_ms,
            median_ms,
            self.creations,
            self.creation_ms,
            self.passed_over,
        )
