"""Makes `graph`, `schedule` and the launches of a compiled inference.

`graph` has an op for each launch, those of eager ops between the graphs too. Below a compiled one are the
ATen nodes that it computes. The lines of C++ point at those, and so samples can divide a fused kernel.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.matched_graph import MatchedGraph
from opblame.build.matching import Match, Matching
from opblame.build.program import Program
from opblame.model.compilation import GRAPH, SCHEDULE, Basis, Fate, Line, Listing
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.model.op_kinds import CONTRACTIONS, Kind, kind_of_op
from opblame.model.timing import Work
from opblame.tools.inductor.buffers import CallBuffers
from opblame.tools.inductor.compiled import CalledGraph, CompiledGraph, GraphOp
from opblame.tools.inductor.launches import GraphLaunch, graph_launches
from opblame.tools.pytorch.buffers import plan_of_storages
from opblame.tools.pytorch.eager import executed_op, is_view, work_of
from opblame.tools.pytorch.spans import WHOLE_STEP, StepLaunches
from opblame.tools.pytorch.traced import Traced
from opblame.tools.pytorch.work import operations

_PARTIAL_READERS = (Kind.GATHER, Kind.SLICE)


class CompiledLaunch(NamedTuple):
    """One launch in one call of a graph."""

    position: int
    """This is its position among all launches."""
    graph: CompiledGraph
    launch: GraphLaunch
    first_node: int
    member_lines: dict[str, int]
    """Each of its ATen nodes is on this line of `graph`."""


def _basis(ops: Sequence[GraphOp]) -> Basis:
    return "exact" if all(op.is_exact for op in ops) else "inferred"


class ExecutedGraph:
    """The launches of the traced inference, in their order."""

    def __init__(self, traced: Traced, source: Graph, graphs: Sequence[CalledGraph]) -> None:
        self._traced = traced
        self._source = source
        self._graphs = {graph.compiled.number: graph.compiled for graph in graphs}
        self.graph = replace(source, ops=[], tensors=dict(source.tensors), constants=dict(source.constants))
        self.steps: list[StepLaunches] = []
        self.compiled: list[CompiledLaunch] = []
        self.undivided_graphs = 0
        """This many calls of graphs are one launch each, since their own launches are not known."""
        self._matches: list[Match] = []
        self._eager_work: dict[int, Work] = {}
        self._views: set[int] = set()
        self._storages = {name: value.storage for name, value in traced.values.items()}
        self._name_counts = Counter(name for graph in self._graphs.values() for name in graph.kernels)

        launches = {number: graph_launches(graph) for number, graph in self._graphs.items()}
        for position, step in enumerate(traced.steps):
            if step.graph is None:
                by_line = self._add_eager_op(position)
            elif self._graphs[step.graph].ops and not self._graphs[step.graph].written:
                by_line = {}  # It only makes views.
            elif launches[step.graph]:
                by_line = self._add_call(position, self._graphs[step.graph], launches[step.graph])
            else:
                by_line = self._add_whole_graph(position)
            self.steps.append(StepLaunches(step.name, by_line))

    def kernel_name(self, graph: CompiledGraph, function: str) -> str:
        """Returns the name of a launch's kernel. Those of different graphs may have the same one."""
        return f"{function}@{graph.number}" if self._name_counts[function] > 1 else function

    def _add(self, op: Op, match: Match) -> int:
        self.graph.ops.append(op)
        self._matches.append(match)
        return len(self._matches) - 1

    def _add_eager_op(self, position: int) -> dict[int, int]:
        step = self._traced.steps[position]
        node = step.first_op
        index = self._add(executed_op(step, self._source.ops[node]), Match((node,), "exact"))
        self._eager_work[index] = work_of(node, self._traced, self._source)
        if is_view(self._traced.ops[node], self._traced):
            self._views.add(index)
        return {WHOLE_STEP: index}

    def _add_whole_graph(self, position: int) -> dict[int, int]:
        step = self._traced.steps[position]
        nodes = sorted(
            self._traced.ops_of(position), key=lambda node: -kind_of_op(self._source.ops[node].type)
        )
        name = f"graph {step.graph}"
        inputs = [tensor for tensor in step.parameters if tensor]
        op = Op(
            name,
            "CompiledGraph",
            inputs,
            [tensor for tensor in step.results if tensor],
            details={"kernel": name},
        )
        self.undivided_graphs += 1
        return {WHOLE_STEP: self._add(op, Match(tuple(nodes), "exact" if nodes else None))}

    def _add_call(
        self, position: int, graph: CompiledGraph, launches: Sequence[GraphLaunch]
    ) -> dict[int, int]:
        step = self._traced.steps[position]
        suffix = f"@{position}" if len(self._traced.steps) > 1 else ""
        buffers = CallBuffers(graph, step, self.graph, self._storages, suffix)
        by_line = {}
        for launch in launches:
            statement = launch.statement
            ops = [*launch.members, *launch.served]
            nodes = [
                step.first_op + origin for op in ops for origin in self._leading_first(op, step.first_op)
            ]
            match = Match(tuple(dict.fromkeys(nodes)), _basis(ops) if nodes else None)
            if launch.served and not launch.members:
                match = match._replace(inserted=True)
            function = statement.function.removeprefix("torch.ops.")
            op = Op(
                name=f"line {statement.line}{suffix}",
                type="copy" if match.inserted else function,
                inputs=buffers.reads(statement),
                outputs=buffers.writes(statement),
                details={"kernel": self.kernel_name(graph, function)},
            )
            by_line[statement.line] = self._add(op, match)
            self.compiled.append(CompiledLaunch(by_line[statement.line], graph, launch, step.first_op, {}))
        return by_line

    def _leading_first(self, op: GraphOp, first_node: int) -> list[int]:
        return sorted(op.origins, key=lambda origin: -kind_of_op(self._source.ops[first_node + origin].type))

    def _fates(self) -> dict[int, Fate]:
        """Says why nodes are in no launch, where that is known."""
        launched = {node for match in self._matches for node in match.nodes}
        def_use = DefUse(self._source)
        constant = def_use.foldable()
        fates: dict[int, Fate] = {}
        for position, step in enumerate(self._traced.steps):
            graph = self._graphs.get(step.graph) if step.graph is not None else None
            if graph is None or not graph.ops:
                continue
            lowered = {step.first_op + origin for op in graph.ops for origin in op.origins}
            are_all_known = all(op.origins for op in graph.ops)
            for node in set(self._traced.ops_of(position)) - launched:
                op = self._traced.ops[node]
                is_alias = all(name in self._traced.values for name in op.outputs) and is_view(
                    op, self._traced
                )
                if node in constant and not is_alias:
                    fates[node] = "constant"
                elif is_alias or def_use.kinds[node] <= Kind.SLICE or (node not in lowered and are_all_known):
                    fates[node] = "removed"
        return fates

    def add_stages(self, builder: CaptureBuilder) -> None:
        """Hands the builder `graph`, the launches, `schedule` and the plan of the buffers."""
        fates = self._fates()
        matched = MatchedGraph(self.graph, Matching(DefUse(self.graph), self._matches, fates), builder.nodes)
        printed = matched.program()
        listing = self._with_members(printed.listing, builder)
        builder.add_phase(
            GRAPH, Program(listing, self.graph, printed.ops, matched.unplaced_nodes(), keeps_origins=True)
        )
        builder.add_fates(fates)
        builder.add_launches(matched.launches())
        schedule = matched.schedule(listing, builder.launches, range(len(self._matches)))
        builder.add_summary(SCHEDULE, Program(schedule), GRAPH)
        if not self.undivided_graphs:
            builder.add_plan(
                plan_of_storages(self.graph, self._storages, self._views, {}, "Inductor's buffers")
            )

    def _with_members(self, printed: Listing, builder: CaptureBuilder) -> Listing:
        """Puts the ATen nodes of each launch below its line, and gives the ops their new lines."""
        compiled = {each.position: each for each in self.compiled}
        lines = [printed[1]]
        for index, op in enumerate(self.graph.ops):
            nodes = self._matches[index].nodes
            lines.append(
                printed[op.line]._replace(weight=kind_of_op(builder.nodes[nodes[0]].type) if nodes else 0)
            )
            op.line = len(lines)
            if index not in compiled:
                continue
            _, graph, launch, first_node, member_lines = compiled[index]
            names = {member.name for member in (*launch.members, *launch.served)}
            for member in (member for member in graph.ops if member.name in names):
                nodes = tuple(first_node + origin for origin in self._leading_first(member, first_node))
                text = f"copy the operands of {member.name}" if member in launch.served else member.text
                origins = tuple(builder.nodes[node].line for node in nodes)
                lines.append(Line(f"      {text}", member.op, op.line, 0, origins, _basis([member]), nodes))
                member_lines[member.name] = len(lines)
        return Listing([*lines, printed[len(printed)]])

    def work(self) -> list[Work]:
        """Returns the work of each launch."""
        work = dict(self._eager_work)
        contractions = [each for each in self.compiled if each.launch.is_contraction]
        launch_counts = Counter(node for each in contractions for node in self._matches[each.position].nodes)
        for compiled in self.compiled:
            flops = self._operations(compiled, launch_counts) if compiled.launch.is_contraction else None
            work[compiled.position] = Work(flops, self._bytes(compiled))
        return [work.get(index, Work()) for index in range(len(self._matches))]

    def _operations(self, compiled: CompiledLaunch, launch_counts: Counter[int]) -> int | None:
        """Counts the products and convolutions among a launch's nodes, unless another does a part of one."""
        ops = self._source.ops
        nodes = [
            node
            for node in self._matches[compiled.position].nodes
            if kind_of_op(ops[node].type) in CONTRACTIONS
        ]
        counts = [
            operations(ops[node], self._source.tensors) if launch_counts[node] == 1 else None
            for node in nodes
        ]
        return sum(filter(None, counts)) if counts and all(counts) else None

    def _bytes(self, compiled: CompiledLaunch) -> int | None:
        """Counts a launch's buffers, unless it may read only a part of one, through a lookup or a slice."""
        op = self.graph.ops[compiled.position]
        if not op.outputs or any(
            kind_of_op(member.op) in _PARTIAL_READERS for member in compiled.launch.members
        ):
            return None
        sizes = [self.graph.tensors.get(name, UNKNOWN).bytes for name in (*op.inputs, *op.outputs)]
        if None in sizes or self._reads_slices(compiled):
            return None
        return sum(filter(None, sizes))

    def _reads_slices(self, compiled: CompiledLaunch) -> bool:
        """Says whether one of a launch's nodes reads a view that is smaller than its memory."""
        values = self._traced.values
        tensors = self._source.tensors
        for node in self._matches[compiled.position].nodes:
            for name in self._source.ops[node].inputs:
                whole = tensors.get(values[name].storage, UNKNOWN) if name in values else UNKNOWN
                if (tensors.get(name, UNKNOWN).bytes or 0) < (whole.bytes or 0):
                    return True
        return False
