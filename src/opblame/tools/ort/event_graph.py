"""Makes a graph without edges from the sites of a profile, for when the graph that ran is not known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opblame.model.graph import Graph, Op
from opblame.tools.ort.optimised import edgeless_op
from opblame.tools.ort.site_matching import Match
from opblame.tools.ort.sites import OpId, Scope, Site, distinct_ops


class EventGraph(NamedTuple):
    """Is a graph with an op for each site."""

    graph: Graph
    matches: dict[Site, Match]


def _group_bodies(sites: Sequence[Site], names: Mapping[Site, str]) -> list[list[Scope]]:
    """Groups the scopes that stand for one body: all those of a loop, or branches with the same ops."""
    groups: dict[object, list[Scope]] = {}
    for site in sites:
        for branch, body in site.bodies.items():
            op_names = frozenset[str]()
            if branch.ops:
                op_names = frozenset(names[inner] for inner in body.values())
            groups.setdefault((branch.ops, op_names), []).append(body)
    return list(groups.values())


def _merge_scopes(scopes: Sequence[Scope], names: Mapping[Site, str], matches: dict[Site, Match]) -> Graph:
    """Makes one graph of scopes that stand for the same one, and adds their sites to `matches`."""
    sites_by_op: dict[OpId, list[Site]] = {}
    for scope in scopes:
        for op_id, site in scope.items():
            sites_by_op.setdefault(op_id, []).append(site)
    graph = Graph()
    for op_id, sites in sites_by_op.items():
        op = edgeless_op(names[sites[0]], op_id)
        for site in sites:
            matches[site] = Match(op, is_sure=True)
        for number, body_scopes in enumerate(_group_bodies(sites, names)):
            body_name = f"body{number}" if number else "body"
            op.bodies[body_name] = _merge_scopes(body_scopes, names, matches)
        graph.ops.append(op)
    return graph


def build_event_graph(root: Scope, names: Mapping[Site, str]) -> EventGraph:
    """Returns a graph whose ops are the sites of the tree, under the given names."""
    matches: dict[Site, Match] = {}
    graph = _merge_scopes([root], names, matches)
    return EventGraph(graph, matches)


def _names_in_scope(scope: Scope, name_counts: Counter[str], prefix: str) -> dict[Site, str]:
    names = {}
    for position, site in enumerate(scope.values()):
        name = site.op.name
        if not name or name_counts[name] > 1:
            index = position if site.op.node_index is None else site.op.node_index
            name = f"{prefix}{name or site.op.type}#{index}"
        names[site] = name
        for body in site.bodies.values():
            names |= _names_in_scope(body, name_counts, prefix=f"{name}/")
    return names


def distinct_site_names(root: Scope) -> dict[Site, str]:
    """Names each site. An op with no name, or a shared one, goes by its index and its loop or branch."""
    name_counts = Counter(op.name for op in distinct_ops(root))
    return _names_in_scope(root, name_counts, prefix="")


def copy_names_and_types(graph: Graph) -> Graph:
    """Returns a copy whose ops have only their names, types and bodies."""
    copy = Graph()
    for op in graph.ops:
        bodies = {name: copy_names_and_types(body) for name, body in op.bodies.items()}
        copy.ops.append(Op(op.name, op.type, inputs=[], outputs=[], bodies=bodies))
    return copy
