"""Makes a stage of each pass that changed a graph, and of the IR before and after fusion.

A stage lists all the graphs, each as that pass left it. An op between the graphs stays as it is.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.program import ComputingOp, Program
from opblame.model.compilation import SOURCE, Basis, Line, Listing
from opblame.model.op_kinds import kind_of_op
from opblame.tools.inductor.compiled import CalledGraph, GraphOp, IrNode
from opblame.tools.pytorch.traced import Traced

_IR_STAGES = ("ir_pre_fusion", "ir_post_fusion")


class _PassRun(NamedTuple):
    """One run of a pass. Some passes run several times."""

    title: str
    earlier_runs: int


def _runs_of(graph: CalledGraph) -> dict[_PassRun, list[GraphOp]]:
    counts: Counter[str] = Counter()
    runs = {}
    for each in graph.compiled.passes:
        runs[_PassRun(each.title, counts[each.title])] = each.ops
        counts[each.title] += 1
    return runs


def _merged_order(orders: Sequence[Sequence[_PassRun]]) -> list[_PassRun]:
    """Returns the runs of all graphs. One that the earlier graphs lack goes after the run before it."""
    merged: list[_PassRun] = []
    for order in orders:
        position = 0
        for run in order:
            if run not in merged[position:]:
                merged.insert(position, run)
            position = merged.index(run, position) + 1
    return merged


class _StageText:
    """Collects the lines of one stage."""

    def __init__(self, builder: CaptureBuilder, is_one_graph: bool) -> None:
        self._builder = builder
        self._is_one_graph = is_one_graph
        self._lines: list[Line] = []
        self._ops: list[ComputingOp] = []

    def program(self) -> Program:
        return Program(Listing(self._lines), ops=self._ops)

    def add_heading(self, graph: CalledGraph) -> None:
        if not self._is_one_graph:
            self._lines.append(Line(f"graph {graph.compiled.number}:"))

    def add_source_nodes(self, nodes: Sequence[int]) -> None:
        for node in nodes:
            number = self._builder.nodes[node].line
            line = self._builder.listings[SOURCE][number]
            self._lines.append(line._replace(origins=(number,)))
            self._ops.append(ComputingOp(line.op, (node,)))

    def add_op(self, graph: CalledGraph, text: str, op: str, members: Sequence[GraphOp]) -> None:
        """Adds an op that came from the origins of `members`. Its text may have several lines."""
        by_call = graph.nodes(origin for member in members for origin in member.origins)
        nodes = tuple(node for call_nodes in by_call for node in call_nodes)
        self._ops += [ComputingOp(op, call_nodes) for call_nodes in by_call]
        basis: Basis = "exact" if all(member.is_exact for member in members) else "inferred"
        first, *rest = text.rstrip().split("\n")
        self._lines.append(
            Line(
                f"  {first}",
                op=op,
                weight=max((kind_of_op(member.op) for member in members), default=0),
                origins=tuple(self._builder.nodes[node].line for node in nodes),
                basis=basis if nodes else None,
                nodes=nodes,
            )
        )
        parent = len(self._lines)
        self._lines += [Line(f"    {line}", parent=parent, nodes=nodes) for line in rest if line.strip()]


def add_passes(builder: CaptureBuilder, traced: Traced, graphs: Sequence[CalledGraph]) -> None:
    """Adds the stages between `source` and `graph`."""
    eager_nodes = [step.first_op for step in traced.steps if step.graph is None]
    nodes_by_graph: dict[int | None, list[int]] = {}
    for position, step in enumerate(traced.steps):
        nodes_by_graph.setdefault(step.graph, []).extend(traced.ops_of(position))

    def add_stage(title: str, states: dict[int, list[GraphOp]], ir: dict[int, list[IrNode]]) -> None:
        text = _StageText(builder, is_one_graph=len(traced.steps) == 1)
        text.add_source_nodes(eager_nodes)
        for graph in graphs:
            number = graph.compiled.number
            text.add_heading(graph)
            if number in ir:
                lowered = {op.name: op for op in graph.compiled.ops}
                for node in ir[number]:
                    text.add_op(graph, node.text, node.op, [lowered[name] for name in node.nodes])
            elif number in states:
                for op in states[number]:
                    text.add_op(graph, op.text, op.op, [op])
            else:
                text.add_source_nodes(nodes_by_graph[number])
        builder.add_pass(title, text.program()._replace(keeps_origins=bool(ir)))

    runs = {graph.compiled.number: _runs_of(graph) for graph in graphs}
    states: dict[int, list[GraphOp]] = {}
    for run in _merged_order([list(graph_runs) for graph_runs in runs.values()]):
        states |= {number: graph_runs[run] for number, graph_runs in runs.items() if run in graph_runs}
        add_stage(run.title, states, ir={})
    for title in _IR_STAGES:
        ir = {
            graph.compiled.number: graph.compiled.ir[title] for graph in graphs if title in graph.compiled.ir
        }
        if ir:
            add_stage(title, states, ir)
