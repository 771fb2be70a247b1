"""The times of one operation, in a space that does not grow with the log."""

import random
from statistics import median

from opblame.model.library_log import Call, Operation

_SAMPLE = 256
"""The median is exact for up to this many calls, and then that of a random sample of half as many or more."""


class Tally:
    __slots__ = (
        *("call", "calls", "ms", "first_calls", "first_ms", "fastest", "creations", "creation_ms"),
        *("runs", "creates", "passed_over", "_sample", "_kept", "_process"),
    )

    def __init__(self, call: Call) -> None:
        self.call = call
        self.runs: list[float] = []
        self.creates: list[float] = []
        """The reader appends to these two, and `settle` empties them."""
        self.calls = self.first_calls = self.creations = 0
        self.ms = self.first_ms = self.creation_ms = 0.0
        self.fastest: float | None = None
        self.passed_over: tuple[str, ...] = ()
        self._sample: list[float] = []
        self._kept, self._process = 1.0, -1

    def settle(self, process: int, chance: random.Random) -> None:
        if self.creates:
            self.creations += len(self.creates)
            self.creation_ms += sum(self.creates)
            self.creates.clear()
        if not (runs := self.runs):
            return
        self.calls += len(runs)
        self.ms += sum(runs)
        if process != self._process:
            self._process, self.first_calls = process, self.first_calls + 1
            self.first_ms += runs.pop(0)
        if runs:
            self.fastest = min(runs) if self.fastest is None else min(self.fastest, min(runs))
            while len(self._sample) + len(runs) * self._kept > _SAMPLE:
                self._sample, self._kept = sorted(self._sample)[chance.getrandbits(1) :: 2], self._kept / 2
            wanted = len(runs) * self._kept
            self._sample += runs if self._kept == 1 else chance.choices(runs, k=int(wanted + chance.random()))
            runs.clear()

    def operation(self) -> Operation:
        middle = median(self._sample) if len(self._sample) > 1 else self.fastest
        counts = self.calls, self.ms, self.first_calls, self.first_ms
        return Operation(
            self.call, *counts, self.fastest, middle, self.creations, self.creation_ms, self.passed_over
        )
