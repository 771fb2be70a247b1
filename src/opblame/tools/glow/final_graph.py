"""Whether a dumped graph is the one that the IR was made from."""

from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind
from opblame.tools.glow.dump_order import Dumped
from opblame.tools.glow.graphs import in_order
from opblame.tools.glow.kinds import HELPERS, SAVE, matching_kind
from opblame.tools.glow.origins import Side, Ties

_FINAL_SHARE = 0.6
"""A graph with so many of its names among the instructions claims to be the one that they were made from."""


def is_final(graph: Graph, flow: Graph) -> bool:
    made = {(op.name, matching_kind(op.type)) for op in flow.ops}
    ops = [op for op in graph.ops if matching_kind(op.type) not in (*HELPERS, SAVE)]
    moves = [
        sum(matching_kind(op.type) in (Kind.TRANSPOSE, Kind.VIEW) for op in side.ops)
        for side in (graph, flow)
    ]
    return (
        sum((op.name, matching_kind(op.type)) in made for op in ops) >= _FINAL_SHARE * len(ops)
        and moves[0] <= 2 * moves[1]
    )


def check_final(last: Dumped, flow: Graph, ir_file: str) -> None:
    """Also gives the graph the types and the edges that only the IR has."""
    graph, old, new = last.graph, Side(last.graph), Side(flow)
    ties = Ties(old, flow)
    own = dict(ties.own_ties())
    strangers = [op.name for op in ties.unexplained()]
    strangers *= 10 * len(strangers) > len(flow.ops)
    for side, tied in ((new, own.keys()), (old, set(own.values()))):
        strangers += [
            op.name for i, op in enumerate(side.ops) if side.kinds[i] is Kind.QUANTISE and i not in tied
        ]
    for op, node in own.items():
        mine, theirs = new.result(op), old.result(node)
        if mine.dtype and theirs.dtype and (mine.dtype, mine.elements) != (theirs.dtype, theirs.elements):
            strangers += [new.ops[op].name] * (new.ops[op].name == old.ops[node].name)
        elif mine.dtype and not theirs.dtype and old.ops[node].outputs:
            graph.tensors[old.ops[node].outputs[0]] = mine
    if strangers:
        raise OpblameError(
            f"{ir_file} was not made from the graph in {last.file}: see '{strangers[0]}'", ONE_BUILD
        )
    graph.tensors |= {name: flow.tensors[name] for name in (*flow.inputs, *flow.constants)}
    if not old.has_edges and new.has_edges:
        values = {
            a: b
            for op, node in own.items()
            for a, b in zip(new.ops[op].outputs, old.ops[node].outputs, strict=False)
        }
        for op, node in own.items():
            read = (values.get(name, name) for name in new.ops[op].inputs)
            old.ops[node].inputs += [
                name for name in read if name in graph.tensors and name not in old.ops[node].outputs
            ]
        graph.inputs, graph.constants = flow.inputs, flow.constants
        graph.outputs = [values[name] for name in flow.outputs if name in values]
        graph.ops.sort(key=lambda op: not op.inputs)
        try:
            in_order(graph)
        except ValueError as error:
            raise OpblameError(f"{ir_file} was not made from the graph in {last.file}", ONE_BUILD) from error
