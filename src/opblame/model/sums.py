"""Sums times by key."""

from collections.abc import Iterable
from typing import TypeVar

Key = TypeVar("Key")


def summed(parts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """Returns the total of each key, with the keys in the order in which they first come."""
    sums: dict[Key, float] = {}
    for key, ms in parts:
        sums[key] = sums.get(key, 0.0) + ms
    return sums


def largest(parts: Iterable[tuple[Key, float]]) -> Key | None:
    """Returns the key with the largest total, or None if there are no parts."""
    sums = summed(parts)
    return max(sums, key=lambda key: sums[key], default=None)
