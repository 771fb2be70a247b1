"""Matches the ops that onnx-mlir's reports and markers name to nodes, and makes launches of timed ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from opblame.build.launches import make_launch, unmatched_launch
from opblame.build.mlir.node_order import place_by_order
from opblame.formats.mlir.locations import LocationIndex
from opblame.formats.mlir.onnx_dialect import (
    SourceLines,
    Timer,
    is_made_up,
    likely_nodes,
    named_lines,
    onnx_type,
)
from opblame.model.compilation import SOURCE, Basis, Launch, Listing, Node, Place, Remark, group_name
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.onnx_mlir.reports import OpRemark

CONSTANT_OPS = ("onnx.Constant", "onnx.NoValue")

_ELEMENTWISE_KINDS = (Kind.ARITHMETIC, Kind.FUNCTION, Kind.CAST)


class OpNodes(NamedTuple):
    """The nodes that an op computes, and how that is known."""

    ids: Sequence[int]
    """The leading node comes first."""
    basis: Basis | None


NO_NODES = OpNodes((), None)


def node_types_from_timers(timers: Sequence[Timer]) -> dict[str, str]:
    """Returns each node's type by its name, for an import that has no model."""
    types: dict[str, str] = {}
    for (op, _), name in zip(timers, likely_nodes(timers), strict=True):
        if op in CONSTANT_OPS:
            continue
        op_type = "Conv" if op == "onnx.Im2Col" else onnx_type(op)
        # A node that has become several ops gets the type of the heaviest.
        if name not in types or kind_of_op(op_type) > kind_of_op(types[name]):
            types[name] = op_type
    return types


def match_timers(
    source: LocationIndex, stated: Mapping[Timer, SourceLines], timers: Sequence[Timer]
) -> dict[Timer, SourceLines]:
    """Returns the lines of the source for each timer, by a dump, by its name, or else by its order.

    `timers` are in the order of the program, and `stated` has the lines of those that a dump has shown.
    """
    working = [(op, name) for op, name in timers if op not in CONSTANT_OPS]
    # The counters differ from one compilation to the next, and a made-up name is nothing but its counter.
    # So the dump's made-up names count only if they are these very ones.
    made_up = [(op, name) for op, name in working if is_made_up(name)]
    if not _is_subsequence(made_up, stated):
        stated = {(op, name): match for (op, name), match in stated.items() if not is_made_up(name)}
    matches = {(op, name): stated.get((op, name)) or named_lines(source, op, name) for op, name in working}

    orderable: list[Timer] = []
    ops_and_lines = []
    for op, name in working:
        lines, _ = matches[op, name]
        # A real name that is no node's is a sign of another model, which a guess from the order would hide.
        if lines or is_made_up(name):
            orderable.append((op, name))
            ops_and_lines.append((op, lines))
    for index, line in place_by_order(source.listing, ops_and_lines).items():
        matches[orderable[index]] = (line,), "guessed"
    return matches


def _is_subsequence(timers: Iterable[Timer], sequence: Iterable[Timer]) -> bool:
    """Says whether all `timers` occur in `sequence`, in the same order."""
    remaining = iter(sequence)
    return all(timer in remaining for timer in timers)  # Each `in` uses up the iterator as far as its match.


def with_fused_consumers(
    graph: Graph, source: Listing, matches: Mapping[Timer, SourceLines]
) -> dict[Timer, SourceLines]:
    """Adds to each elementwise op the chain of elementwise consumers that have no timer.

    Such a chain becomes one loop, and only its first op has a timer.
    """
    timed_lines = {line for lines, _ in matches.values() for line in lines}
    sole_consumer = _sole_consumers(graph)
    extended = dict(matches)
    for timer, (lines, _) in reversed(list(matches.items())):
        op, _ = timer
        if not lines or not _is_elementwise(op):
            continue
        while True:
            consumer = sole_consumer.get(max(lines))
            if consumer is None or consumer in timed_lines or not _is_elementwise(source[consumer].op):
                break
            timed_lines.add(consumer)
            lines = (*lines, consumer)
            extended[timer] = lines, "guessed"
    return extended


def _is_elementwise(op: str) -> bool:
    return kind_of_op(onnx_type(op)) in _ELEMENTWISE_KINDS


def _sole_consumers(graph: Graph) -> dict[int, int]:
    """Maps the line of each op whose one result has a single use to the line of that consumer."""
    consumer_lines: dict[str, list[int]] = {}
    for _, op in graph.walk():
        for name in dict.fromkeys(op.inputs):
            consumer_lines.setdefault(name, []).append(op.line)
    sole_consumer = {}
    for enclosing_graph, op in graph.walk():
        if len(op.outputs) != 1 or op.outputs[0] in enclosing_graph.outputs:
            continue
        consumers = consumer_lines.get(op.outputs[0], [])
        if len(consumers) == 1:
            sole_consumer[op.line] = consumers[0]
    return sole_consumer


def timer_launches(
    nodes: Sequence[Node], timers: Sequence[Timer], op_nodes: Mapping[Timer, OpNodes]
) -> tuple[list[Launch], dict[Timer, int]]:
    """Returns a launch for each timer, and the index of each timer's launch. All constants share one."""
    launches: list[Launch] = []
    launch_of_timer: dict[Timer, int] = {}
    launch_of_constants = None
    for timer in timers:
        op, _ = timer
        if op in CONSTANT_OPS:
            if launch_of_constants is None:
                launch_of_constants = len(launches)
                launches.append(unmatched_launch("the timers of constants", "Constant"))
            launch_of_timer[timer] = launch_of_constants
        else:
            launch_of_timer[timer] = len(launches)
            kernel = f"{op}.{len(launches)}"  # Each op has code of its own.
            launches.append(_launch(nodes, timer, op_nodes.get(timer, NO_NODES), kernel))
    return launches, launch_of_timer


def _launch(nodes: Sequence[Node], timer: Timer, op_nodes: OpNodes, kernel: str) -> Launch:
    op, name = timer
    op_type = onnx_type(op)
    if not op_nodes.ids:
        return unmatched_launch(f"{op_type} {name}", op_type, kernel)
    members = [nodes[node] for node in op_nodes.ids]
    leader = members[0]
    title = group_name(members)
    if op_type != onnx_type(leader.type) or name != leader.name:  # The op is not the node itself.
        title += f" ({op_type} {name})"
    lead = Place(SOURCE, leader.line)
    return make_launch(
        nodes, op_nodes.ids, op_nodes.basis, op_type=op_type, kernel=kernel, lead=lead, name=title
    )


def node_remarks(
    remarks: Iterable[OpRemark], node_ids: Mapping[Timer, Sequence[int]]
) -> tuple[list[Remark], list[str]]:
    """Puts each remark on the leading node of its op. Returns those, and a note if some ops have no node."""
    placed = []
    unplaced_names = []
    for remark in remarks:
        if ids := node_ids.get((remark.op, remark.name)):
            placed.append(Remark(node=ids[0], kind=remark.kind, applied=remark.applied, text=remark.text))
        else:
            unplaced_names.append(remark.name)
    notes = []
    if unplaced_names:
        notes.append(
            f"remarks on ops without a node are left out: {len(unplaced_names):,}, "
            f"the first on {unplaced_names[0]}"
        )
    return placed, notes


def nodes_leading_first(listing: Listing, lines: Collection[int]) -> list[int]:
    """Returns the nodes of these lines, beginning with those of the heaviest line."""
    if not lines:
        return []
    in_order = sorted(lines)
    ids = [node for line in (listing.leading(in_order), *in_order) for node in listing[line].nodes]
    return list(dict.fromkeys(ids))
