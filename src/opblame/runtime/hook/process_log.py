"""Writes the log of one process, as `log_layout.py` describes it."""

from __future__ import annotations

import json
import mmap
import os
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from . import log_layout as layout
from .intervals import joined, without_overlaps

if TYPE_CHECKING:
    from pathlib import Path

_RECENT_INTERVALS = 64
_JOINED_SPANS = layout.MAX_INTERVALS // 4
"""A full list of intervals is joined to the length of this share of its time, which about halves it."""


class ProcessLog:
    """Its callers hold the recorder's lock."""

    def __init__(self, folder: Path) -> None:
        self.name = f"{os.getpid()}-{perf_counter_ns()}"
        self._numbers_file = folder / f"{self.name}{layout.NUMBERS_SUFFIX}"
        self._text_file = folder / f"{self.name}{layout.TEXT_SUFFIX}"
        self.slot_count = 0
        self._grain = 0
        self._has_overlaps = False
        """Once calls overlap, none is joined until it is old, since a later one may cover the same time."""
        self._numbers_file.touch()
        self._reserve(0, layout.SLOTS)
        with self._numbers_file.open("r+b") as file:
            file.truncate((layout.SLOTS + layout.MAX_SLOTS * layout.SLOT_WORDS) * layout.WORD_BYTES)
            self.words = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    def _reserve(self, first_word: int, count: int) -> None:
        """Writes zeros. On a full disk this raises, where a first write through the map would be a crash."""
        with self._numbers_file.open("r+b") as file:
            file.seek(first_word * layout.WORD_BYTES)
            file.write(bytes(count * layout.WORD_BYTES))

    def append(self, kind: str, **fields: Any) -> None:
        """Adds a line to the text."""
        with self._text_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"kind": kind, **fields}) + "\n")

    def new_slot(self, **description: Any) -> memoryview:
        """Returns the numbers of a new bin."""
        first = layout.SLOTS + self.slot_count * layout.SLOT_WORDS
        self._reserve(first, layout.SLOT_WORDS)
        self.append("bin", slot=self.slot_count, **description)
        self.slot_count += 1
        return self.words[first : first + layout.SLOT_WORDS]

    def add_interval(self, start: int, end: int) -> None:
        """Notes that a model was running."""
        words = self.words
        count = words[layout.INTERVAL_COUNT]
        free = layout.INTERVALS + count * layout.INTERVAL_WORDS
        last = free - layout.INTERVAL_WORDS
        if count and start < words[last + 1]:
            self._has_overlaps = True
        if count and not self._has_overlaps and end - words[last] <= self._grain:
            words[last + 1] = end
            words[last + 2] += end - start
            return
        words[free] = start
        words[free + 1] = end
        words[free + 2] = end - start
        words[layout.INTERVAL_COUNT] = count + 1
        if count + 1 == layout.MAX_INTERVALS:
            self._join_intervals()

    def _join_intervals(self) -> None:
        intervals = stored_intervals(self.words)
        union = without_overlaps(intervals[:-_RECENT_INTERVALS])
        self._grain = (union[-1][1] - union[0][0]) // _JOINED_SPANS + 1 if union else 0
        kept = joined(union, self._grain) + intervals[-_RECENT_INTERVALS:]
        for position, number in enumerate(number for interval in kept for number in interval):
            self.words[layout.INTERVALS + position] = number
        self.words[layout.INTERVAL_COUNT] = len(kept)


def stored_intervals(words: memoryview) -> list[tuple[int, int, int]]:
    """Returns the intervals of a log."""
    end = layout.INTERVALS + words[layout.INTERVAL_COUNT] * layout.INTERVAL_WORDS
    numbers = words[layout.INTERVALS : end].tolist()
    return list(zip(numbers[0::3], numbers[1::3], numbers[2::3]))  # noqa: B905
