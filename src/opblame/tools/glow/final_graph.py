"""Checks that a dumped graph is the one that the IR was made from, and completes it from the IR."""

from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind
from opblame.tools.glow.dump_order import GraphDump
from opblame.tools.glow.graphs import sort_live_ops
from opblame.tools.glow.kinds import is_compute, matching_kind
from opblame.tools.glow.matching import GraphMatcher, IndexedGraph

_MIN_FINAL_SHARE = 0.6
"""A graph claims to be the final one if this share of its ops have an instruction of their name and kind."""
_MAX_LAYOUT_OP_RATIO = 2
"""A graph with more than this many times the IR's transposes and views has yet to be optimised."""
_MAX_FOREIGN_SHARE = 0.1
"""The IR is of another graph if more than this share of its ops are foreign to this one."""


def _count_layout_ops(graph: Graph) -> int:
    return sum(matching_kind(op.type) in (Kind.TRANSPOSE, Kind.VIEW) for op in graph.ops)


def looks_final(graph: Graph, dataflow: Graph) -> bool:
    """Says whether a graph seems to be the one that the IR with this dataflow was made from."""
    instructions = {(op.name, matching_kind(op.type)) for op in dataflow.ops}
    compute_ops = [op for op in graph.ops if is_compute(matching_kind(op.type))]
    shared = sum((op.name, matching_kind(op.type)) in instructions for op in compute_ops)
    if shared < _MIN_FINAL_SHARE * len(compute_ops):
        return False
    return _count_layout_ops(graph) <= _MAX_LAYOUT_OP_RATIO * _count_layout_ops(dataflow)


def _unmatched_quantisers(graph: IndexedGraph, matched: set[int]) -> list[str]:
    return [
        op.name
        for index, op in enumerate(graph.ops)
        if graph.kinds[index] is Kind.QUANTISE and index not in matched
    ]


def _merge_types(final: IndexedGraph, ir: IndexedGraph, counterparts: dict[int, int]) -> list[str]:
    """Gives the graph the result types that only the IR has. Returns the ops whose two types conflict."""
    conflicts = []
    for instruction, node in counterparts.items():
        ir_type = ir.result_type(instruction)
        graph_type = final.result_type(node)
        op = final.ops[node]
        if not ir_type.dtype:
            continue
        if graph_type.dtype:
            differs = ir_type.dtype != graph_type.dtype or ir_type.elements != graph_type.elements
            if differs and ir.ops[instruction].name == op.name:
                conflicts.append(op.name)
        elif op.outputs:
            final.graph.tensors[op.outputs[0]] = ir_type
    return conflicts


def _copy_edges(final: IndexedGraph, ir: IndexedGraph, counterparts: dict[int, int]) -> None:
    """Gives a graph without edges those of the IR. Raises ValueError if they form a cycle."""
    graph = final.graph
    graph_values: dict[str, str] = {}  # The graph's name for each value of the IR.
    for instruction, node in counterparts.items():
        graph_values.update(zip(ir.ops[instruction].outputs, final.ops[node].outputs, strict=False))
    for instruction, node in counterparts.items():
        op = final.ops[node]
        inputs = [graph_values.get(name, name) for name in ir.ops[instruction].inputs]
        op.inputs += [name for name in inputs if name in graph.tensors and name not in op.outputs]
    graph.inputs = ir.graph.inputs
    graph.constants = ir.graph.constants
    graph.outputs = [graph_values[name] for name in ir.graph.outputs if name in graph_values]
    graph.ops.sort(key=lambda op: not op.inputs)  # The ops that got no edge go last.
    sort_live_ops(graph)


def complete_from_ir(dump: GraphDump, dataflow: Graph, ir_file: str) -> None:
    """Gives the final graph the types and the edges that only the IR has.

    Raises an error if the IR was made from another graph.
    """
    final = IndexedGraph(dump.graph)
    ir = IndexedGraph(dataflow)
    matcher = GraphMatcher(final, dataflow)
    counterparts = matcher.counterparts()
    mismatch_message = f"{ir_file} was not made from the graph in {dump.file}"

    mismatches = []
    foreign_ops = matcher.foreign_ops()
    if len(foreign_ops) > _MAX_FOREIGN_SHARE * len(dataflow.ops):
        mismatches += [op.name for op in foreign_ops]
    mismatches += _unmatched_quantisers(ir, set(counterparts))
    mismatches += _unmatched_quantisers(final, set(counterparts.values()))
    mismatches += _merge_types(final, ir, counterparts)
    if mismatches:
        raise OpblameError(f"{mismatch_message}: see '{mismatches[0]}'", ONE_BUILD)

    for name in (*dataflow.inputs, *dataflow.constants):
        dump.graph.tensors[name] = dataflow.tensors[name]
    if not final.has_edges and ir.has_edges:
        try:
            _copy_edges(final, ir, counterparts)
        except ValueError as error:
            raise OpblameError(mismatch_message, ONE_BUILD) from error
