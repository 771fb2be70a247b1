"""Matches each site of a profile to an op of a graph.

The evidence is used in order of trust: the node's index, a name that only one op has, and last the order of
running. That is the order of a saved graph, unless the session ran its ops in parallel or by priority.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.tools.ort.profile_reader import name_spellings
from opblame.tools.ort.sites import REORDER_OUTPUT, Scope, Site


class ExpectedEvent(NamedTuple):
    """Holds what a profile would say of an op."""

    name: str
    """It is empty if the op had no name in the profiled session."""
    node_index: int | None = None
    """This is the index of the model's node that the op is, or that it has replaced."""
    result: Tensor = UNKNOWN
    """This is that node's first result."""


class Match(NamedTuple):
    """Is the op that a site was matched to."""

    op: Op
    is_sure: bool


class _BodyScore(NamedTuple):
    """Says how well a body fits a scope. Scores compare field by field, and the greater fits better."""

    matched_sites: int
    minus_idle_ops: int
    minus_wrong_shapes: int


class _NameAndType(NamedTuple):
    """Groups the sites and the ops that may match each other."""

    name: str
    type: str


def expected_events(model: Graph) -> dict[int, ExpectedEvent]:
    """Describes each op, by its `id`. ONNX Runtime makes weights of the Constants, and numbers the rest."""
    expected = {}
    numbered_ops = [op for op in model.ops if op.type != "Constant"]
    for index, op in enumerate(numbered_ops):
        first_output = op.outputs[0] if op.outputs else ""
        expected[id(op)] = ExpectedEvent(op.name, index, model.tensors.get(first_output, UNKNOWN))
        for body in op.bodies.values():
            expected |= expected_events(body)
    return expected


def shapes_conflict(expected: Tensor, actual: Tensor) -> bool:
    """Says whether the ranks differ, or a size that `expected` fixes."""
    if expected.shape is None or actual.shape is None:
        return False
    if len(expected.shape) != len(actual.shape):
        return True
    return any(
        isinstance(expected_size, int) and expected_size != actual_size
        for expected_size, actual_size in zip(expected.shape, actual.shape, strict=True)
    )


def _first_results(site: Site) -> list[Tensor]:
    """Returns the first result for each set of shapes that the site ran with."""
    return [shapes.outputs[0] for shapes in site.calls if shapes.outputs]


def _fits_reorder(site: Site, op: Op, graph: Graph) -> bool:
    """Says whether the site's results have the channels and the shape of this reorder's."""
    channels = op.attributes.get("channels")
    for result in _first_results(site):
        if not result.sizes:
            continue
        if channels and channels not in map(str, result.sizes):
            return False
        if shapes_conflict(graph.tensors.get(op.outputs[0], UNKNOWN), result):
            return False
    return True


def _match_reorders(sites: list[Site], graph: Graph, others: Mapping[Site, Match]) -> dict[Site, Match]:
    """Matches the reorders of other sessions by their shapes, and by the op that ran just before each."""
    reorders = [op for op in graph.ops if op.type == REORDER_OUTPUT and op.inputs and op.outputs]
    candidates: dict[Site, list[Op]] = {}
    for site in sites:
        fitting = [op for op in reorders if _fits_reorder(site, op, graph)]
        just_written = []
        if site.previous and site.previous in others:
            just_written = others[site.previous].op.outputs
        consumers = [op for op in fitting if op.inputs[0] in just_written]
        candidates[site] = consumers or fitting

    matches: dict[Site, Match] = {}
    taken_by_session: dict[int, set[int]] = {}
    for site in sorted(sites, key=lambda site: len(candidates[site])):
        taken_ids = taken_by_session.setdefault(site.op.session, set())
        free = [op for op in candidates[site] if id(op) not in taken_ids]
        if not free:
            continue
        follows_a_guess = any(
            not match.is_sure and match.op in candidates[site] for match in matches.values()
        )
        matches[site] = Match(free[0], is_sure=len(free) == 1 and not follows_a_guess)
        taken_ids.add(id(free[0]))
    return matches


def _ran_in_graph_order(sites: list[Site], ops: list[Op], matches: Mapping[Site, Match]) -> bool:
    position_by_id = {id(op): position for position, op in enumerate(ops)}
    positions = [position_by_id[id(matches[site].op)] for site in sites if site in matches]
    return all(earlier <= later for earlier, later in pairwise(positions))


def _group_sites(
    sites: list[Site], ops_by_name: Mapping[_NameAndType, list[Op]]
) -> dict[_NameAndType, list[Site]]:
    """Groups sites by name and type. A made-up name that no op has counts as the empty name."""
    groups: dict[_NameAndType, list[Site]] = {}
    for site in sites:
        key = _NameAndType(site.op.name, site.op.type)
        if key not in ops_by_name and site.op.may_be_nameless:
            key = _NameAndType("", site.op.type)
        groups.setdefault(key, []).append(site)
    return groups


class SiteMatcher:
    """Matches a tree of sites to a graph.

    `expected` has, by its `id`, each op whose own name is not what a profile says. The number and the order
    of the graph's ops are evidence only if it `is_optimised`, and so is the graph that ran.
    """

    def __init__(
        self, expected: dict[int, ExpectedEvent] | None = None, *, is_optimised: bool = True
    ) -> None:
        self._expected = expected or {}
        self._is_optimised = is_optimised

    def match(self, scope: Scope, graph: Graph) -> dict[Site, Match]:
        """Matches the sites of the scope and of its bodies. Those that fit no op are left out."""
        named_sites = [site for site in scope.values() if not site.op.session]
        other_sessions_reorders = [site for site in scope.values() if site.op.session]
        matches = self._match_sites(named_sites, graph.ops)
        matches |= _match_reorders(other_sessions_reorders, graph, matches)
        for site, outer in list(matches.items()):
            for body in site.bodies.values():
                matches |= self._match_body(body, outer)
        return matches

    def _match_body(self, scope: Scope, outer: Match) -> dict[Site, Match]:
        """Matches a scope to the body of `outer` that fits best. Nothing is sure if another fits as well."""
        bodies = list(outer.op.bodies.values())
        if not bodies:
            return {}
        attempts = [self.match(scope, body) for body in bodies]
        scores = [self._score(scope, body, matches) for body, matches in zip(bodies, attempts, strict=True)]
        best_score = max(scores)
        is_body_sure = outer.is_sure and scores.count(best_score) == 1
        best_matches = attempts[scores.index(best_score)]
        return {site: Match(match.op, match.is_sure and is_body_sure) for site, match in best_matches.items()}

    def _score(self, scope: Scope, body: Graph, matches: Mapping[Site, Match]) -> _BodyScore:
        matched = [site for site in scope.values() if site in matches]
        idle_ops = 0
        if self._is_optimised:
            idle_ops = sum(op.type != "Constant" for op in body.ops) - len(matched)
        wrong_shapes = sum(self._has_wrong_shape(site, matches[site].op) for site in matched)
        return _BodyScore(len(matches), -idle_ops, -wrong_shapes)

    def _has_wrong_shape(self, site: Site, op: Op) -> bool:
        expected = self._expected_event(op).result
        return any(shapes_conflict(expected, result) for result in _first_results(site))

    def _expected_event(self, op: Op) -> ExpectedEvent:
        return self._expected.get(id(op)) or ExpectedEvent(op.name)

    def _match_sites(self, sites: list[Site], ops: list[Op]) -> dict[Site, Match]:
        """Matches the sites of one scope: by index, then by a unique name, then by their order."""
        matches = self._match_by_index(sites, ops)
        matched_ids = {id(match.op) for match in matches.values()}
        free_ops = self._group_ops([op for op in ops if id(op) not in matched_ids])
        free_sites = _group_sites([site for site in sites if site not in matches], free_ops)

        matched_by_order: list[tuple[Site, Op]] = []
        for key, group in free_sites.items():
            candidates = free_ops.get(key, [])
            if len(group) != len(candidates):
                continue
            if len(group) == 1 and (key.name or self._is_optimised):
                matches[group[0]] = Match(candidates[0], is_sure=True)
            elif self._is_optimised:
                matched_by_order += zip(group, candidates, strict=True)

        for site, op in matched_by_order:
            matches[site] = Match(op, is_sure=True)
        if matched_by_order and not _ran_in_graph_order(sites, ops, matches):
            for site, op in matched_by_order:
                matches[site] = Match(op, is_sure=False)
        return matches

    def _group_ops(self, ops: Sequence[Op]) -> dict[_NameAndType, list[Op]]:
        """Groups ops by their type, and by each name that their events may have."""
        groups: dict[_NameAndType, list[Op]] = {}
        for op in ops:
            for name in set(name_spellings(self._expected_event(op).name)):
                groups.setdefault(_NameAndType(name, op.type), []).append(op)
        return groups

    def _match_by_index(self, sites: list[Site], ops: list[Op]) -> dict[Site, Match]:
        """Matches the nodes that ONNX Runtime has kept. It never gives a node's index to another."""
        ops_by_index = {(self._expected_event(op).node_index, op.type): op for op in ops}
        matches = {}
        for site in sites:
            op = ops_by_index.get((site.op.node_index, site.op.type))
            if op is None or site.op.node_index is None:
                continue
            name = self._expected_event(op).name
            if site.op.name in name_spellings(name) or (not name and site.op.may_be_nameless):
                matches[site] = Match(op, is_sure=True)
        return matches
