"""Limits how many bytes of tensors one run exposes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], bytes_of: Callable[[Item], int], max_bytes: int) -> Iterator[list[Item]]:
    """Splits items, in their order, into lists whose tensors are small enough for one run."""
    batch: list[Item] = []
    batch_bytes = 0
    for item in items:
        item_bytes = bytes_of(item)
        if batch and batch_bytes + item_bytes > max_bytes:
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(item)
        batch_bytes += item_bytes
    if batch:
        yield batch
