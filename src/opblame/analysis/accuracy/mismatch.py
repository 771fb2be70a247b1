"""Says what a mismatch means: which tensors to look at, and whether an op is wrong or only rounds."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.tolerances import Array, Tolerance, default_rtol, epsilon
from opblame.analysis.results.runs import OutputRow
from opblame.model.capture import About, Capture
from opblame.model.compilation import GRAPH
from opblame.model.def_use import DefUse
from opblame.model.dtypes import BF16, F16, is_integral, is_sequence, is_text
from opblame.model.graph import Graph
from opblame.model.op_kinds import may_draw_random_numbers

_NARROW_FLOATS = {dtype.name: dtype.numpy for dtype in (F16, BF16)}
"""numpy's name for each 16-bit float, by the name that a runtime gives it."""
_MIN_SENSITIVITY = 0.1
"""An op is only ill-conditioned if a nudge to its inputs moves its result by this share of the error."""
_QUANTISING_OP = re.compile("QLinear|(Dynamic|Fake)?Quantize")
"""Matches the start of the type of an op that rounds its result to integer levels."""
_MAX_ROUNDED_SHARE = 0.05
"""Rounding may put this share of quantised values on the next level. Truncating would put half there."""
_NUDGE_ULPS = 4
"""A nudge moves each input by up to this many units in the last place."""


def fusions(capture: Capture) -> dict[str, frozenset[str]]:
    """Returns, for each node that a launch computes, all the nodes that run as one with it."""
    fused_with: dict[str, frozenset[str]] = {}
    for launch in capture.launches:
        if launch.inserted:
            continue
        names = frozenset(capture.nodes[node].name for node in launch.nodes)
        for name in names:
            if name in fused_with:
                fused_with[name] |= names
            else:
                fused_with[name] = names
    return fused_with


def tensors_between_launches(
    def_use: DefUse, order: list[int], fused: Mapping[str, frozenset[str]]
) -> Iterator[str]:
    """Yields the tensors that exist in memory anyway, so that a look at them need not change a fusion."""
    for index in order:
        op = def_use.ops[index]
        fusion = fused.get(op.name, frozenset())
        for tensor in op.outputs:
            consumers = (def_use.ops[consumer].name for consumer in def_use.consumers(tensor))
            if tensor in def_use.graphs[index].outputs or not fusion.issuperset(consumers):
                yield tensor


def random_ops(graph: Graph) -> set[str]:
    """Returns the names of the nodes that may draw random numbers."""
    return {op.name for op in graph.ops if may_draw_random_numbers(op.type)}


def tensors_downstream_of(nodes: Collection[str], graph: Graph) -> set[str]:
    """Returns the results of these nodes, and every tensor that depends on one."""
    dependent: set[str] = set()
    for op in graph.ops:
        if op.name in nodes or not dependent.isdisjoint(op.inputs):
            dependent.update(op.outputs)
    return dependent


def changed_fusions(
    before: Mapping[str, frozenset[str]], after: Mapping[str, frozenset[str]], present: Collection[str]
) -> list[str]:
    """Returns the nodes whose fusion changed once tensors were exposed as outputs.

    `present` has the nodes of the model in which they were exposed. The others do not count.
    """
    changed = []
    for name, old_fusion in before.items():
        if name not in after:
            continue
        expected_fusion = {node for node in old_fusion if node in present}
        if after[name] != expected_fusion:
            changed.append(name)
    return changed


def _stated_precisions(capture: Capture, names: Collection[str]) -> list[str | None]:
    """Returns the precision that the runtime states for the whole run, and for each launch of these nodes."""
    graph = capture.graph(GRAPH) or Graph()
    details_by_line = {op.line: op.details for _, op in graph.walk()}
    precisions = [capture.about.settings.get("precision")]
    for launch in capture.launches:
        if launch.site and any(capture.nodes[node].name in names for node in launch.nodes):
            precisions.append(details_by_line.get(launch.site.line, {}).get("precision"))
    return precisions


def states_narrow_precision(about: About) -> bool:
    """Says whether the runtime says that it computes the whole model in a narrow float."""
    return about.settings.get("precision") in _NARROW_FLOATS


def narrow_type(capture: Capture, names: Collection[str], result: Array) -> str | None:
    """Returns the float in which the runtime says that it computes these nodes, if that is a narrow one."""
    precisions = _stated_precisions(capture, names)
    for precision in precisions:
        if precision in _NARROW_FLOATS:
            return _NARROW_FLOATS[precision]
    if "f32" in precisions and result.dtype == np.float64:
        return "float32"
    return None


def is_right_in(dtype: str, expected: Array, actual: Array) -> bool:
    """Says whether a result is as right as one can be whose terms were rounded to that type."""
    if is_sequence(expected) or is_text(expected.dtype):
        return False
    magnitudes = np.abs(np.nan_to_num(expected.astype(complex), posinf=0, neginf=0))
    root_mean_square = float(np.sqrt(np.mean(np.square(magnitudes))))
    rtol = default_rtol(dtype)
    return compare_arrays("", expected, actual, Tolerance(rtol=rtol, atol=rtol * root_mean_square))["ok"]


def is_rounded_level(row: OutputRow, actual: Array, types: Collection[str]) -> bool:
    """Says whether the result of ops of these types is quantised, and off by one level in a few places."""
    is_quantised = is_integral(actual.dtype) and any(_QUANTISING_OP.match(op_type) for op_type in types)
    max_wrong = max(1, _MAX_ROUNDED_SHARE * actual.size)
    return is_quantised and row["max_error"] == 1 and row["wrong"] <= max_wrong


def _neighbourhoods(def_use: DefUse) -> dict[str, set[str]]:
    """Returns, by name, each node along with its producers and consumers."""
    neighbourhoods = {op.name: {op.name} for op in def_use.ops}
    for op, producers in zip(def_use.ops, def_use.predecessors, strict=True):
        for producer in producers:
            producer_name = def_use.ops[producer].name
            neighbourhoods[op.name].add(producer_name)
            neighbourhoods[producer_name].add(op.name)
    return neighbourhoods


def independent_sets(groups: Sequence[frozenset[str]], def_use: DefUse) -> list[list[frozenset[str]]]:
    """Sorts groups of nodes into a few sets in which none feeds another, so that one piece can hold a set."""
    neighbourhoods = _neighbourhoods(def_use)
    sets: list[list[frozenset[str]]] = []
    blocked_by_set: list[set[str]] = []
    for group in groups:
        neighbourhood = {node for name in group for node in neighbourhoods.get(name, ())}
        for members, blocked in zip(sets, blocked_by_set, strict=True):
            if blocked.isdisjoint(group):
                members.append(group)
                blocked.update(neighbourhood)
                break
        else:
            sets.append([group])
            blocked_by_set.append(neighbourhood)
    return sets


def nudged(array: Array, random: np.random.Generator, narrow: str | None) -> Array:
    """Returns floats with their last digits changed at random: those of `narrow`, if that type is given."""
    if is_integral(array.dtype) or is_text(array.dtype) or is_sequence(array):
        return array
    if ((array == 0) | (array == 1)).all():  # A mask is exact. Times -3e38, a nudge would excuse any error.
        return array
    relative_steps = _NUDGE_ULPS * epsilon(narrow or array.dtype.name) * random.uniform(-1, 1, array.shape)
    wide_type = complex if array.dtype.kind == "c" else float
    with np.errstate(all="ignore"):
        moved = np.asarray(array.astype(wide_type) * (1 + relative_steps))
        return moved.astype(array.dtype)


def is_ill_conditioned(local: OutputRow, redone: Array, shaken: Array, tolerance: Tolerance) -> bool:
    """Says whether nudging an op's inputs moves the reference's result about as far as the op is off.

    `local` sets the op against the reference on equal inputs. `redone` is the reference's result on those
    inputs, and `shaken` its result on nudged ones.
    """
    moved = compare_arrays(local["name"], redone, shaken, tolerance)
    moves_as_far = (moved["max_error"] or 0) >= _MIN_SENSITIVITY * (local["max_error"] or np.inf)
    moves_as_many = moved["wrong"] >= _MIN_SENSITIVITY * local["wrong"]
    return not moved["ok"] and moves_as_far and moves_as_many
