"""Divides two models into layers. Each op belongs to the first anchor that it leads to."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from opblame.analysis.changes.disjoint_sets import DisjointSets
from opblame.analysis.results.layers import AlignedLayer
from opblame.analysis.rewrites.anchors import Anchor
from opblame.analysis.rewrites.dataflow import Dataflow
from opblame.model.op_kinds import CONTRACTIONS, Kind

_HEAVY = (*CONTRACTIONS, Kind.NORMALISE, Kind.POOL, Kind.CONTROL)
_MAX_JOINED = 8
"""A heavy op joins the anchors that it leads to, as one product for query, key and value does. An op that
leads to more than this many makes a table or a mask for the whole model, and joins none."""


class Region(NamedTuple):
    """The ops of both models that compute some anchors from earlier ones. The leading op comes first."""

    anchors: list[Anchor]
    a_ops: list[int]
    b_ops: list[int]


def _owners(flow: Dataflow, anchor_numbers: Mapping[str, int], joined: DisjointSets) -> dict[int, int]:
    """Returns the anchor that each op belongs to, and joins the anchors that one op computes."""
    reached: dict[int, set[int]] = {}
    for op in reversed(flow.working):
        outputs = flow.ops[op].outputs
        anchors = {anchor_numbers[tensor] for tensor in outputs if tensor in anchor_numbers}
        if anchors:
            joined.join(anchors)
        else:
            for reader in (reader for tensor in outputs for reader in flow.readers(tensor)):
                anchors |= reached.get(reader, set())
            if flow.kinds[op] in _HEAVY and len(anchors) <= _MAX_JOINED:
                joined.join(anchors)
        reached[op] = anchors
    owners = {op: min(anchors) for op, anchors in reached.items() if anchors}
    for op, served in flow.served_ops().items():
        if served in owners:
            owners[op] = owners[served]
    return owners


def _ops_by_set(flow: Dataflow, owners: Mapping[int, int], joined: DisjointSets) -> dict[Hashable, list[int]]:
    """Sorts ops into their sets of anchors: in each the leading op, and then the others in running order."""
    by_set: dict[Hashable, list[int]] = {}
    for op in flow.def_use.topological_order:
        if op in owners:
            by_set.setdefault(joined.root(owners[op]), []).append(op)
    for ops in by_set.values():
        working = [op for op in ops if op not in flow.idle and op not in flow.steps]
        leader = max(working, key=lambda op: flow.kinds[op])
        ops.remove(leader)
        ops.insert(0, leader)
    return by_set


def find_regions(a: Dataflow, b: Dataflow, anchors: Sequence[Anchor]) -> list[Region]:
    """Returns the regions, each after those that it reads from."""
    joined = DisjointSets()
    a_owners = _owners(a, {anchor.a: number for number, anchor in enumerate(anchors)}, joined)
    b_owners = _owners(b, {anchor.b: number for number, anchor in enumerate(anchors)}, joined)
    a_ops = _ops_by_set(a, a_owners, joined)
    b_ops = _ops_by_set(b, b_owners, joined)
    regions: dict[Hashable, Region] = {}
    for number, anchor in enumerate(anchors):
        root = joined.root(number)
        region = regions.pop(root, None) or Region([], a_ops[root], b_ops[root])
        region.anchors.append(anchor)
        regions[root] = region  # A region has the place of its last anchor.
    return list(regions.values())


def _node_names(flow: Dataflow, ops: Sequence[int]) -> list[str]:
    return list(dict.fromkeys(name for op in ops if op not in flow.idle for name in flow.nodes_by_op[op]))


def aligned_layer(a: Dataflow, b: Dataflow, region: Region) -> AlignedLayer:
    """Describes a region by its nodes, without those that see only weights and shapes."""
    return {
        "a_nodes": _node_names(a, region.a_ops),
        "b_nodes": _node_names(b, region.b_ops),
        "by_values": any(anchor.is_confirmed for anchor in region.anchors),
    }
