"""What a mismatch means: which tensors to look at, and whether an op is wrong or only rounds."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.tolerances import Array, Tolerance, default_rtol, epsilon
from opblame.analysis.results.runs import OutputRow
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH
from opblame.model.def_use import DefUse
from opblame.model.dtypes import BF16, F16, is_sequence, is_text, is_whole
from opblame.model.graph import Graph
from opblame.model.op_kinds import may_draw_random_numbers

_NARROW = {dtype.name: dtype.numpy for dtype in (F16, BF16)}
_AS_SENSITIVE = 0.1
"""An op is only ill-conditioned if a nudge to its inputs moves its result this share of the error."""
_QUANTISING = re.compile("QLinear|(Dynamic|Fake)?Quantize")
_FEW_LEVELS = 0.05
_NUDGE = 4
"""In units of the last place."""


def fusions(capture: Capture) -> dict[str, frozenset[str]]:
    """For each node in a launch, all that run as one with it."""
    found: dict[str, frozenset[str]] = {}
    for launch in capture.launches:
        names = frozenset(() if launch.inserted else (capture.nodes[node].name for node in launch.nodes))
        for name in names:
            found[name] = found[name] | names if name in found else names
    return found


def between_launches(def_use: DefUse, order: list[int], fused: Mapping[str, frozenset[str]]) -> Iterator[str]:
    """The tensors that exist in memory anyway, so that a look at them need not change a fusion."""
    for index in order:
        op = def_use.ops[index]
        group = fused.get(op.name, frozenset())
        for name in op.outputs:
            consumers = (def_use.ops[other].name for other in def_use.consumers(name))
            if name in def_use.graphs[index].outputs or not group.issuperset(consumers):
                yield name


def random_ops(graph: Graph) -> set[str]:
    """The nodes that may draw random numbers."""
    return {op.name for op in graph.ops if may_draw_random_numbers(op.type)}


def tensors_behind(nodes: Collection[str], graph: Graph) -> set[str]:
    """All that those nodes' results reach."""
    found: set[str] = set()
    for op in graph.ops:
        if op.name in nodes or not found.isdisjoint(op.inputs):
            found.update(op.outputs)
    return found


def refused_fusions(
    before: Mapping[str, frozenset[str]], after: Mapping[str, frozenset[str]], present: Collection[str]
) -> list[str]:
    """The nodes that were fused otherwise once tensors were exposed. `present` are those of that model."""
    return [
        name
        for name, group in before.items()
        if name in after and {n for n in group if n in present} != after[name]
    ]


def narrow_type(capture: Capture, names: Collection[str], result: Array) -> str | None:
    """The float in which the runtime says that it computes those nodes, if that is a narrow one."""
    graph = capture.graph(GRAPH) or Graph()
    details = {op.line: op.details for _, op in graph.walk()}
    stated = [capture.about.settings.get("precision")]
    for launch in capture.launches:
        if launch.site and any(capture.nodes[node].name in names for node in launch.nodes):
            stated.append(details.get(launch.site.line, {}).get("precision"))
    if "f32" in stated and result.dtype == np.float64 and not _NARROW.keys() & set(stated):
        return "float32"
    return next((_NARROW[name] for name in stated if name in _NARROW), None)


def is_right_in(dtype: str, expected: Array, actual: Array) -> bool:
    """Whether a result is as right as one can be whose terms were rounded to that type."""
    if is_sequence(expected) or is_text(expected.dtype):
        return False
    sizes = np.abs(np.nan_to_num(expected.astype(complex), posinf=0, neginf=0))
    rtol, typical = default_rtol(dtype), float(np.sqrt(np.mean(np.square(sizes))))
    return compare_arrays("", expected, actual, Tolerance(rtol, rtol * typical))["ok"]


def is_rounded_level(row: OutputRow, actual: Array, types: Collection[str]) -> bool:
    """Whether a quantised result is off by one level in a few places. Truncating would be so in half."""
    quantises = is_whole(actual.dtype) and any(_QUANTISING.match(kind) for kind in types)
    return quantises and row["max_error"] == 1 and row["wrong"] <= max(1, _FEW_LEVELS * actual.size)


def independent_sets(groups: Sequence[frozenset[str]], def_use: DefUse) -> list[list[frozenset[str]]]:
    """Sorts groups of nodes into a few sets in which none feeds another, so that one piece can hold a set."""
    neighbours: dict[str, set[str]] = {op.name: {op.name} for op in def_use.ops}
    for op, producers in zip(def_use.ops, def_use.predecessors, strict=True):
        for producer in producers:
            neighbours[op.name].add(def_use.ops[producer].name)
            neighbours[def_use.ops[producer].name].add(op.name)
    sets: list[list[frozenset[str]]] = []
    near: list[set[str]] = []
    for group in groups:
        index = next((at for at, taken in enumerate(near) if taken.isdisjoint(group)), len(sets))
        if index == len(sets):
            sets.append([])
            near.append(set())
        sets[index].append(group)
        near[index].update(*(neighbours.get(name, ()) for name in group))
    return sets


def nudged(array: Array, random: np.random.Generator, narrow: str | None) -> Array:
    if is_whole(array.dtype) or is_text(array.dtype) or is_sequence(array):
        return array
    steps = _NUDGE * epsilon(narrow or array.dtype.name) * random.uniform(-1, 1, array.shape)
    with np.errstate(all="ignore"):
        return np.asarray(array.astype(complex if array.dtype.kind == "c" else float) * (1 + steps)).astype(
            array.dtype
        )


def is_ill_conditioned(local: OutputRow, redone: Array, shaken: Array, tolerance: Tolerance) -> bool:
    """`local` sets the op against the reference on equal inputs. `shaken` is the reference on nudged ones."""
    moved = compare_arrays(local["name"], redone, shaken, tolerance)
    by_size = (moved["max_error"] or 0) >= _AS_SENSITIVE * (local["max_error"] or np.inf)
    return not moved["ok"] and by_size and moved["wrong"] >= _AS_SENSITIVE * local["wrong"]
