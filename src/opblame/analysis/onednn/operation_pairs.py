"""Pairs the operations of logs by what they compute, and never by how.

One problem can run in several ways, each with its own implementation or layouts. Each is a variant here.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from opblame.analysis.changes.pairs import Measure, Pair, Sides, combine, differences
from opblame.analysis.onednn.naming import describe, implementation, is_reference, precision, reorder_layouts
from opblame.analysis.onednn.problem_keys import ProblemKeys, in_any_precision
from opblame.analysis.onednn.work import written_bytes
from opblame.analysis.results.changes import Cause
from opblame.analysis.totals import notes_of
from opblame.model.library_log import Log, Operation
from opblame.model.notes import prefixed
from opblame.model.sums import summed
from opblame.tools.onednn.memory_descriptors import describe_layouts
from opblame.tools.onednn.problem import Problem, problem_of
from opblame.tools.onednn.records import is_stale

_MIN_STEADY_CALLS = 3
"""An operation needs this many calls after its first, or its fastest time says too little."""
_FAULT_MS_PER_BYTE = 0.65e-6
"""Page faults cost 2.7 microseconds a page, as measured on a virtual machine."""
_ALWAYS_MAPPED_BYTES = 32 << 20
"""glibc maps a larger buffer anew every time. Whether it keeps a smaller one differs between processes."""
_MIN_COMMON_SHARE = 0.5
"""The mix of variants only matters if those that both sides have make more than this share of the calls."""
_MIN_MIX_SHIFT = 0.1
"""The mix has changed if the shares of those variants moved by more than this in all."""

_PRECISION_ATTRIBUTES = ("fpmath", "acc-mode")
_RUN_TRAITS = ("version", "isa", "threads", "runtime", "gpu")


class _Variant(NamedTuple):
    """A logged operation, with the problem that it solves."""

    operation: Operation
    problem: Problem
    position: int = 0
    """The operation has this place in its log."""


_VariantsByRun = dict[int, list[_Variant]]
"""The variants of one problem, by the index of the log that has them. A's logs come first."""


@dataclass(slots=True)
class OperationPair(Pair):
    """A pair that stands for one problem of oneDNN."""

    operations: tuple[list[Operation], list[Operation]] = ([], [])
    """A's operations and B's. Of those from one run, the slowest comes first."""
    threads: int = 1

    def page_fault_ms(self) -> float:
        a_operations, b_operations = self.operations
        a_call = a_operations[0].call
        b_call = b_operations[0].call
        if is_reference(a_call) != is_reference(b_call):
            return 0.0  # A change to or from a reference kernel needs no other explanation.
        size = written_bytes(b_call, problem_of(b_call))
        if size > _ALWAYS_MAPPED_BYTES:
            return 0.0
        return size * _FAULT_MS_PER_BYTE / math.sqrt(self.threads)


def _measure(operation: Operation) -> Measure:
    # The arguments are positional, since this runs for each of a log's very many operations.
    first_ms = operation.first_ms / operation.first_calls
    if operation.fastest_ms is None or operation.median_ms is None:  # It has only first calls.
        return Measure(operation.ms, operation.calls, first_ms, first_ms, first_ms, False)
    is_steady = operation.calls - operation.first_calls >= _MIN_STEADY_CALLS
    return Measure(
        operation.ms, operation.calls, operation.fastest_ms, operation.median_ms, first_ms, is_steady
    )


def _implementation(variant: _Variant) -> str:
    return implementation(variant.operation.call)


def _layout(variant: _Variant) -> str:
    call = variant.operation.call
    return reorder_layouts(call) if call.kind == "reorder" else describe_layouts(call.tensors)


def _precision(variant: _Variant) -> str:
    attributes = variant.problem.attributes or ()
    modes = [f"{name}:{value}" for name, value in attributes if name in _PRECISION_ATTRIBUTES]
    return " ".join([precision(variant.problem), *modes]).strip()


def _precision_without_bias(variant: _Variant) -> str:
    return _precision(_Variant(variant.operation, variant.problem._replace(bias=None)))


def _layouts_by_tensor(text: str) -> dict[str, str]:
    """Parses a text such as `src:abcd dst:acdb`."""
    by_tensor = {}
    for word in text.split():
        tensor, _, layout = word.partition(":")
        by_tensor[tensor] = layout
    return by_tensor


def _are_same_layouts(a: str, b: str) -> bool:
    """Says whether the tensors that both texts name have equal layouts. Versions list different tensors."""
    if ":" not in a:  # A reorder's layouts have no names.
        return False
    a_layouts = _layouts_by_tensor(a)
    b_layouts = _layouts_by_tensor(b)
    return all(a_layouts[tensor] == b_layouts[tensor] for tensor in a_layouts.keys() & b_layouts.keys())


def _comparable_traits(variants: Sequence[_Variant]) -> dict[str, Callable[[_Variant], str]]:
    """Returns, by kind of cause, a function that reads that trait of a variant."""
    traits: dict[str, Callable[[_Variant], str]] = {}
    if not any(is_stale(variant.operation.call) for variant in variants):
        traits["implementation"] = _implementation
        traits["layout"] = _layout
    does_bias_differ = len({variant.problem.bias for variant in variants}) > 1
    traits["precision"] = _precision if does_bias_differ else _precision_without_bias
    return traits


def _causes(a: Sequence[_Variant], b: Sequence[_Variant]) -> Iterator[Cause]:
    """Yields a cause for each trait that both sides state, and in which they differ."""
    for kind, read_trait in _comparable_traits([*a, *b]).items():
        a_values = dict.fromkeys(map(read_trait, a))
        b_values = dict.fromkeys(map(read_trait, b))
        if a_values.keys() == b_values.keys() or "" in a_values or "" in b_values:
            continue
        a_text = ", ".join(a_values)
        b_text = ", ".join(b_values)
        if kind == "layout" and len(a_values) == len(b_values) == 1 and _are_same_layouts(a_text, b_text):
            continue
        yield {"kind": kind, "a": a_text, "b": b_text}


def _call_shares(variants: Sequence[_Variant]) -> dict[tuple[str, str], float]:
    """Returns the share of a side's calls that each implementation and layout has."""
    calls = summed(
        ((_implementation(variant), _layout(variant)), variant.operation.calls) for variant in variants
    )
    total = sum(calls.values())
    return {way: count / total for way, count in calls.items()}


def _has_mix_changed(a: Sequence[_Variant], b: Sequence[_Variant]) -> bool:
    """Says whether the variants that both sides have make most of one side's calls, in other shares."""
    if len(a) == len(b) == 1:
        return False
    a_shares = _call_shares(a)
    b_shares = _call_shares(b)
    common = a_shares.keys() & b_shares.keys()
    common_share = max(sum(a_shares[way] for way in common), sum(b_shares[way] for way in common))
    shift = sum(abs(a_shares[way] - b_shares[way]) for way in common)
    return common_share > _MIN_COMMON_SHARE and shift > _MIN_MIX_SHIFT


def _are_same_call(a: Sequence[_Variant], b: Sequence[_Variant]) -> bool:
    return len(a) == len(b) == 1 and a[0].operation.call == b[0].operation.call


def _make_pair(variants_by_run: _VariantsByRun, a_run_count: int, threads: int) -> Pair:
    """Makes the pair of one problem."""
    a_variants: list[_Variant] = []
    b_variants: list[_Variant] = []
    a_measures = []
    b_measures = []
    for run, variants in variants_by_run.items():
        if len(variants) > 1:
            variants.sort(key=lambda variant: -variant.operation.ms)
        measure = combine([_measure(variant.operation) for variant in variants])
        if run < a_run_count:
            a_variants.extend(variants)
            a_measures.append(measure)
        else:
            b_variants.extend(variants)
            b_measures.append(measure)

    causes: list[Cause] = []
    is_mixed = False
    has_one_precision = True
    if a_variants and b_variants and not _are_same_call(a_variants, b_variants):
        causes = list(_causes(a_variants, b_variants))
        is_mixed = _has_mix_changed(a_variants, b_variants)
        has_one_precision = all(cause["kind"] != "precision" for cause in causes)

    leader = (b_variants or a_variants)[0]
    a_operations = [variant.operation for variant in a_variants]
    b_operations = [variant.operation for variant in b_variants]
    return OperationPair(
        name=describe(leader.operation.call, leader.problem, typed=has_one_precision),
        type=leader.problem.kind,
        a=a_measures,
        b=b_measures,
        causes=causes,
        is_mixed=is_mixed,
        operations=(a_operations, b_operations),
        threads=threads,
    )


def _count_precision_changes(keys: Iterable[Problem], pairs: Sequence[Pair]) -> int:
    """Counts the problems that only one side has, and that `--any-type` would match."""
    only_in_a = set()
    only_in_b = set()
    for key, pair in zip(keys, pairs, strict=True):
        if not pair.b:
            only_in_a.add(in_any_precision(key))
        elif not pair.a:
            only_in_b.add(in_any_precision(key))
    return len(only_in_a & only_in_b)


def _run_traits(logs: Sequence[Log]) -> dict[str, str]:
    """Returns what a side's logs state about the whole run, with all the values where they differ."""
    stated = [{"version": "".join(log.about.versions.values()), **log.about.settings} for log in logs]
    traits = {}
    for kind in _RUN_TRAITS:
        distinct_values = dict.fromkeys(settings[kind] for settings in stated if settings.get(kind))
        traits[kind] = "; ".join(distinct_values)
    return traits


def _distinct_forms(runs: Sequence[list[_Variant]]) -> list[Problem]:
    """Returns one problem for each combination of kind, types and attributes."""
    forms = {
        (problem.kind, problem.types, problem.attributes): problem
        for variants in runs
        for _, problem, _ in variants
    }
    return list(forms.values())


def pair_operations(a: Sequence[Log], b: Sequence[Log], any_type: bool = False) -> Sides:
    """Returns a pair for each problem in the logs of two sides. `any_type` matches across precisions."""
    logs = [*a, *b]
    cached_problem_of = cache(problem_of)  # Most calls are on both sides.
    runs = []
    for log in logs:
        runs.append(
            [
                _Variant(operation, cached_problem_of(operation.call), position)
                for position, operation in enumerate(log.operations)
                if operation.calls
            ]
        )

    keys = ProblemKeys(_distinct_forms(runs), any_type)
    variants_by_key: dict[Problem, _VariantsByRun] = {}
    for run, variants in enumerate(runs):
        for variant in variants:
            variants_by_key.setdefault(keys.key(variant.problem), {}).setdefault(run, []).append(variant)
    threads = min(log.about.threads or 1 for log in logs)
    pairs = []
    for variants_by_run in variants_by_key.values():
        pair = _make_pair(variants_by_run, len(a), threads)
        pair.launches = (
            [variant.position for variant in variants_by_run.get(0, ())],
            [variant.position for variant in variants_by_run.get(len(logs) - 1, ())],
        )
        pairs.append(pair)

    notes = list(keys.notes())
    if not any_type:
        count = _count_precision_changes(variants_by_key.keys(), pairs)
        if count:
            notes.append(
                f"{count:,} removed and added operations differ only in precision; --any-type matches them"
            )
    for log in logs:
        notes += prefixed(log.about.model, notes_of(log.about))
    return Sides(pairs, causes=differences(_run_traits(a), _run_traits(b)), notes=notes)
