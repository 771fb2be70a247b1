"""Aligns the layers of two models by their values, and measures the error of each.

A layer's own error is found as `check` finds a wrong op: A's nodes are run on the very inputs that B's had.
Layers of which none feeds another share one piece of A, so a few runs are enough for all.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from opblame.analysis.accuracy.layer_errors import LayerErrors, has_reduced_precision
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.changes.node_pairs import match_nodes
from opblame.analysis.rewrites.anchors import Anchor, find_anchors
from opblame.analysis.rewrites.dataflow import Cone
from opblame.analysis.rewrites.layers import Region, find_regions
from opblame.analysis.rewrites.node_sets import matched_names
from opblame.analysis.rewrites.values import Distances
from opblame.experiment.cutting.batching import batches
from opblame.experiment.cutting.slicer import RunPiece
from opblame.experiment.layers.exposing import MAX_BATCH_BYTES, ExposedModel
from opblame.model.dtypes import is_integral
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import may_draw_random_numbers
from opblame.model.piece import Piece
from opblame.runtime.inputs import Array

_MAX_PIECES = 10
"""Each piece is written and loaded. A layer that fits none of this many has no figures of its own."""

Tensors = Mapping[str, Array]


class InputPair(NamedTuple):
    """The same inputs, as each side's session has them."""

    a: Tensors
    b: Tensors


class MeasuredLayers(NamedTuple):
    """The layers in the order of model A, with what a reader must know about them."""

    layers: list[LayerErrors]
    notes: list[str]


class _Layer(NamedTuple):
    errors: LayerErrors
    cone: Cone
    """This is all of A that computes the layer's anchors from other anchors."""

    @property
    def roots(self) -> list[str]:
        return [anchor.a for anchor in self.errors.region.anchors]


class _SharedPiece(NamedTuple):
    """Layers of which none computes an anchor that another reads."""

    layers: list[_Layer]
    read: set[str]
    written: set[str]


class _Measurer:
    def __init__(self, a: ExposedModel, b: ExposedModel, tolerance: Tolerance) -> None:
        self._a = a
        self._b = b
        self._tolerance = tolerance._replace(probabilities=probabilities_in(a.flow.graph))
        self._distances = Distances(a.samples(), b.samples())
        captures = (a.side.capture, b.side.capture)
        matched = matched_names(*captures, match_nodes(*captures))
        found = find_anchors(a.flow, b.flow, matched, self._distances)
        self._anchors = [anchor for anchor in found if self._is_comparable(anchor)]
        self._b_root = {anchor.a: anchor.b for anchor in self._anchors}
        self._b_anchors = set(self._b_root.values())
        self._notes: list[str] = []

    def _is_comparable(self, anchor: Anchor) -> bool:
        """Floats cannot be set against quantised integers whose scale no op states."""
        if anchor.a not in self._a.dtypes or anchor.b not in self._b.dtypes:
            return False
        sides = (self._a, anchor.a), (self._b, anchor.b)
        has_floats = any(not is_integral(side.dtypes[root]) for side, root in sides)
        return not (has_floats and any(side.has_unknown_scale(root) for side, root in sides))

    def measure(self, inputs: Sequence[InputPair]) -> MeasuredLayers:
        layers = [self._new_layer(each) for each in find_regions(self._a.flow, self._b.flow, self._anchors)]
        for batch in batches(
            layers, lambda layer: sum(self._a.bytes[root] for root in layer.roots), MAX_BATCH_BYTES
        ):
            self._measure_batch(batch, inputs)
        return MeasuredLayers([layer.errors for layer in layers], list(dict.fromkeys(self._notes)))

    def _new_layer(self, region: Region) -> _Layer:
        roots = {anchor.a for anchor in region.anchors}
        visible = [self._a.flow.visible_form(root) for root in roots]
        cone = self._a.flow.cone(visible, self._b_root.keys() - roots, with_idle=True)
        b_roots = [anchor.b for anchor in region.anchors]
        is_reduced = has_reduced_precision(self._a.flow, region.a_ops, roots, self._b_root.keys())
        is_reduced |= has_reduced_precision(self._b.flow, region.b_ops, b_roots, self._b_anchors)
        return _Layer(LayerErrors(self._a.flow, self._b.flow, region, self._tolerance, is_reduced), cone)

    def _can_run_alone(self, layer: _Layer) -> bool:
        """Says whether B's tensors fit A's nodes, and those compute the same from them each time."""
        if any(may_draw_random_numbers(self._a.flow.ops[op].type) for op in layer.cone.ops):
            return False
        return all(
            self._distances.a[root].shape == self._distances.b[self._b_root[root]].shape
            for root in layer.cone.boundary & self._b_root.keys()
        )

    def _shared_pieces(self, layers: Sequence[_Layer]) -> list[_SharedPiece]:
        pieces: list[_SharedPiece] = []
        for layer in filter(self._can_run_alone, layers):
            read = layer.cone.boundary
            written = {tensor for op in layer.cone.ops for tensor in self._a.flow.ops[op].outputs}
            if not read.isdisjoint(written):
                continue
            fitting = (each for each in pieces if not (each.read & written or each.written & read))
            piece = next(fitting, None)
            if piece is None and len(pieces) == _MAX_PIECES:
                continue
            if piece is None:
                piece = _SharedPiece([], set(), set())
                pieces.append(piece)
            piece.layers.append(layer)
            piece.read.update(read)
            piece.written.update(written)
        return pieces

    def _as_piece(self, shared: _SharedPiece, is_flexible: bool) -> Piece:
        flow = self._a.flow
        ops = {op for layer in shared.layers for op in layer.cone.ops}
        return Piece(
            ops=[op for op in flow.def_use.topological_order if op in ops],
            inputs=sorted(shared.read),
            outputs=[flow.visible_form(root) for layer in shared.layers for root in layer.roots],
            fixed=[],
            is_flexible=is_flexible,
        )

    def _measure_batch(self, layers: Sequence[_Layer], inputs: Sequence[InputPair]) -> None:
        a, b = self._a, self._b
        a.side.request.progress(f"measuring {len(layers):,} layers")
        is_flexible = len(inputs) > 1
        roots = [root for layer in layers for root in layer.roots]
        fed_roots = sorted({root for layer in layers for root in layer.cone.boundary} & self._b_root.keys())
        b_roots = [self._b_root[root] for root in dict.fromkeys([*roots, *fed_roots])]
        with ExitStack() as stack:
            run_a = stack.enter_context(a.exposing(roots, is_flexible=is_flexible))
            run_b = stack.enter_context(b.exposing(b_roots, is_flexible=is_flexible))
            pieces = []
            for shared in self._shared_pieces(layers):
                piece = self._as_piece(shared, is_flexible)
                pieces.append((shared.layers, stack.enter_context(a.slicer.rerunnable(piece, a.setup))))

            for pair in inputs:
                of_a = run_a(a.named_inputs(pair.a))
                of_b = run_b(b.named_inputs(pair.b))
                actual = {root: b.numbers_of(self._b_root[root], of_b) for root in (*roots, *fed_roots)}
                fed = a.named_inputs(pair.a) | {root: a.stored_as(root, actual[root]) for root in fed_roots}
                alone: dict[str, Array] = {}
                for piece_layers, run in pieces:
                    alone |= self._run_alone(run, piece_layers, fed)
                for layer in layers:
                    for root in layer.roots:
                        layer.errors.add(root, a.numbers_of(root, of_a), actual[root], alone.get(root))

    def _run_alone(self, run: RunPiece, layers: Sequence[_Layer], fed: Tensors) -> dict[str, Array]:
        try:
            tensors = run(fed)
        except OpblameError as error:
            self._notes.append(f"{len(layers):,} of A's layers do not run on B's tensors: {error.message}")
            return {}
        return {root: self._a.numbers_of(root, tensors) for layer in layers for root in layer.roots}


def measure_layers(
    a: ExposedModel, b: ExposedModel, inputs: Sequence[InputPair], tolerance: Tolerance
) -> MeasuredLayers:
    """Aligns the models on their sessions' inputs, and measures the layers on all of `inputs`."""
    return _Measurer(a, b, tolerance).measure(inputs)
