"""Finds the same workload in several runs of a program."""

import math
from collections.abc import Sequence

from opblame.model.program import Program, Workload

_MAX_SIZE_RATIO = 2
"""Among several workloads of a model, two are the same only if their mean sizes are within this factor."""

Matched = list[Workload | None]
"""This has one workload in each run, or None where a run lacks it."""


def _size_distance(a: Workload, b: Workload) -> float:
    return abs(math.log((a.mean_size + 1) / (b.mean_size + 1), _MAX_SIZE_RATIO))


def _renamed_models(known: Sequence[Workload], others: Sequence[Workload]) -> dict[str, str]:
    """Gives the name of a known model to another, if each is the only one that the other run lacks."""
    known_models = {workload.model for workload in known}
    other_models = {workload.model for workload in others}
    only_known = known_models - other_models
    only_other = other_models - known_models
    if len(only_known) == len(only_other) == 1:
        return {only_other.pop(): only_known.pop()}
    return {}


def _pairs(known: Sequence[Workload], others: Sequence[Workload]) -> dict[int, Workload]:
    """Returns the workload among `others` that each of `known` is, by its position. The nearest go first."""
    renamed = _renamed_models(known, others)
    known_kinds = [(each.model, each.phase) for each in known]
    other_kinds = [(renamed.get(each.model, each.model), each.phase) for each in others]
    candidates = []
    for position, kind in enumerate(known_kinds):
        are_only_ones = known_kinds.count(kind) == other_kinds.count(kind) == 1
        for index, other in enumerate(others):
            distance = _size_distance(known[position], other)
            if other_kinds[index] == kind and (distance < 1 or are_only_ones):
                candidates.append((known[position].ranges != other.ranges, distance, position, index))
    pairs: dict[int, int] = {}
    for *_, position, index in sorted(candidates):
        if position not in pairs and index not in pairs.values():
            pairs[position] = index
    return {position: others[index] for position, index in pairs.items()}


def first_of(matched: Matched) -> Workload:
    """Returns the workload of the first run that has it."""
    return next(filter(None, matched))


def match_workloads(programs: Sequence[Program]) -> list[Matched]:
    """Returns every workload of these runs once."""
    rows: list[Matched] = []
    for number, program in enumerate(programs):
        pairs = _pairs(list(map(first_of, rows)), program.workloads)
        for position, row in enumerate(rows):
            row.append(pairs.get(position))
        paired = set(map(id, pairs.values()))
        rows += [[*[None] * number, each] for each in program.workloads if id(each) not in paired]
    return rows
