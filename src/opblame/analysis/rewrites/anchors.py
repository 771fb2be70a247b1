"""Finds the anchors of two models: from their outputs, values, tensors' names and matched nodes.

Each source proposes pairs of tensors, and the surer source gets a tensor first. Unless a pair is sure by
itself, the ops that lead to it must fit too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from opblame.analysis.rewrites.dataflow import Dataflow
from opblame.model.op_kinds import CONTRACTIONS
from opblame.model.tensors import paired_names

if TYPE_CHECKING:  # It needs numpy, for which `diff` does not wait.
    from opblame.analysis.rewrites.values import Distances

MAX_DISTANCE = 0.25
"""Up to this distance, two tensors hold the same values. That is a signal-to-noise ratio of 6 dB."""
_EXACT_DISTANCE = 1e-6
"""Up to this distance, two tensors differ only by the rounding of floats."""
_MIN_EDIT_SHARE = 0.9
"""If this share of each model's ops has a match of the same type, one model is only an edit of the other."""
_MAX_SHIFTED_SHARE = 0.25
"""Tensors' names count unless more than this share of them contradicts the matched nodes."""
_NAME_MARGIN = 10
"""Values overrule a name only with a partner that is this many times nearer."""
_STRUCTURE_MARGIN = 1.5
_RECOVERY_FACTOR = 1000
"""A tensor was only rescaled or reordered if all the next anchors are this many times nearer."""


class Trust(IntEnum):
    """Says what else must hold for a pair of tensors to be an anchor."""

    WEAK = 0
    """Equally many contractions must lead to both, from a common anchor."""
    LIKELY = 1
    """They must follow a common anchor, and a contraction must lead to both or to neither."""
    SURE = 2


class Anchor(NamedTuple):
    """A root of A and one of B that stand for the same tensor."""

    a: str
    b: str
    trust: Trust
    distance: float | None = None
    """This says how far apart their values are, if those were seen and are evidence."""

    @property
    def is_confirmed(self) -> bool:
        """Says whether their values agree."""
        return self.distance is not None and self.distance <= MAX_DISTANCE


class MatchedNode(NamedTuple):
    """The node of B that a node of A was matched with."""

    name: str
    is_by_name: bool


class _Finder:
    def __init__(
        self, a: Dataflow, b: Dataflow, matched: Mapping[str, MatchedNode], distances: "Distances | None"
    ) -> None:
        self._a = a
        self._b = b
        self._distances = distances
        self._a_roots = set(a.roots)
        self._b_roots = set(b.roots)
        self._op_pairs: dict[int, int] = {}
        """This has the working ops that are matched, and have the same type or a form of it."""
        self._named_ops: set[int] = set()
        b_op_by_node = {b.nodes_by_op[op][:1]: op for op in b.working}
        for a_op in a.working:
            node = matched.get(a.nodes_by_op[a_op][0]) if a.nodes_by_op[a_op] else None
            b_op = b_op_by_node.get((node.name,)) if node else None
            if node and b_op is not None and _plain_type(a, a_op) == _plain_type(b, b_op):
                self._op_pairs[a_op] = b_op
                if node.is_by_name:
                    self._named_ops.add(a_op)

    def anchors(self) -> list[Anchor]:
        outputs = list(self._of_outputs())
        stated = [self._with_distance(anchor) for anchor in (*self._of_names(), *self._of_ops())]
        confirmed = [anchor._replace(trust=Trust.SURE) for anchor in stated if self._is_borne_out(anchor)]
        proposed = _first_come([*outputs, *confirmed, *self._of_values(), *stated])
        position = {root: index for index, root in enumerate(self._a.roots)}
        proposed.sort(key=lambda anchor: position[anchor.a])
        return self._without_detours(self._those_that_fit(proposed), outputs)

    def _with_distance(self, anchor: Anchor) -> Anchor:
        if self._distances is None:
            return anchor
        return anchor._replace(distance=self._distances.between(anchor.a, anchor.b))

    def _is_borne_out(self, anchor: Anchor) -> bool:
        margin = _STRUCTURE_MARGIN if anchor.trust is Trust.WEAK else _NAME_MARGIN
        return bool(self._distances and self._distances.is_nearly_best(anchor.a, anchor.b, margin))

    def _of_outputs(self) -> Iterator[Anchor]:
        for a, b in _paired_ends(self._a.graph.outputs, self._b.graph.outputs).items():
            a_root = self._a.root_of(a)
            b_root = self._b.root_of(b)
            if a_root in self._a_roots and b_root in self._b_roots:
                yield self._with_distance(Anchor(a_root, b_root, Trust.SURE))

    def _of_names(self) -> list[Anchor]:
        """Pairs tensors of one name, unless the names are serial numbers that have shifted."""
        b_root_by_name = {name: root for root in self._b.roots for name in self._b.names_of(root)}
        b_matched = set(self._op_pairs.values())
        anchors = []
        shifted = 0
        for a_root in self._a.roots:
            names = [name for name in self._a.names_of(a_root) if name in b_root_by_name]
            if not names:
                continue
            b_root = b_root_by_name[names[0]]
            a_op = self._a.producer(a_root)
            b_op = self._b.producer(b_root)
            if self._op_pairs.get(a_op) == b_op:
                anchors.append(Anchor(a_root, b_root, Trust.SURE))
                continue
            if a_op in self._op_pairs and b_op in b_matched:
                shifted += 1
            if not self._have_other_shapes(a_root, b_root):
                anchors.append(Anchor(a_root, b_root, Trust.LIKELY))
        if shifted > _MAX_SHIFTED_SHARE * len(anchors):
            return []
        return anchors

    def _have_other_shapes(self, a_root: str, b_root: str) -> bool:
        shapes = [self._a.sizes_of(a_root), self._b.sizes_of(b_root)]
        if self._distances and a_root in self._distances.a and b_root in self._distances.b:
            shapes = [self._distances.a[a_root].shape, self._distances.b[b_root].shape]
        return None not in shapes and shapes[0] != shapes[1]

    def _of_ops(self) -> Iterator[Anchor]:
        is_edit = len(self._op_pairs) >= _MIN_EDIT_SHARE * max(len(self._a.working), len(self._b.working))
        for a_op, b_op in self._op_pairs.items():
            trust = Trust.SURE if is_edit or a_op in self._named_ops else Trust.WEAK
            for a_root, b_root in zip(self._a.ops[a_op].outputs, self._b.ops[b_op].outputs, strict=False):
                are_roots = a_root in self._a_roots and b_root in self._b_roots
                if are_roots and (trust is Trust.SURE or not self._have_other_shapes(a_root, b_root)):
                    yield Anchor(a_root, b_root, trust)

    def _of_values(self) -> Iterator[Anchor]:
        for distance, a_root, b_root in self._distances.mutual_pairs() if self._distances else ():
            yield Anchor(
                a_root, b_root, Trust.SURE if distance <= _EXACT_DISTANCE else Trust.LIKELY, distance
            )

    def _those_that_fit(self, proposed: Sequence[Anchor]) -> list[Anchor]:
        """Goes through the anchors in A's order, and tests each against those that were kept so far."""
        counterparts = _paired_ends(self._a.graph.inputs, self._b.graph.inputs)
        b_boundary = set(counterparts.values())
        kept = []
        for anchor in proposed:
            if fitted := self._fitted(anchor, counterparts, b_boundary):
                kept.append(fitted)
                counterparts[anchor.a] = anchor.b
                b_boundary.add(anchor.b)
        return kept

    def _fitted(self, anchor: Anchor, counterparts: Mapping[str, str], b_boundary: set[str]) -> Anchor | None:
        """Returns the anchor if it fits. It is sure if the same ops make it from the same anchors."""
        if anchor.trust is Trust.SURE:
            return anchor
        a_cone = self._a.cone([anchor.a], counterparts, with_idle=False)
        b_cone = self._b.cone([anchor.b], b_boundary, with_idle=False)
        read_by_a = {counterparts.get(tensor) for tensor in a_cone.boundary}
        if read_by_a == b_cone.boundary:
            if _working_types(self._a, a_cone.ops) == _working_types(self._b, b_cone.ops):
                return anchor._replace(trust=Trust.SURE)
        elif read_by_a.isdisjoint(b_cone.boundary):
            return None
        a_count = _count_contractions(self._a, a_cone.ops)
        b_count = _count_contractions(self._b, b_cone.ops)
        fits = a_count == b_count if anchor.trust is Trust.WEAK else bool(a_count) == bool(b_count)
        return anchor if fits else None

    def _without_detours(self, anchors: Sequence[Anchor], outputs: Sequence[Anchor]) -> list[Anchor]:
        """Drops the anchors whose values differ while those after them agree again.

        A rewrite may move a factor from one op into the next, and that is no error of either.
        """
        if not self._distances:
            return list(anchors)
        kept = {anchor.a: anchor for anchor in anchors}
        following: dict[str, list[Anchor]] = {anchor.a: [] for anchor in anchors}
        for anchor in reversed(anchors):
            successors = following[anchor.a]
            if anchor not in outputs and _is_detour(anchor, successors):
                del kept[anchor.a]
            else:
                successors = [anchor]
            for tensor in self._a.cone([anchor.a], following, with_idle=False).boundary:
                if tensor in following:
                    following[tensor] = list(dict.fromkeys([*following[tensor], *successors]))
        return list(kept.values())


def _paired_ends(a: Sequence[str], b: Sequence[str]) -> dict[str, str]:
    """Pairs the models' inputs, or their outputs. An SSA name is no identity, so those go by position."""
    if any(name.startswith("%") for name in (*a, *b)):
        return dict(zip(a, b, strict=False))
    return paired_names(a, b)


def _is_detour(anchor: Anchor, successors: Sequence[Anchor]) -> bool:
    distances = [successor.distance for successor in successors]
    if anchor.distance is None or anchor.distance <= _EXACT_DISTANCE or not distances or None in distances:
        return False
    farthest = max(distance or 0.0 for distance in distances)
    if anchor.trust is Trust.WEAK and not anchor.is_confirmed:
        return farthest <= MAX_DISTANCE
    return farthest <= min(_EXACT_DISTANCE, anchor.distance) / _RECOVERY_FACTOR


def _plain_type(flow: Dataflow, op: int) -> str:
    """Returns an op's type, or the one of which it is a quantised form with the same result."""
    return flow.ops[op].type.removeprefix("QLinear").removesuffix("NBits")


def _working_types(flow: Dataflow, ops: set[int]) -> list[str]:
    return sorted(_plain_type(flow, op) for op in ops - flow.steps)


def _count_contractions(flow: Dataflow, ops: Iterable[int]) -> int:
    return sum(1 for op in ops if flow.kinds[op] in CONTRACTIONS)


def _first_come(anchors: Iterable[Anchor]) -> list[Anchor]:
    """Keeps each anchor unless an earlier one has either of its tensors."""
    kept: dict[str, Anchor] = {}
    taken_in_b = set()
    for anchor in anchors:
        if anchor.a not in kept and anchor.b not in taken_in_b:
            kept[anchor.a] = anchor
            taken_in_b.add(anchor.b)
    return list(kept.values())


def find_anchors(
    a: Dataflow, b: Dataflow, matched: Mapping[str, MatchedNode], distances: "Distances | None" = None
) -> list[Anchor]:
    """Returns the anchors in A's order. `matched` goes by the names of A's nodes."""
    return _Finder(a, b, matched, distances).anchors()
