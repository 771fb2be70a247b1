"""Finds, for each launch in a graph's generated code, the ATen nodes that it computes."""

from typing import NamedTuple

from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.tools.inductor.compiled import CompiledGraph, GraphOp, Statement, Written


class GraphLaunch(NamedTuple):
    """A launch of one compiled graph."""

    statement: Statement
    members: list[GraphOp]
    """It computes these nodes, the leading one first. It has none if they are not known."""
    served: list[GraphOp]
    """It brings the operands of these nodes into the layout that a library's call of them wants."""
    tags: list[str]

    @property
    def is_contraction(self) -> bool:
        """Says whether it calls a library's product or convolution."""
        function = self.statement.function.removeprefix("torch.ops.").replace("extern_kernels.", "aten.")
        namespace, _, name = function.partition(".")
        return kind_of_op(f"{namespace}::{name.partition('.')[0]}") in CONTRACTIONS


def _writer_of(statement: Statement, unclaimed: list[Written]) -> Written | None:
    """Takes the record of how a statement was written out of `unclaimed`."""
    candidates = [each for each in unclaimed if each.buffer is None and each.function == statement.function]
    candidates = candidates or [each for each in unclaimed if each.buffer in statement.writes]
    # A call that works in place has a buffer of its own only in name.
    op = statement.function.removeprefix("torch.ops.")
    candidates = candidates or [each for each in unclaimed if (each.function or "").endswith(op)]
    if not candidates:
        return None
    unclaimed.remove(candidates[0])
    return candidates[0]


def graph_launches(graph: CompiledGraph) -> list[GraphLaunch]:
    """Returns the launches in the order of the code. There are none if the graph is timed as a whole."""
    if not graph.written:
        return []
    lowered = {op.name: op for op in graph.ops}
    unclaimed = list(graph.written)
    writers = [_writer_of(statement, unclaimed) for statement in graph.launches]
    in_libraries = {name for writer in writers if writer and writer.buffer for name in writer.nodes}

    launches = []
    for statement, writer in zip(graph.launches, writers, strict=True):
        is_library_call = statement.function not in graph.kernels and not (writer and writer.buffer is None)
        ops = [lowered[name] for name in (writer.nodes if writer else ()) if lowered[name].origins]
        served = [op for op in ops if op.name in in_libraries and not is_library_call]
        members = sorted((op for op in ops if op not in served), key=lambda op: -kind_of_op(op.op))
        launches.append(GraphLaunch(statement, members, served, writer.tags if writer else []))
    return launches
