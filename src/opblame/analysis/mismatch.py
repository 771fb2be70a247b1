"""What a mismatch means: which tensors to look at, and whether an op is wrong or only rounds."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from opblame.analysis.agreement import Array, Tolerance, compare_arrays, epsilon
from opblame.analysis.results.runs import OutputRow
from opblame.model.capture import Capture
from opblame.model.graph import Graph
from opblame.model.program import GRAPH

_NARROW = {"f16": "float16", "bf16": "bfloat16"}
_AS_SENSITIVE = 0.1
"""An op is only ill-conditioned if a nudge to its inputs moves its result this share of the error."""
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


def between_launches(graph: Graph, order: list[int], fused: Mapping[str, frozenset[str]]) -> Iterator[str]:
    """The tensors that exist in memory anyway, so that a look at them need not change a fusion."""
    readers: dict[str, set[str]] = {}
    for op in graph.ops:
        for name in op.inputs:
            readers.setdefault(name, set()).add(op.name)
    for op in (graph.ops[index] for index in order):
        for name in op.outputs:
            if name in graph.outputs or not fused.get(op.name, frozenset()).issuperset(readers.get(name, ())):
                yield name


def refused_fusions(
    before: Mapping[str, frozenset[str]], after: Mapping[str, frozenset[str]], present: Collection[str]
) -> list[str]:
    """The nodes that were fused otherwise once tensors were exposed. `present` are those of that model."""
    return [
        name
        for name, group in before.items()
        if name in after and {n for n in group if n in present} != after[name]
    ]


def narrow_type(capture: Capture, names: Collection[str]) -> str | None:
    """A float of 16 bits in which the runtime says that it computes those nodes."""
    graph = capture.graph(GRAPH) or Graph()
    details = {op.line: op.details for _, op in graph.walk()}
    stated = [capture.about.settings.get("precision")]
    for launch in capture.launches:
        if launch.site and any(capture.nodes[node].name in names for node in launch.nodes):
            stated.append(details.get(launch.site.line, {}).get("precision"))
    return next((_NARROW[name] for name in stated if name in _NARROW), None)


def nudged(array: Array, random: np.random.Generator, narrow: str | None) -> Array:
    if array.dtype.kind in "biuSUO":
        return array
    steps = _NUDGE * epsilon(narrow or array.dtype.name) * random.uniform(-1, 1, array.shape)
    with np.errstate(all="ignore"):
        return np.asarray(array * (1 + steps)).astype(array.dtype)


def is_ill_conditioned(local: OutputRow, redone: Array, shaken: Array, tolerance: Tolerance) -> bool:
    """`local` sets the op against the reference on equal inputs. `shaken` is the reference on nudged ones."""
    moved = compare_arrays("", redone, shaken, tolerance)
    by_size = (moved["max_error"] or 0) >= _AS_SENSITIVE * (local["max_error"] or np.inf)
    return not moved["ok"] and by_size and moved["wrong"] >= _AS_SENSITIVE * local["wrong"]
