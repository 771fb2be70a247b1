"""Gathers the errors of one layer, and finds the layer at which one model departs from another."""

import re
from collections.abc import Collection, Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.similarity import Similarity
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.analysis.results.layers import MAX_SQNR_DB, Layer
from opblame.analysis.results.runs import OutputRow
from opblame.analysis.rewrites.dataflow import Dataflow
from opblame.analysis.rewrites.layers import Region, aligned_layer
from opblame.model.dtypes import BY_NAME
from opblame.model.graph import UNKNOWN

_QUANTISED_OP = re.compile(r"[Qq]uanti[sz]|^Q[A-Z]|Integer|NBits|Bnb4|FpQ4")
_MAX_NARROW_BITS = 16
_GRAVE_DB = 50.0
"""In full precision, an own error above this ratio may come from an approximation, as of a tanh for erf."""
_OUTLIER_DB = 12.0
"""A layer in reduced precision stands out if its own ratio is this far below that of a typical one."""
_RUINED_DB = 6.0
"""It also stands out below this ratio, where the error is half as large as the values."""


def has_reduced_precision(
    flow: Dataflow, ops: Iterable[int], roots: Collection[str], anchors: Collection[str]
) -> bool:
    """Says whether a layer's ops use integers or narrow floats, or read a step that serves another layer."""
    if any(flow.levels_of(root) for root in roots):
        return True
    shared = flow.cone(roots, anchors, with_idle=False).ops
    for op in (flow.ops[index] for index in shared.union(ops)):
        if _QUANTISED_OP.search(op.type):
            return True
        for tensor in (*op.inputs, *op.outputs):
            dtype = BY_NAME.get(flow.graph.tensors.get(tensor, UNKNOWN).dtype)
            if dtype and dtype.kind == "float" and (dtype.bits or 0) <= _MAX_NARROW_BITS:
                return True
    return False


class Excess(NamedTuple):
    """A layer's tensor where it is first beyond tolerance."""

    in_model: OutputRow
    alone: OutputRow | None
    """It is None if the layer could not run alone."""


class LayerErrors:
    """Adds up one layer's tensors, over any number of inputs."""

    def __init__(
        self, a: Dataflow, b: Dataflow, region: Region, tolerance: Tolerance, is_reduced: bool
    ) -> None:
        self.region = region
        self.excess: Excess | None = None
        self.has_reduced_precision = is_reduced
        self._aligned = aligned_layer(a, b, region)
        self._type = a.ops[region.a_ops[0]].type
        self._tolerance = tolerance
        self._in_model = Similarity()
        self._alone = Similarity()

    def add(self, tensor: str, expected: Array, actual: Array, alone: Array | None) -> None:
        """Adds a tensor as A and B have it, and as A's nodes make it from the inputs of B's."""
        self._in_model.add(expected, actual)
        if alone is not None:
            self._alone.add(alone, actual)
        judged = expected if alone is None else alone
        if self.excess or np.array_equal(judged, actual):
            return
        row = compare_arrays(tensor, judged, actual, self._tolerance)
        if alone is None and not row["ok"]:
            self.excess = Excess(row, alone=None)
        elif not row["ok"]:
            self.excess = Excess(compare_arrays(tensor, expected, actual, self._tolerance), row)

    @property
    def sqnr_db(self) -> float:
        """Gives its own ratio, or else that in the model. Tensors that do not fit each other rank last."""
        ratios = (self._alone.sqnr_db, self._in_model.sqnr_db)
        return next((ratio for ratio in ratios if ratio is not None), -MAX_SQNR_DB)

    def layer(self) -> Layer:
        """Returns the layer as the answers have it."""
        nodes = list(dict.fromkeys([*self._aligned["a_nodes"], *self._aligned["b_nodes"]]))
        return {
            "name": nodes[0] if nodes else self._type,
            "type": self._type,
            "nodes": nodes,
            **self._aligned,
            "reduced_precision": self.has_reduced_precision,
            "cosine": self._in_model.cosine,
            "sqnr_db": self._in_model.sqnr_db,
            "own_cosine": self._alone.cosine,
            "own_sqnr_db": self._alone.sqnr_db,
        }


class Departure(NamedTuple):
    """The layer that is blamed, with the cause and its reason."""

    layer: LayerErrors
    cause: str
    why: str


def find_departure(layers: Sequence[LayerErrors]) -> Departure | None:
    """Returns the first layer that is beyond tolerance by itself, or None if none is.

    Every quantised layer is that, so a graver error further on is named in its place.
    """
    departing = [layer for layer in layers if layer.excess]
    if not departing:
        return None
    first = departing[0]
    for layer in departing:
        assert layer.excess
        # Without a run of its own, only the first layer is known not to have inherited its error.
        is_own_error = layer.excess.alone is not None or layer is first
        if is_own_error and not layer.has_reduced_precision and layer.sqnr_db < _GRAVE_DB:
            return _in_full_precision(layer)

    reduced = [each for each in departing if each.has_reduced_precision and each.excess and each.excess.alone]
    if reduced:
        worst = min(reduced, key=lambda layer: layer.sqnr_db)
        typical_db = median(layer.sqnr_db for layer in reduced)
        if worst.sqnr_db <= typical_db - _OUTLIER_DB:
            why = f"alone it has {worst.sqnr_db:.0f} dB, where a typical one has {typical_db:.0f} dB"
            return Departure(worst, "outlier", why)
        if worst.sqnr_db < _RUINED_DB:
            return Departure(worst, "outlier", f"alone it has only {worst.sqnr_db:.0f} dB")
    if first.has_reduced_precision:
        return Departure(first, "precision", f"alone it has {first.sqnr_db:.0f} dB")
    return _in_full_precision(first)


def _in_full_precision(layer: LayerErrors) -> Departure:
    assert layer.excess
    row = layer.excess.alone or layer.excess.in_model
    inputs = "on the very same inputs, " if layer.excess.alone else ""
    return Departure(layer, "other result", f"{inputs}{row['problem']}")
