"""Pairs the operations of logs by what they compute, and never by how."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from opblame.analysis.changes.pairs import Measure, Pair, Sides, differences, together
from opblame.analysis.onednn.naming import describe, implementation, is_reference, precision, reorder_layouts
from opblame.analysis.onednn.work import written_bytes
from opblame.analysis.results.changes import Cause
from opblame.analysis.totals import notes_of
from opblame.model.library_log import Log, Operation
from opblame.model.notes import prefixed
from opblame.model.sums import summed
from opblame.tools.onednn.memory_descriptors import layouts
from opblame.tools.onednn.problem import QUANTISING, Problem, problem_of
from opblame.tools.onednn.records import is_stale

_STEADY_CALLS = 3
_FAULT_MS_PER_BYTE = 0.65e-6
"""2.7 microseconds a page, as measured on a virtual machine."""
_ALWAYS_MAPPED = 32 << 20
"""glibc maps a larger buffer anew every time. Whether it keeps a smaller one differs between processes."""
_SCALES = ("oscale", "scales")

_Found = tuple[Operation, Problem]


@dataclass(slots=True)
class OperationPair(Pair):
    operations: tuple[list[Operation], list[Operation]] = ([], [])
    """Of A and of B. In each run, the slowest comes first."""
    threads: int = 1

    def fault_ms(self) -> float:
        """A change to or from a reference kernel needs no other explanation."""
        old, new = self.operations[0][0].call, self.operations[1][0].call
        size = written_bytes(new, problem_of(new))
        if size > _ALWAYS_MAPPED or is_reference(old) != is_reference(new):
            return 0.0
        return size * _FAULT_MS_PER_BYTE / math.sqrt(self.threads)


def _unscaled(problem: Problem, names: Sequence[str]) -> Problem:
    return problem._replace(
        attributes=problem.attributes and tuple(p for p in problem.attributes if p[0] not in names)
    )


def _untyped_post_op(item: str) -> str:
    name, *parts = item.split(":")
    if name == "sum":  # Its scale, zero point and type are those of the quantised result.
        return name
    return ":".join([name, *parts[1:]]) if name.startswith("binary_") else item


def _in_any_precision(problem: Problem) -> Problem:
    """PyTorch logs a float op as `forward_training` even under `no_grad`, but no quantised one."""
    problem = _unscaled(problem, QUANTISING)
    attributes = problem.attributes and tuple(
        (name, "+".join(map(_untyped_post_op, value.split("+"))) if name == "post-ops" else value)
        for name, value in problem.attributes
    )
    direction = "forward" if problem.direction.startswith("forward") else problem.direction
    return problem._replace(direction=direction, attributes=attributes)


def _keying(problems: Sequence[Problem], any_type: bool, notes: list[str]) -> Callable[[Problem], Problem]:
    """What one side's format does not say cannot be matched on."""
    typeless = {problem.kind for problem in problems if problem.types is None}
    bare = any(problem.attributes is None for problem in problems)
    spellings = {
        (each.kind, name) for each in problems for name, _ in each.attributes or () if name in _SCALES
    }
    respelled = {kind for kind, name in spellings if name == "oscale" and (kind, "scales") in spellings}
    if typeless and any(problem.types and problem.kind in typeless for problem in problems):
        notes.append(f"one log has no data types for {', '.join(sorted(typeless))}, which match on the rest")
    if bare and any(problem.attributes for problem in problems):
        notes.append("one log's format has no attributes, so operations match on the rest")

    def key(problem: Problem) -> Problem:
        if not (any_type or typeless or respelled or bare):
            return problem
        if any_type or problem.kind in typeless:
            problem = problem._replace(types=None, bias=problem.bias and "")
        if any_type:
            problem = _in_any_precision(problem)
        elif problem.kind in respelled and any(name in _SCALES for name, _ in problem.attributes or ()):
            rest = _unscaled(problem, _SCALES)  # 3.0 replaced the output's scales with each argument's.
            problem = rest._replace(attributes=(*(rest.attributes or ()), ("scales", "")))
        return problem._replace(attributes=None) if bare else problem

    return key


def _measure(each: Operation) -> Measure:
    first, later = each.first_ms / each.first_calls, each.calls - each.first_calls
    if each.fastest_ms is None or each.median_ms is None:
        return Measure(each.ms, each.calls, first, first, first, False)
    return Measure(each.ms, each.calls, each.fastest_ms, each.median_ms, first, later >= _STEADY_CALLS)


def _precision(found: _Found) -> str:
    extras = [
        f"{name}:{value}" for name, value in found[1].attributes or () if name in ("fpmath", "acc-mode")
    ]
    return " ".join([precision(found[1]), *extras]).strip()


def _precision_but_bias(found: _Found) -> str:
    return _precision((found[0], found[1]._replace(bias=None)))


def _layout(found: _Found) -> str:
    call = found[0].call
    return reorder_layouts(call) if call.kind == "reorder" else layouts(call.tensors)


def _same_layouts(a: str, b: str) -> bool:
    """Versions differ in which tensors they list."""
    left, right = (dict(word.partition(":")[::2] for word in text.split()) for text in (a, b))
    return ":" in a and all(left[name] == right[name] for name in left.keys() & right.keys())


def _causes(a: Sequence[_Found], b: Sequence[_Found]) -> Iterator[Cause]:
    traits: dict[str, Callable[[_Found], str]] = {
        "implementation": lambda found: implementation(found[0].call),
        "layout": _layout,
        "precision": _precision,
    }
    if any(is_stale(found[0].call) for found in (*a, *b)):
        traits = {"precision": _precision}
    if len({problem.bias for _, problem in (*a, *b)}) == 1:
        traits["precision"] = _precision_but_bias
    for kind, trait in traits.items():
        left, right = (dict.fromkeys(map(trait, side)) for side in (a, b))
        if left.keys() != right.keys() and "" not in (*left, *right):
            texts = ", ".join(left), ", ".join(right)
            if not (kind == "layout" and len(left) == len(right) == 1 and _same_layouts(*texts)):
                yield {"kind": kind, "a": texts[0], "b": texts[1]}


def _is_mixed(a: Sequence[_Found], b: Sequence[_Found]) -> bool:
    """The ways that both sides have are most of its calls on one, and their shares differ."""
    if len(a) + len(b) < 3:
        return False
    left, right = (
        summed(((implementation(f[0].call), _layout(f)), f[0].calls) for f in side) for side in (a, b)
    )
    shares = [
        (left[way] / sum(left.values()), right[way] / sum(right.values()))
        for way in left.keys() & right.keys()
    ]
    kept = max(map(sum, zip(*shares, strict=True)), default=0)
    return kept > 0.5 and sum(abs(old - new) for old, new in shares) > 0.1


def _circumstances(logs: Sequence[Log]) -> dict[str, str]:
    stated = [{"version": "".join(log.about.versions.values()), **log.about.settings} for log in logs]
    kinds = ("version", "isa", "threads", "runtime", "gpu")
    return {
        kind: "; ".join(dict.fromkeys(facts[kind] for facts in stated if facts.get(kind))) for kind in kinds
    }


def _pair(runs: dict[int, list[_Found]], first_of_b: int, threads: int) -> Pair:
    pair = OperationPair("", "", [], [], operations=([], []), threads=threads)
    old: list[_Found] = []
    new: list[_Found] = []
    for run, entries in runs.items():
        is_new = run >= first_of_b
        if len(entries) > 1:
            entries.sort(key=lambda entry: -entry[0].ms)
        (pair.b if is_new else pair.a).append(together([_measure(each) for each, _ in entries]))
        (new if is_new else old).extend(entries)
        pair.operations[is_new].extend([entry[0] for entry in entries])
    if old and new and not (len(old) == len(new) == 1 and old[0][0].call == new[0][0].call):
        pair.causes, pair.is_mixed = list(_causes(old, new)), _is_mixed(old, new)
    operation, problem = (new or old)[0]
    typed = not pair.causes or all(cause["kind"] != "precision" for cause in pair.causes)
    pair.name, pair.type = describe(operation.call, problem, typed=typed), problem.kind
    return pair


def _differing_in_precision(problems: Iterable[Problem], pairs: Sequence[Pair]) -> int:
    loose = _keying([], True, [])
    alone = [
        (loose(problem), bool(p.a)) for problem, p in zip(problems, pairs, strict=True) if not (p.a and p.b)
    ]
    return len({key for key, is_old in alone if is_old} & {key for key, is_old in alone if not is_old})


def pair_operations(a: Sequence[Log], b: Sequence[Log], any_type: bool = False) -> Sides:
    logs, notes = [*a, *b], list[str]()
    problem_in = cache(problem_of)  # Most calls are on both sides.
    found = [[(each, problem_in(each.call)) for each in log.operations if each.calls] for log in logs]
    forms = {(each.kind, each.types, each.attributes): each for run in found for _, each in run}
    key = _keying(list(forms.values()), any_type, notes)
    groups: dict[Problem, dict[int, list[_Found]]] = {}
    for run, operations in enumerate(found):
        for entry in operations:
            groups.setdefault(key(entry[1]), {}).setdefault(run, []).append(entry)
    threads = min(log.about.threads or 1 for log in logs)
    pairs = [_pair(runs, len(a), threads) for runs in groups.values()]
    if not any_type and (count := _differing_in_precision(groups, pairs)):
        notes.append(
            f"{count:,} removed and added operations differ only in precision; --any-type matches them"
        )
    notes += [note for log in logs for note in prefixed(log.about.model, notes_of(log.about))]
    return Sides(pairs, differences(_circumstances(a), _circumstances(b)), notes)
