"""Matches the ops of a later graph with those of an earlier one. Glow states no origin, so no match is exact.

A name only proposes a candidate: Glow numbers names anew, hands them to helpers, and reuses those of deleted
nodes. A candidate needs a compatible kind. The match is `inferred` if the edges or the types bear it out, and
otherwise `guessed`.

An op is its index in `Graph.walk`. `new_op` is an op of the later graph, and `old_op` one of the earlier.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opblame.model.compilation import Basis, Fate
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.tools.glow.kinds import HEAVY, HELPERS, SAVE, is_compute, matching_kind
from opblame.tools.glow.types import legal_name, without_serial_number

_MAX_SEARCHED_OPS = 64
"""A search along the edges, or among the ops of one name, stops at about this many ops."""
_WORD_BOUNDARY = re.compile(r"(?<=[^_])_")
_GENERATED_NAME = re.compile(r"#\d+'*$")
"""opblame gives such a name to a node that has none in the model."""


class Match(NamedTuple):
    """Says which ops of the earlier graph one op of the later graph computes."""

    ops: tuple[int, ...] = ()
    """The leading op comes first."""
    basis: Basis | None = None
    inserted: bool = False
    """This is true for a helper that serves those ops, and does none of their work."""


class IndexedGraph:
    """Holds one of the two graphs: its def-use index, with the kinds and the names that Glow gives ops."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._def_use = DefUse(graph)
        self.ops = self._def_use.ops
        self.producers = self._def_use.predecessors
        self.consumers = self._def_use.successors
        self.kinds = [matching_kind(op.type) for op in self.ops]
        self.has_edges = any(op.inputs for op in self.ops)
        self.ops_by_name: dict[str, list[int]] = {}
        """An op is listed under its name in Glow, with and without its serial number."""
        for index, op in enumerate(self.ops):
            name = _name_in_glow(op)
            for key in dict.fromkeys((name, without_serial_number(name))):
                self.ops_by_name.setdefault(key, []).append(index)

    def result_type(self, op: int) -> Tensor:
        """Returns the type of an op's first result."""
        return next(iter(self._def_use.outputs(op)), UNKNOWN)

    def reads_input(self, op: int) -> bool:
        """Says whether an op reads one of the graph's inputs."""
        return any(name in self.graph.inputs for name in self.ops[op].inputs)


def _breadth_first(starts: list[int], edges: list[list[int]], passable: list[bool]) -> list[int]:
    """Returns `starts` and the ops that lie behind passable ones, nearest first."""
    reached = list(dict.fromkeys(starts))
    for op in reached:  # The list grows while it is read.
        if passable[op] and len(reached) < _MAX_SEARCHED_OPS:
            reached += [neighbour for neighbour in edges[op] if neighbour not in reached]
    return reached


def _name_in_glow(op: Op) -> str:
    """Returns what Glow calls a node. It names an unnamed one after its first result."""
    if _GENERATED_NAME.search(op.name) and op.outputs:
        return legal_name(op.outputs[0])
    return legal_name(op.name)


def _may_come_from(new_kind: Kind, old_kind: Kind) -> bool:
    """Says whether Glow can make an op of the new kind out of one of the old kind."""
    if new_kind is old_kind or new_kind is Kind.REORDER:
        return True
    if new_kind in HELPERS or not is_compute(old_kind):
        return False
    if new_kind in HEAVY:
        return old_kind is Kind.OTHER or {new_kind, old_kind} == {Kind.CONV, Kind.MATMUL}
    return True


class _Evidence(NamedTuple):
    """What speaks for a candidate. Candidates are ranked by these fields, in this order."""

    same_kind: bool
    same_producers: bool
    same_type: bool
    same_name: bool
    is_free: bool


class GraphMatcher:
    """Matches each op of `graph` with ops of `earlier`, and leaves the result in `matches`.

    `previous` has the matches of the graph that came just before `graph`, by the name and the type of an op.
    `replaced` maps an op that is new since that graph to the name of the op whose place it took.
    """

    def __init__(
        self,
        earlier: IndexedGraph,
        graph: Graph,
        previous: Mapping[tuple[str, str], Match] | None = None,
        replaced: Mapping[str, str] | None = None,
    ) -> None:
        self._old = earlier
        self._new = IndexedGraph(graph)
        self.matches = [Match()] * len(self._new.ops)
        self._is_free = [True] * len(self._old.ops)
        """This is true for an old op that no new op computes so far."""
        self._is_unmatched = [True] * len(self._new.ops)
        """This is true for a new op that computes no old op so far."""
        self._match_named_ops(previous or {}, replaced or {})
        self._match_remaining_ops()
        self._add_fused_arithmetic()
        self._attach_helpers()

    def foreign_ops(self) -> list[Op]:
        """Returns the ops that are not helpers, and that nothing in the earlier graph accounts for."""
        return [
            op
            for new_op, op in enumerate(self._new.ops)
            if self._is_unmatched[new_op] and is_compute(self._new.kinds[new_op])
        ]

    def counterparts(self) -> dict[int, int]:
        """Maps each new op that does the work of an old op to that old op."""
        return {
            new_op: match.ops[0]
            for new_op, match in enumerate(self.matches)
            if not self._is_unmatched[new_op]
        }

    def fates(self) -> dict[int, Fate]:
        """Says of the old ops that are gone whether they were folded into a constant or removed."""
        old = self._old
        depends_on_input: set[int] = set()
        for old_op in range(len(old.ops)):
            if old.reads_input(old_op) or not depends_on_input.isdisjoint(old.producers[old_op]):
                depends_on_input.add(old_op)

        has_foreign_ops = bool(self.foreign_ops())
        fates: dict[int, Fate] = {}
        for old_op, is_free in enumerate(self._is_free):
            if not is_free:
                continue
            if old.has_edges and old_op not in depends_on_input:
                fates[old_op] = "constant"
            elif not has_foreign_ops:  # A foreign op may do the work of any op that seems to be gone.
                fates[old_op] = "removed"
        return fates

    def _match_named_ops(
        self, previous: Mapping[tuple[str, str], Match], replaced: Mapping[str, str]
    ) -> None:
        """Matches all but helpers: as in the previous graph, by name, or like the op that they replaced."""
        previous_by_name = {name: match for (name, _), match in previous.items()}
        for new_op, op in enumerate(self._new.ops):
            if self._new.kinds[new_op] in HELPERS:
                continue
            known = previous.get((op.name, op.type), Match())
            if known.ops:
                self._set_match(new_op, known.ops[0], known.basis)
                continue
            self._match_by_name(new_op)
            if self._is_unmatched[new_op] and op.name in replaced:
                inherited = previous_by_name.get(replaced[op.name], Match())
                if inherited.ops:
                    self._set_match(new_op, inherited.ops[0], "inferred")

    def _match_remaining_ops(self) -> None:
        for new_op, kind in enumerate(self._new.kinds):
            if self._is_unmatched[new_op] and kind in HELPERS:
                self._match_by_name(new_op)
            if self._is_unmatched[new_op]:
                self._match_by_position(new_op)

    def _set_match(self, new_op: int, old_op: int, basis: Basis | None) -> None:
        self.matches[new_op] = Match((old_op,), basis)
        self._is_free[old_op] = False
        self._is_unmatched[new_op] = False

    def _candidates_by_name(self, new_op: int) -> Iterator[list[int]]:
        """Yields the old ops that have this op's name, and then those of each ever shorter prefix of it."""
        name = legal_name(self._new.ops[new_op].name)
        prefixes = [name[: boundary.start()] for boundary in _WORD_BOUNDARY.finditer(name)]
        for prefix in (name, *reversed(prefixes)):
            yield self._old.ops_by_name.get(prefix, [])

    def _neighbours(self, new_op: int, edges: list[list[int]]) -> list[int]:
        """Returns the new ops along these edges, up to and including the nearest matched ones."""
        return _breadth_first(edges[new_op], edges, self._is_unmatched)

    def _old_ops_of(self, new_ops: list[int]) -> list[int]:
        return [self.matches[new_op].ops[0] for new_op in new_ops if not self._is_unmatched[new_op]]

    def _has_same_producers(self, new_op: int, old_op: int) -> bool:
        """Says whether both ops follow the same work, or both follow an input of the graph."""
        new, old = self._new, self._old
        new_ancestors = self._neighbours(new_op, new.producers)
        old_ancestors = _breadth_first(old.producers[old_op], old.producers, self._is_free)
        if matched_producers := set(self._old_ops_of(new_ancestors)):
            return old_op in matched_producers or not matched_producers.isdisjoint(old_ancestors)
        new_follows_input = any(map(new.reads_input, (new_op, *new_ancestors)))
        return new_follows_input and any(map(old.reads_input, (old_op, *old_ancestors)))

    def _weigh(self, new_op: int, candidates: list[int]) -> dict[int, _Evidence]:
        """Returns the evidence for each candidate of a compatible kind."""
        new, old = self._new, self._old
        name = legal_name(new.ops[new_op].name)
        kind = new.kinds[new_op]
        result_type = new.result_type(new_op)
        free_first = sorted(candidates, key=lambda old_op: not self._is_free[old_op])
        return {
            old_op: _Evidence(
                same_kind=old.kinds[old_op] is kind,
                same_producers=self._has_same_producers(new_op, old_op),
                same_type=result_type is not UNKNOWN and old.result_type(old_op) == result_type,
                same_name=name == _name_in_glow(old.ops[old_op]),
                is_free=self._is_free[old_op],
            )
            for old_op in free_first[:_MAX_SEARCHED_OPS]
            if _may_come_from(kind, old.kinds[old_op])
        }

    def _has_borrowed_name(self, new_op: int, evidence: _Evidence) -> bool:
        """Says whether this is a helper that only has its name from the candidate, as the edges show."""
        if self._new.kinds[new_op] not in HELPERS:
            return False
        if not self._new.producers[new_op] or not self._old.has_edges:
            return False
        return not evidence.same_producers and not (evidence.same_name and evidence.same_type)

    def _match_by_name(self, new_op: int) -> None:
        for candidates in self._candidates_by_name(new_op):
            evidence = self._weigh(new_op, candidates)
            if not evidence:
                continue
            old_op = max(evidence, key=lambda candidate: evidence[candidate])
            best = evidence[old_op]
            if self._has_borrowed_name(new_op, best):
                continue
            is_unique = list(evidence.values()).count(best) == 1
            type_confirms = best.same_type and (best.same_name or len(evidence) == 1)
            is_sure = is_unique and (best.same_producers or type_confirms)
            self._set_match(new_op, old_op, "inferred" if is_sure else "guessed")
            return

    def _candidates_by_position(self, new_op: int) -> list[int]:
        """Returns the old ops that follow the same work. Without edges, it returns those of the same type."""
        new, old = self._new, self._old
        if not old.has_edges or not new.has_edges:
            result_type = new.result_type(new_op)
            if result_type is UNKNOWN:
                return []
            return [old_op for old_op in range(len(old.ops)) if old.result_type(old_op) == result_type]

        producers = self._old_ops_of(self._neighbours(new_op, new.producers))
        starts = [consumer for producer in producers for consumer in old.consumers[producer]]
        if not starts:
            starts = [old_op for old_op in range(len(old.ops)) if old.reads_input(old_op)]
        nearby = _breadth_first(starts, old.consumers, self._is_free)
        return [old_op for old_op in nearby if self._has_same_producers(new_op, old_op)]

    def _match_by_position(self, new_op: int) -> None:
        """Matches an op with a free op of its kind and size that stands in the same place."""
        elements = self._new.result_type(new_op).elements
        candidates = []
        for old_op in self._candidates_by_position(new_op):
            if not self._is_free[old_op] or self._old.kinds[old_op] is not self._new.kinds[new_op]:
                continue
            if elements is None or self._old.result_type(old_op).elements in (None, elements):
                candidates.append(old_op)
        if candidates:
            self._set_match(new_op, candidates[0], "inferred" if len(candidates) == 1 else "guessed")

    def _add_fused_arithmetic(self) -> None:
        """Adds arithmetic that is gone to the convolution or matmul whose only consumer it was.

        Glow has folded it into the weights, or fused it as an activation. A transpose may lie in between.
        """
        old = self._old
        contraction_of = {
            match.ops[0]: new_op
            for new_op, match in enumerate(self.matches)
            if match.ops and self._new.kinds[new_op] in CONTRACTIONS
        }
        for old_op, kind in enumerate(old.kinds):
            if not self._is_free[old_op] or kind not in (Kind.ARITHMETIC, Kind.TRANSPOSE):
                continue
            producers = [
                producer
                for producer in old.producers[old_op]
                if producer in contraction_of and len(old.consumers[producer]) == 1
            ]
            if not producers:
                continue
            new_op = contraction_of[producers[0]]
            contraction_of[old_op] = new_op
            if kind is Kind.ARITHMETIC:
                match = self.matches[new_op]
                self.matches[new_op] = match._replace(ops=(*match.ops, old_op))
                self._is_free[old_op] = False

    def _attach_helpers(self) -> None:
        """Gives each op that is still unmatched to an old op that it serves."""
        for new_op, kind in enumerate(self._new.kinds):
            if self._is_unmatched[new_op] and kind is not SAVE:
                self._attach_helper(new_op, kind)

    def _attach_helper(self, new_op: int, kind: Kind) -> None:
        """Picks the neighbour that a helper is named after, or else its consumer.

        A Dequantize, and a helper with no consumer, serve their producer.
        """
        new = self._new
        consumers = self._old_ops_of(self._neighbours(new_op, new.consumers))
        producers = self._old_ops_of(self._neighbours(new_op, new.producers))
        is_dequantize = new.ops[new_op].type.lower() == "dequantize"
        neighbours = producers + consumers if is_dequantize else consumers + producers
        namesakes = [old_op for candidates in self._candidates_by_name(new_op) for old_op in candidates]

        served = [old_op for old_op in namesakes if old_op in neighbours] or neighbours
        if not served and not new.has_edges:
            served = namesakes
        if served:
            is_helper = kind in HELPERS
            self.matches[new_op] = Match(
                ops=(served[0],),
                basis="inferred" if neighbours and is_helper else "guessed",
                inserted=is_helper and kind is not Kind.EXPAND,
            )
