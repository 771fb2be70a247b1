"""Ties the ops of a later graph to those of an earlier one. Glow states no origin, so no tie is exact.

A name only proposes: Glow numbers names anew, hands them to helpers, and uses those of deleted nodes again.
A proposal needs a fitting kind. It is `inferred` if the edges or the types bear it out, and else `guessed`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opblame.model.compilation import Basis, Fate
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.tools.glow.kinds import HEAVY, HELPERS, SAVE, matching_kind
from opblame.tools.glow.types import legal, stem

_FARTHEST = 64
_CUT = re.compile(r"(?<=[^_])_")


class Tie(NamedTuple):
    ops: tuple[int, ...] = ()
    """Of the earlier graph, as `walk` counts them. The leading one comes first."""
    basis: Basis | None = None
    inserted: bool = False


class Side:
    """One of the two graphs of a match: its def-use index, with the kinds and names that Glow gives ops."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._def_use = def_use = DefUse(graph)
        self.ops, self.before, self.after = def_use.ops, def_use.predecessors, def_use.successors
        self.kinds = [matching_kind(op.type) for op in self.ops]
        self.has_edges = any(op.inputs for op in self.ops)
        self.named: dict[str, list[int]] = {}
        for index, op in enumerate(self.ops):
            name = _spelling(op)
            for key in dict.fromkeys((name, stem(name))):
                self.named.setdefault(key, []).append(index)

    def result(self, index: int) -> Tensor:
        return next(iter(self._def_use.outputs(index)), UNKNOWN)

    def reads_input(self, index: int) -> bool:
        return any(name in self.graph.inputs for name in self.ops[index].inputs)

    def reach(self, starts: list[int], links: list[list[int]], passable: list[bool]) -> Iterator[int]:
        """Nearest first: `starts`, and what lies behind the passable ones."""
        found = list(dict.fromkeys(starts))
        for index in found:
            yield index
            if passable[index] and len(found) < _FARTHEST:
                found += [other for other in links[index] if other not in found]


def _spelling(op: Op) -> str:
    """Glow calls an unnamed node after its first result."""
    return legal(op.outputs[0] if re.search(r"#\d+'*$", op.name) and op.outputs else op.name)


def _fits(later: Kind, earlier: Kind) -> bool:
    if later is earlier or later is Kind.REORDER:
        return True
    if later in HELPERS or earlier in (*HELPERS, SAVE):
        return False
    if later in HEAVY:
        return earlier is Kind.OTHER or {later, earlier} == {Kind.CONV, Kind.MATMUL}
    return True


class Ties:
    """`known` has the ties of ops that the graph before `later` had too, by name and type.
    `replaced` has, for an op that is new since that graph, the name of the one whose place it took."""

    def __init__(
        self,
        earlier: Side,
        graph: Graph,
        known: Mapping[tuple[str, str], Tie] | None = None,
        replaced: Mapping[str, str] | None = None,
    ) -> None:
        self._old, self._new = earlier, Side(graph)
        self.ties = [Tie()] * len(self._new.ops)
        self._is_free = [True] * len(earlier.ops)
        self._is_open = [True] * len(self.ties)
        """Ops that compute nothing of the earlier graph, or not yet."""
        known, replaced = known or {}, replaced or {}
        by_name = {name: tie for (name, _), tie in known.items()}
        for op, found in enumerate(self._new.ops):
            tie, is_helper = known.get((found.name, found.type), Tie()), self._new.kinds[op] in HELPERS
            if tie.ops and not is_helper:
                self._take(op, tie.ops[0], tie.basis)
            elif not is_helper and not self._by_name(op) and found.name in replaced:
                inherited = by_name.get(replaced[found.name], Tie())
                if inherited.ops:
                    self._take(op, inherited.ops[0], "inferred")
        for op in range(len(self.ties)):
            if self._is_open[op] and self._new.kinds[op] in HELPERS:
                self._by_name(op)
            if self._is_open[op]:
                self._by_place(op)
        self._absorb()
        self._place_helpers()

    def _take(self, op: int, old: int, basis: Basis | None) -> None:
        self.ties[op], self._is_free[old], self._is_open[op] = Tie((old,), basis), False, False

    def _proposed(self, op: int) -> Iterator[list[int]]:
        """By ever shorter starts of its name."""
        name = legal(self._new.ops[op].name)
        for start in (name, *(name[: cut.start()] for cut in reversed(list(_CUT.finditer(name))))):
            yield self._old.named.get(start, [])

    def _follows(self, op: int, old: int) -> bool:
        """Whether both have the same work before them."""
        new, earlier = self._new, self._old
        behind = list(new.reach(new.before[op], new.before, self._is_open))
        fed = {self.ties[other].ops[0] for other in behind if not self._is_open[other]}
        ancestors = list(earlier.reach(earlier.before[old], earlier.before, self._is_free))
        if fed:
            return old in fed or not fed.isdisjoint(ancestors)
        return any(map(new.reads_input, (op, *behind))) and any(map(earlier.reads_input, (old, *ancestors)))

    def _by_name(self, op: int) -> bool:
        new, old = self._new, self._old
        name, kind, result = legal(new.ops[op].name), new.kinds[op], new.result(op)
        for proposed in self._proposed(op):
            scores = {
                each: (
                    old.kinds[each] is kind,
                    self._follows(op, each),
                    result is not UNKNOWN and old.result(each) == result,
                    name == _spelling(old.ops[each]),
                    self._is_free[each],
                )
                for each in sorted(proposed, key=lambda each: not self._is_free[each])[:_FARTHEST]
                if _fits(kind, old.kinds[each])
            }
            if scores:
                best = max(scores, key=scores.__getitem__)
                _, follows, same_type, same_name, _ = scores[best]
                if (
                    kind in HELPERS
                    and new.before[op]
                    and old.has_edges
                    and not follows
                    and not (same_name and same_type)
                ):
                    continue
                is_only = list(scores.values()).count(scores[best]) == 1
                is_sure = is_only and (follows or (same_type and (same_name or len(scores) == 1)))
                self._take(op, best, "inferred" if is_sure else "guessed")
                return True
        return False

    def _by_place(self, op: int) -> None:
        """A free op of its kind that follows the same work; without edges, the only one of its type."""
        new, old = self._new, self._old
        kind, result = new.kinds[op], new.result(op)
        if old.has_edges and new.has_edges:
            behind = new.reach(new.before[op], new.before, self._is_open)
            fed = [self.ties[other].ops[0] for other in behind if not self._is_open[other]]
            starts = [user for each in fed for user in old.after[each]]
            starts = starts or [each for each in range(len(old.ops)) if old.reads_input(each)]
            near = [each for each in old.reach(starts, old.after, self._is_free) if self._follows(op, each)]
        else:
            near = [
                each for each in range(len(old.ops)) if result is not UNKNOWN and old.result(each) == result
            ]
        sizes = (None, result.elements)
        found = [
            each
            for each in near
            if self._is_free[each] and old.kinds[each] is kind
            if result.elements is None or old.result(each).elements in sizes
        ]
        if found:
            self._take(op, found[0], "inferred" if len(found) == 1 else "guessed")

    def _absorb(self) -> None:
        """Arithmetic that is gone, and was the only user of a convolution or a product, is in its weights or
        its fused activation."""
        old = self._old
        holders = {
            tie.ops[0]: op
            for op, tie in enumerate(self.ties)
            if tie.ops and self._new.kinds[op] in CONTRACTIONS
        }
        for each, kind in enumerate(old.kinds):
            fed = [other for other in old.before[each] if other in holders and len(old.after[other]) == 1]
            if not self._is_free[each] or not fed or kind not in (Kind.ARITHMETIC, Kind.TRANSPOSE):
                continue
            op = holders[each] = holders[fed[0]]
            if kind is Kind.ARITHMETIC:
                self.ties[op], self._is_free[each] = (
                    self.ties[op]._replace(ops=(*self.ties[op].ops, each)),
                    False,
                )

    def _place_helpers(self) -> None:
        """One serves the neighbour that it is named after; else its user, or what a result came from."""
        new = self._new
        for op in (op for op, is_open in enumerate(self._is_open) if is_open):
            users, makers = (
                [
                    self.ties[other].ops[0]
                    for other in new.reach(links[op], links, self._is_open)
                    if not self._is_open[other]
                ]
                for links in (new.after, new.before)
            )
            near = makers + users if new.ops[op].type.lower() == "dequantize" else users + makers
            named = [each for proposed in self._proposed(op) for each in proposed]
            served = [each for each in named if each in near] or near or named * (not new.has_edges)
            if served and new.kinds[op] is not SAVE:
                basis: Basis = "inferred" if near and new.kinds[op] in HELPERS else "guessed"
                self.ties[op] = Tie(
                    tuple(served[:1]),
                    basis,
                    new.kinds[op] in HELPERS and new.kinds[op] is not Kind.EXPAND,
                )

    def unexplained(self) -> list[Op]:
        """Ops that are no helpers, and that nothing in the earlier graph accounts for."""
        kinds = zip(self._new.ops, self._new.kinds, self._is_open, strict=True)
        return [op for op, kind, is_open in kinds if is_open and kind not in (*HELPERS, SAVE)]

    def own_ties(self) -> Iterator[tuple[int, int]]:
        """Each op that does the work of an earlier one, with that."""
        return ((op, tie.ops[0]) for op, tie in enumerate(self.ties) if not self._is_open[op])

    def fates(self) -> dict[int, Fate]:
        old, varying = self._old, set[int]()
        for each in range(len(old.ops)):
            if old.reads_input(each) or not varying.isdisjoint(old.before[each]):
                varying.add(each)
        gone = (each for each, is_free in enumerate(self._is_free) if is_free)
        fates: dict[int, Fate] = {
            each: "removed" if each in varying or not old.has_edges else "constant" for each in gone
        }
        if self.unexplained():  # Such an op may do the work of any that seems to be gone.
            return {each: fate for each, fate in fates.items() if fate != "removed"}
        return fates
