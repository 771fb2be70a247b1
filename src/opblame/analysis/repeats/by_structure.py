"""Finds the parts that repeat where names do not tell: from their types, their shapes and their order."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

from opblame.analysis.repeats.by_name import grouped
from opblame.analysis.repeats.parts import Part

_INDEX = re.compile(r"\d+([a-z](?![a-z]))?")
"""Matches the 3 of `conv3`, and the 4b of `res4b_branch`."""
_MAX_PERIOD = 32
_MIN_REGULAR_SHARE = 0.75
"""A period holds if this share of the distances recur after it. A first or last block may have more ops."""
_MIN_BLOCKS = 3
"""With fewer, any distances would look regular."""


def _period(parts: Sequence[Part]) -> int:
    """Returns how many of these equal parts one block has, to judge by the distances between them.

    Query, key, value and output have the same shapes, and are four layers all the same.
    """
    distances = [second.nodes[0] - first.nodes[0] for first, second in pairwise(parts)]
    for period in range(1, min(_MAX_PERIOD, len(parts) // _MIN_BLOCKS) + 1):
        if len(parts) % period == 0:
            recurs = [a == b for a, b in zip(distances, distances[period:], strict=False)]
            if sum(recurs) / len(recurs) >= _MIN_REGULAR_SHARE:
                return period
    return 1


def _key(part: Part) -> Hashable:
    """Parts that the user named apart, such as `q_proj` and `k_proj`, stay apart."""
    return part.form, None if part.is_serial else _INDEX.sub("", part.path)


def fold_by_structure(parts: Iterable[Part]) -> list[list[Part]]:
    """Returns the parts of each layer. Those whose shapes are not known stay alone."""
    in_order = sorted(parts, key=lambda part: part.nodes[0])
    layers = [[part] for part in in_order if not part.has_shapes]
    for equals in grouped((part for part in in_order if part.has_shapes), _key):
        period = _period(equals)
        layers += [equals[first::period] for first in range(period)]
    return layers
