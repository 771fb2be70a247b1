"""Finds each counter's op in an execution graph. A table may be sorted, and its names may be cut."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise, takewhile

from opblame.model.graph import Graph, Op
from opblame.tools.openvino.counter_reports import CUT, Counter

_FEWEST_IN_ORDER = 3
"""Fewer names than this, or fewer rising times, are in order by chance as often as not."""


def is_sorted(counters: Sequence[Counter]) -> bool:
    """Whether the rows are in the order of their times or their names, and so not in that of running."""
    times, names = [each.ms for each in counters], [each.name for each in counters]
    spelled = [str(round(ms * 1000)) for ms in times]  # Some releases sort the microseconds as texts.
    if len(set(times)) > 1 and times == sorted(times, reverse=True):
        return True
    if len(set(times)) >= _FEWEST_IN_ORDER and (times == sorted(times) or spelled == sorted(spelled)[::-1]):
        return True
    return len(set(names)) >= _FEWEST_IN_ORDER and names == sorted(names)


def starting_with(start: str, names: Sequence[str]) -> list[str]:
    """`names` are sorted."""
    following = (names[at] for at in range(bisect_left(names, start), len(names)))
    return list(takewhile(lambda name: name.startswith(start), following))


def fits_type(counter: Counter, op: Op) -> bool:
    if counter.type.endswith(CUT):
        return op.type.startswith(counter.type.removesuffix(CUT))
    return op.type == counter.type


def _candidates(graph: Graph, counters: Sequence[Counter]) -> list[tuple[int, ...]]:
    places: dict[str, list[int]] = {}
    for index, op in enumerate(graph.ops):
        places.setdefault(op.name, []).append(index)
    names, found = sorted(places), dict[tuple[str, str, str], tuple[int, ...]]()

    def find(counter: Counter) -> tuple[int, ...]:
        if counter.name in places or not counter.name.endswith(CUT):
            own = places.get(counter.name, [])
        else:
            start = counter.name.removesuffix(CUT)
            longer = (name for name in starting_with(start, names) if len(name) >= len(counter.name))
            own = sorted(i for name in longer for i in places[name] if fits_type(counter, graph.ops[i]))
        timed = [i for i in own if graph.ops[i].details.get("microseconds", "").isdecimal()] or own
        kernel = f"/{counter.kernel}"
        return tuple([i for i in timed if graph.ops[i].details.get("kernel", "").endswith(kernel)] or timed)

    keys = [(each.name, each.type, each.kernel) for each in counters]
    for key, counter in zip(keys, counters, strict=True):
        if key not in found:
            found[key] = find(counter)
    return [found[key] for key in keys]


def by_name(graph: Graph, counters: Sequence[Counter], in_order: bool) -> tuple[list[int | None], set[int]]:
    """Returns each counter's op, and the indexes of the counters that could be any of several.

    Counters whose names were cut to the same go by their order, if that is the order of running.
    """
    candidates = _candidates(graph, counters)
    certain = [own[0] for own in candidates if len(own) == 1]
    in_order = in_order and sum(a > b for a, b in pairwise(certain)) <= len(certain) // 10
    rivals: dict[tuple[int, ...], list[int]] = {}
    for index, own in enumerate(candidates):
        rivals.setdefault(own, []).append(index)
    places: list[int | None] = [None] * len(counters)
    unsure, taken = set[int](), set[int]()
    for own, indexes in rivals.items():
        if len(own) == len(indexes) and (in_order or len(own) == 1) and taken.isdisjoint(own):
            taken.update(own)
            for index, place in zip(indexes, own, strict=True):
                places[index] = place
        elif own:
            unsure.update(indexes)
    return places, unsure


def pooled(counters: Sequence[Counter]) -> list[Counter]:
    """Makes one counter of those that only their rank tells apart."""
    groups: dict[tuple[str, str], list[Counter]] = {}
    for counter in counters:
        groups.setdefault((counter.name, counter.type), []).append(counter)
    return [
        group[0]._replace(
            kernel="+".join(sorted({each.kernel for each in group})), ms=sum(each.ms for each in group)
        )
        for group in groups.values()
    ]
