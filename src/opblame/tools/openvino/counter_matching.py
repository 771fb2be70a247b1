"""Finds each counter's op in an execution graph. A table may be sorted, and its names may be cut."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.tools.openvino.counter_reports import CUT_MARK, Counter

_MIN_SORTED_ROWS = 3
"""Fewer names than this, or fewer rising times, are in order by chance as often as not."""
_MATCHES_PER_INVERSION = 10
"""Counters are in the graph's order if at most one in this many sure matches goes back in the graph."""
_SERIAL_NUMBER = re.compile(r"_\d+")
_PRINTED_LENGTH = 16
"""`-pc` prints this many characters of a long name."""
_COMPARED_LENGTH = 8
"""This many characters of a printed name are compared, once its serial numbers are taken out."""
_MAX_UNMATCHED = 2
_MAX_UNMATCHED_SHARE = 0.05
"""This many counters, plus this share of them, may be of conversions that only `benchmark_app` adds."""


class NameMatches(NamedTuple):
    """Says which op each counter is, going by its name."""

    positions: list[int | None]
    """This has the position of each counter's op in the graph, or None."""
    ambiguous: set[int]
    """These are the indexes of the counters that could be any of several ops."""


def _is_sorted_by_time(counters: Sequence[Counter]) -> bool:
    times = [counter.ms for counter in counters]
    distinct_times = len(set(times))
    if distinct_times > 1 and times == sorted(times, reverse=True):
        return True
    if distinct_times < _MIN_SORTED_ROWS:
        return False
    texts = [str(round(ms * 1000)) for ms in times]  # Some releases sort the microseconds as texts.
    return times == sorted(times) or texts == sorted(texts, reverse=True)


def is_sorted(counters: Sequence[Counter]) -> bool:
    """Says whether the rows are in the order of their times or their names, and so not in that of running."""
    names = [counter.name for counter in counters]
    is_sorted_by_name = len(set(names)) >= _MIN_SORTED_ROWS and names == sorted(names)
    return is_sorted_by_name or _is_sorted_by_time(counters)


def completions(cut_name: str, sorted_names: Sequence[str]) -> list[str]:
    """Returns the names that start with what is left of a name that was cut."""
    prefix = cut_name.removesuffix(CUT_MARK)
    start = end = bisect_left(sorted_names, prefix)
    while end < len(sorted_names) and sorted_names[end].startswith(prefix):
        end += 1
    return list(sorted_names[start:end])


def has_same_type(counter: Counter, op: Op) -> bool:
    """Says whether the counter's type, which may be cut, is that of the op."""
    if counter.type.endswith(CUT_MARK):
        return op.type.startswith(counter.type.removesuffix(CUT_MARK))
    return op.type == counter.type


def has_time(op: Op) -> bool:
    """Says whether the execution graph states a time for the op."""
    return op.details.get("microseconds", "").isdecimal()


class _OpIndex:
    """Finds the ops of a graph that a counter may be."""

    def __init__(self, graph: Graph) -> None:
        self._ops = graph.ops
        self._positions_by_name: dict[str, list[int]] = {}
        for position, op in enumerate(graph.ops):
            self._positions_by_name.setdefault(op.name, []).append(position)
        self._sorted_names = sorted(self._positions_by_name)
        self._cache: dict[tuple[str, str, str], tuple[int, ...]] = {}
        """Many counters may have been cut to the same name, type and kernel."""

    def candidates(self, counter: Counter) -> tuple[int, ...]:
        """Returns the positions of the ops with its name. It prefers those with a time and its kernel."""
        key = counter.name, counter.type, counter.kernel
        if key not in self._cache:
            positions = self._with_name(counter)
            positions = [position for position in positions if has_time(self._ops[position])] or positions
            positions = [
                position for position in positions if self._has_kernel(position, counter)
            ] or positions
            self._cache[key] = tuple(positions)
        return self._cache[key]

    def _has_kernel(self, position: int, counter: Counter) -> bool:
        return self._ops[position].details.get("kernel", "").endswith(f"/{counter.kernel}")

    def _with_name(self, counter: Counter) -> list[int]:
        if counter.name in self._positions_by_name or not counter.name.endswith(CUT_MARK):
            return self._positions_by_name.get(counter.name, [])
        positions = []
        for name in completions(counter.name, self._sorted_names):
            if len(name) >= len(counter.name):  # A shorter name would not have been cut.
                positions += self._positions_by_name[name]
        return [position for position in sorted(positions) if has_same_type(counter, self._ops[position])]


def _follows_graph_order(candidates: Sequence[tuple[int, ...]]) -> bool:
    """Says whether the counters that have only one candidate are nearly all in the order of the graph."""
    sure_positions = [positions[0] for positions in candidates if len(positions) == 1]
    inversions = sum(earlier > later for earlier, later in pairwise(sure_positions))
    return inversions <= len(sure_positions) // _MATCHES_PER_INVERSION


def match_by_name(graph: Graph, counters: Sequence[Counter], *, in_run_order: bool) -> NameMatches:
    """Matches counters to the graph of their own process.

    Counters whose names were cut to the same go by their order, if that is the order of running.
    """
    op_index = _OpIndex(graph)
    candidates = [op_index.candidates(counter) for counter in counters]
    can_use_order = in_run_order and _follows_graph_order(candidates)
    counters_by_candidates: dict[tuple[int, ...], list[int]] = {}
    for index, positions in enumerate(candidates):
        counters_by_candidates.setdefault(positions, []).append(index)

    matches = NameMatches(positions=[None] * len(counters), ambiguous=set())
    taken: set[int] = set()
    for positions, indexes in counters_by_candidates.items():
        can_pair = len(positions) == len(indexes) and (can_use_order or len(positions) == 1)
        if can_pair and taken.isdisjoint(positions):
            taken.update(positions)
            for index, position in zip(indexes, positions, strict=True):
                matches.positions[index] = position
        elif positions:
            matches.ambiguous.update(indexes)
    return matches


def _alignment_key(name: str, layer_type: str) -> str:
    """Returns the part of a layer's type and name that is the same in each process, even if it is cut."""
    if layer_type == "Reorder":
        return layer_type
    printed_name = name.removesuffix(CUT_MARK)[:_PRINTED_LENGTH]
    return layer_type[:_PRINTED_LENGTH] + _SERIAL_NUMBER.sub("", printed_name)[:_COMPARED_LENGTH]


def _align(graph: Graph, counters: Sequence[Counter]) -> list[int | None]:
    """Returns each counter's op along the longest common subsequence of the two."""
    counter_keys = [_alignment_key(counter.name, counter.type) for counter in counters]
    op_keys = [_alignment_key(op.name, op.type) for op in graph.ops]
    positions: list[int | None] = [None] * len(counters)
    for tag, counter_start, counter_end, op_start, op_end in Indel.opcodes(counter_keys, op_keys).as_list():
        if tag == "equal":
            positions[counter_start:counter_end] = range(op_start, op_end)
    return positions


def match_by_order(graph: Graph, counters: Sequence[Counter]) -> list[int | None] | None:
    """Returns each counter's op in a graph of another process, where generated names have other numbers.

    Returns None unless each contraction matches, and nearly all else: `benchmark_app` adds a conversion for
    an image.
    """
    positions = _align(graph, counters)
    contractions = {position for position, op in enumerate(graph.ops) if kind_of_op(op.type) in CONTRACTIONS}
    unmatched = sum(
        position is None and counter.type != "Reorder"
        for counter, position in zip(counters, positions, strict=True)
    )
    if (
        contractions.issubset(positions)
        and unmatched <= _MAX_UNMATCHED + len(counters) * _MAX_UNMATCHED_SHARE
    ):
        return positions
    return None


def complete_cut_names(counters: Sequence[Counter], model: Graph) -> list[Counter]:
    """Completes a name that was cut if only one node of the model, and only one counter, starts with it."""
    node_names = sorted(op.name for _, op in model.walk())
    counter_names = [counter.name for counter in counters if counter.type != "Reorder"]
    completed = []
    for counter in counters:
        if counter.name.endswith(CUT_MARK) and counter.type != "Reorder":
            whole_names = completions(counter.name, node_names)
            if len(whole_names) == 1 and counter_names.count(counter.name) == 1:
                counter = counter._replace(name=whole_names[0])
        completed.append(counter)
    return completed


def merge_same_names(counters: Sequence[Counter]) -> list[Counter]:
    """Makes one counter of those with the same name and type, which only their order would tell apart."""
    groups: dict[tuple[str, str], list[Counter]] = {}
    for counter in counters:
        groups.setdefault((counter.name, counter.type), []).append(counter)
    merged = []
    for group in groups.values():
        kernels = sorted({counter.kernel for counter in group})
        merged.append(group[0]._replace(kernel="+".join(kernels), ms=sum(counter.ms for counter in group)))
    return merged
