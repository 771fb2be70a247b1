"""Sums of times by key."""

from collections.abc import Iterable
from typing import TypeVar

Key = TypeVar("Key")


def summed(parts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    sums: dict[Key, float] = {}
    for key, ms in parts:
        sums[key] = sums.get(key, 0.0) + ms
    return sums


def largest(parts: Iterable[tuple[Key, float]]) -> Key | None:
    """The key with most time."""
    sums = summed(parts)
    return max(sums, key=sums.__getitem__, default=None)
