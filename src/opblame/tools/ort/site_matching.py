"""Finds the op of a graph that each site of a profile is.

The evidence is used in order of trust: the node's index, a name that only one op has, and last the order of
running. That is the order of a saved graph, unless the session ran its ops in parallel or by priority.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.tools.ort.profile_reader import spellings
from opblame.tools.ort.sites import SHUFFLED_TYPE, Scope, Site


class Stated(NamedTuple):
    """What a profile would say of an op."""

    name: str
    """Empty if it had none in the profiled session."""
    node_index: int | None = None
    """That of the model's node which it is, or which it has replaced."""
    result: Tensor = UNKNOWN
    """That node's first."""


class Tie(NamedTuple):
    op: Op
    is_sure: bool


def stated_nodes(model: Graph) -> dict[int, Stated]:
    """Describes each op, by its `id`. ONNX Runtime makes weights of the Constants, and numbers the rest."""
    stated = {}
    for index, op in enumerate(op for op in model.ops if op.type != "Constant"):
        stated[id(op)] = Stated(op.name, index, model.tensors.get(next(iter(op.outputs), ""), UNKNOWN))
        for body in op.bodies.values():
            stated |= stated_nodes(body)
    return stated


def contradicts(expected: Tensor, seen: Tensor) -> bool:
    """Whether the ranks differ, or a size that is fixed."""
    if expected.shape is None or seen.shape is None:
        return False
    if len(expected.shape) != len(seen.shape):
        return True
    return any(isinstance(a, int) and a != b for a, b in zip(expected.shape, seen.shape, strict=True))


def _fits_reorder(site: Site, op: Op, graph: Graph) -> bool:
    channels = op.attributes.get("channels")
    for seen in (tensor for shapes in site.calls for tensor in shapes.outputs[:1] if tensor.sizes):
        if channels and channels not in map(str, seen.sizes or ()):
            return False
        if contradicts(graph.tensors.get(op.outputs[0], UNKNOWN), seen):
            return False
    return True


def _of_shuffled(sites: list[Site], graph: Graph, others: dict[Site, Tie]) -> dict[Site, Tie]:
    """Ties the reorders of other sessions by their shapes, and by the op that ran just before each."""
    reorders = [op for op in graph.ops if op.type == SHUFFLED_TYPE and op.inputs and op.outputs]
    choices = {}
    for site in sites:
        fitting = [op for op in reorders if _fits_reorder(site, op, graph)]
        written = others[site.after].op.outputs if site.after in others else []
        choices[site] = [op for op in fitting if op.inputs[0] in written] or fitting
    ties: dict[Site, Tie] = {}
    taken: set[tuple[int, int]] = set()
    for site in sorted(sites, key=lambda site: len(choices[site])):
        if free := [op for op in choices[site] if (site.op.session, id(op)) not in taken]:
            rivals = [other for other, tie in ties.items() if not tie.is_sure and tie.op in choices[site]]
            ties[site] = Tie(free[0], len(free) == 1 and not rivals)
            taken.add((site.op.session, id(free[0])))
    return ties


class Ties:
    """Ties a tree to a graph. `stated` has, by its `id`, each op whose own name is not what a profile says.

    Only if the graph `is_optimised`, and so the one that ran, do the number and the order of its ops tell.
    """

    def __init__(self, stated: dict[int, Stated] | None = None, *, is_optimised: bool = True) -> None:
        self._stated = stated or {}
        self._is_optimised = is_optimised

    def of(self, scope: Scope, graph: Graph) -> dict[Site, Tie]:
        """Ties the sites of the scope and of its bodies. Those that fit no op are left out."""
        ties = self._of_scope([site for site in scope.values() if not site.op.session], graph.ops)
        ties |= _of_shuffled([site for site in scope.values() if site.op.session], graph, ties)
        for site, outer in list(ties.items()):
            for body in site.bodies.values():
                inner, is_sure = self._of_body(body, list(outer.op.bodies.values()))
                for each, tie in inner.items():
                    ties[each] = Tie(tie.op, tie.is_sure and is_sure and outer.is_sure)
        return ties

    def _of_body(self, scope: Scope, bodies: Sequence[Graph]) -> tuple[dict[Site, Tie], bool]:
        """Takes the body that fits best, and says whether no other fits as well."""
        choices = [self.of(scope, body) for body in bodies]
        fits = []
        for body, ties in zip(bodies, choices, strict=True):
            own = [site for site in scope.values() if site in ties]
            idle = sum(op.type != "Constant" for op in body.ops) - len(own)
            misshapen = sum(self._has_other_result(site, ties[site].op) for site in own)
            fits.append((len(ties), -idle if self._is_optimised else 0, -misshapen))
        if not fits:
            return {}, False
        return choices[fits.index(max(fits))], fits.count(max(fits)) == 1

    def _has_other_result(self, site: Site, op: Op) -> bool:
        expected = self._statement(op).result
        return any(contradicts(expected, seen) for shapes in site.calls for seen in shapes.outputs[:1])

    def _statement(self, op: Op) -> Stated:
        return self._stated.get(id(op)) or Stated(op.name)

    def _of_scope(self, sites: list[Site], ops: list[Op]) -> dict[Site, Tie]:
        ties = self._by_index(sites, ops)
        taken = {id(tie.op) for tie in ties.values()}
        free: dict[tuple[str, str], list[Op]] = {}
        for op in ops:
            if id(op) not in taken:
                for name in set(spellings(self._statement(op).name)):
                    free.setdefault((name, op.type), []).append(op)
        waiting: dict[tuple[str, str], list[Site]] = {}
        for site in sites:
            if site not in ties:
                key = site.op.name, site.op.type
                if key not in free and site.op.may_be_nameless:
                    key = "", site.op.type
                waiting.setdefault(key, []).append(site)

        alike: list[tuple[Site, Op]] = []
        for (name, op_type), own in waiting.items():
            candidates = free.get((name, op_type), [])
            if len(own) == len(candidates) == 1 and (name or self._is_optimised):
                ties[own[0]] = Tie(candidates[0], True)
            elif self._is_optimised and len(own) == len(candidates):
                alike += zip(own, candidates, strict=True)
        if alike:
            ties |= {site: Tie(op, True) for site, op in alike}
            positions = {id(op): position for position, op in enumerate(ops)}
            order = [positions[id(ties[site].op)] for site in sites if site in ties]
            if any(earlier > later for earlier, later in pairwise(order)):
                ties |= {site: Tie(op, False) for site, op in alike}
        return ties

    def _by_index(self, sites: list[Site], ops: list[Op]) -> dict[Site, Tie]:
        """ONNX Runtime never gives a node's index to another, so this finds the nodes that it has kept."""
        indexed = {(self._statement(op).node_index, op.type): op for op in ops}
        ties = {}
        for site in sites:
            if site.op.node_index is not None and (op := indexed.get((site.op.node_index, site.op.type))):
                name = self._statement(op).name
                if site.op.name in spellings(name) or (not name and site.op.may_be_nameless):
                    ties[site] = Tie(op, True)
        return ties
