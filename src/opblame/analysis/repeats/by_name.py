"""Finds the parts whose names differ only in an index that repeats, as the 3 of `layer.3/dense` does.

A number in a name need not be such an index: `fc1` and `fc2` do other work. So an index counts only if most
of what it numbers has the same form. The rest is folded with it, and can then be seen to stand out.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from opblame.analysis.repeats.parts import Part

Item = TypeVar("Item")

_NUMBER = re.compile(r"(\d+)")
_MAX_ODD_SHARE = 0.2
"""Of parts that are numbered one by one, this share may differ from the others, and one always may."""
_MAX_INDEXES = 40
"""Further numbers in a name are taken as they are."""


class _Series(NamedTuple):
    """These parts are already known to be one layer."""

    parts: list[Part]
    rest: list[str]
    """This much of the first one's path is still to be read: text and numbers in turn."""

    @property
    def form(self) -> Hashable:
        if len(self.parts) == 1:
            return self.parts[0].form
        [(form, _)] = Counter(part.form for part in self.parts).most_common(1)
        return form

    def past_index(self) -> "_Series":
        return _Series(self.parts, self.rest[2:])


def split_numbers(path: str) -> list[str]:
    """Returns the text and the numbers of a path in turn, with text at both ends."""
    return _NUMBER.split(path, _MAX_INDEXES)


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Returns the items that share a key, in the order in which the keys first come."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _merged(twins: Sequence[_Series]) -> _Series:
    return _Series([part for series in twins for part in series.parts], twins[0].rest[2:])


def _twins_by_path(blocks: Sequence[list[_Series]]) -> list[list[_Series]]:
    return grouped((series for block in blocks for series in block), lambda series: tuple(series.rest[2:]))


def _twins_by_order(blocks: Sequence[list[_Series]]) -> list[list[_Series]]:
    """In a trace, modules are numbered through the model: the second block's first Linear is `Linear_6`."""
    twins: dict[Hashable, list[_Series]] = {}
    for block in blocks:
        for namesakes in grouped(block, lambda series: tuple(series.rest[2::2])):
            for position, series in enumerate(namesakes):
                twins.setdefault((*series.rest[2::2], position), []).append(series)
    return list(twins.values())


def _alike_count(twins: Sequence[_Series]) -> int:
    most = max(Counter(series.form for series in twins).values())
    return most if most > 1 else 0


def _alike_share(all_twins: Sequence[list[_Series]]) -> float:
    """Returns how much of some blocks is the same in each. Their products decide, if they have any."""
    deciding = [twins for twins in all_twins if twins[0].parts[0].is_product] or all_twins
    return sum(map(_alike_count, deciding)) / sum(map(len, deciding))


def _are_single_repeats(twins: Sequence[_Series]) -> bool:
    first = twins[0].parts[0]
    is_in_a_list = first.is_scope and twins[0].rest[0].endswith((".", "/", "["))
    alike = _alike_count(twins)
    are_alike = alike > 0 and len(twins) - alike <= max(1, _MAX_ODD_SHARE * len(twins))
    return are_alike and (first.has_shapes or is_in_a_list)


def _fold_family(family: list[_Series], is_in_repeat: bool) -> Iterator[list[Part]]:
    """Folds series that differ first in the index that they have reached."""
    blocks = grouped(family, lambda series: series.rest[1])
    has_single_parts = 2 * sum(len(block) == 1 for block in blocks) > len(blocks)
    if len(blocks) > 1 and not has_single_parts:
        all_twins = max(_twins_by_path(blocks), _twins_by_order(blocks), key=_alike_share)
        if _alike_share(all_twins) > 0.5:
            yield from _fold([_merged(twins) for twins in all_twins], is_in_repeat=True)
            return
    elif len(blocks) > 1 and not is_in_repeat:  # Inside a block, `norm1` and `norm2` are worth a row each.
        left = []
        for twins in grouped(family, lambda series: (series.parts[0].type, *series.rest[2:])):
            if _are_single_repeats(twins):
                yield _merged(twins).parts
            else:
                left += twins
        blocks = grouped(left, lambda series: series.rest[1])
    for block in blocks:
        yield from _fold([series.past_index() for series in block], is_in_repeat)


def _fold(all_series: list[_Series], is_in_repeat: bool) -> Iterator[list[Part]]:
    for family in grouped(all_series, lambda series: (series.rest[0], len(series.rest) > 1)):
        if len(family) == 1 or len(family[0].rest) == 1:
            yield from (series.parts for series in family)
        else:
            yield from _fold_family(family, is_in_repeat)


def fold_by_name(parts: Iterable[Part]) -> list[list[Part]]:
    """Returns the parts of each layer. One that does not repeat is alone in its list."""
    return list(_fold([_Series([part], split_numbers(part.path)) for part in parts], is_in_repeat=False))
