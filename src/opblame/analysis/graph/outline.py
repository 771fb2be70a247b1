"""Puts the times on a stage's ops, and sorts the ops into their scopes. Every picture starts from this."""

from collections.abc import Sequence
from typing import Literal

from opblame.analysis.graph.layout import arrange
from opblame.analysis.graph.scopes import Scope, infer_missing_scopes, scope_tree
from opblame.analysis.memory.peak import buffers_by_op
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.analysis.targets import find_stage
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import sum_ms
from opblame.model.capture import Capture
from opblame.model.compilation import FATES, GRAPH, SOURCE, Launch, Line, Listing
from opblame.model.def_use import DefUse
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import Kind
from opblame.model.sums import largest
from opblame.model.timing import LineTime


def _choose_graph(capture: Capture, word: str | None) -> tuple[str, Graph]:
    """Returns the stage that the user named, or else `graph` or `source`, with its dataflow."""
    candidates = [find_stage(capture, word)] if word else [GRAPH, SOURCE]
    for stage in candidates:
        if graph := capture.graph(stage):
            return stage, graph
    message = "the capture has no dataflow to draw"
    if word:
        message += f" for stage {word}"
    drawable = [name for name in (SOURCE, GRAPH) if capture.graph(name)]
    hint = f"use --stage {' or '.join(drawable)}" if drawable else "`opblame show` lists a stage as text"
    raise OpblameError(message, hint)


def _times_by_op(listing: Listing, def_use: DefUse, times: list[LineTime]) -> dict[int, list[LineTime]]:
    """Gives each time to the op on its line, or else to the innermost op that encloses the line."""
    op_at_line = {op.line: index for index, op in enumerate(def_use.ops)}
    by_op: dict[int, list[LineTime]] = {}
    for time in times:
        line = time.line
        while line and line not in op_at_line:
            line = listing[line].parent
        if line:
            by_op.setdefault(op_at_line[line], []).append(time)
    return by_op


def _op_vertex(capture: Capture, id_: str, op: Op, line: Line, launch: Launch | None, ms: float) -> Vertex:
    """Returns the vertex of an op. The type, the nodes and the basis are its launch's, if it has one."""
    names = []
    types = []
    for index in launch.nodes if launch else line.nodes:
        node = capture.nodes[index]
        names.append(node.name)
        types.append(node.type)
    return {
        "id": id_,
        "kind": "op",
        "name": names[0] if names else op.name,
        "type": launch.type if launch else op.type,
        "ms": ms,
        "ops": 1,
        "nodes": names,
        "node_types": types,
        "inserted": bool(launch and launch.inserted),
        "basis": launch.basis if launch else line.basis,
        "details": {key: text for key, text in op.details.items() if text},
    }


def _op_vertices(
    capture: Capture, stage: str, listing: Listing, times_by_op: dict[int, list[LineTime]]
) -> dict[int, Vertex]:
    """Returns a vertex for each op that is listed, except for constants that take no time."""
    def_use = capture.def_use(stage)
    launches = capture.launches
    launch_at_line = {
        launch.site.line: launch for launch in launches if launch.site and launch.site.stage == stage
    }
    launch_of_node = {node: launch for launch in launches if not launch.inserted for node in launch.nodes}

    def launch_of(op: Op, times: list[LineTime]) -> Launch | None:
        if stage == SOURCE:
            return None
        if len(times) == 1:
            return launches[times[0].launch]
        slowest = largest((time.launch, time.ms) for time in times)
        return launch_at_line.get(op.line) if slowest is None else launches[slowest]

    vertices = {}
    for index in def_use.topological_order:
        op = def_use.ops[index]
        times = times_by_op.get(index, [])
        if not op.line or (def_use.kinds[index] is Kind.CONSTANT and not times):
            continue
        line = listing[op.line]
        row = _op_vertex(capture, f"{stage}:{op.line}", op, line, launch_of(op, times), sum_ms(times))
        if stage == SOURCE and line.nodes:
            node = line.nodes[0]
            if fate := capture.nodes[node].fate:
                row["details"]["fate"] = FATES[fate]
            elif node in launch_of_node and len(launch_of_node[node].nodes) > 1:
                row["details"]["runs in"] = launch_of_node[node].name
        vertices[index] = row
    return vertices


def _add_buffers(capture: Capture, stage: str, edges: list[Edge]) -> None:
    """Names each edge's buffer. Where an op has several results, the size must tell which one it is."""
    by_vertex = {f"{stage}:{line}": buffers for line, buffers in buffers_by_op(capture, stage).items()}
    for edge in edges if by_vertex else ():
        buffers = by_vertex.get(edge["source"], [])
        if len(buffers) > 1:
            buffers = [buffer for buffer in buffers if buffer.bytes == edge["bytes"]]
        if len(buffers) == 1:
            edge["buffer"] = buffers[0].name
            edge["details"] = {"buffer": buffers[0].name}


OpTensor = tuple[Literal["input", "weight", "output"], str, str]
"""This is the role, the name and the type of a tensor that an op reads or writes."""


class Outline:
    """Holds a stage's ops with their times, in their scopes. An op goes by its index in `DefUse`."""

    def __init__(self, capture: Capture, word: str | None) -> None:
        self._capture = capture
        self.stage, self._graph = _choose_graph(capture, word)
        self._def_use = capture.def_use(self.stage)

        placed = place_times(capture, self.stage)
        self.placed_ms = placed.elsewhere_ms + sum_ms(placed.times)
        """This is all the time that the stage accounts for, whether it is on an op or not."""
        listing = Listing(capture.lines(self.stage, None))
        self.times_by_op = _times_by_op(listing, self._def_use, placed.times)
        self.ops = _op_vertices(capture, self.stage, listing, self.times_by_op)
        self.ms_by_op = {op: row["ms"] for op, row in self.ops.items()}

        node_scopes = {node.name: node.scope for node in capture.nodes}
        op_scopes = {op: node_scopes[row["nodes"][0]] if row["nodes"] else "" for op, row in self.ops.items()}
        op_lines = {op: self._def_use.ops[op].line for op in self.ops}
        self.root = scope_tree(infer_missing_scopes(op_scopes, self._def_use), op_lines)

    def tensors_of(self, op: int) -> list[OpTensor]:
        """Returns what the op reads and writes. A weight is anything that no drawn op or input gives."""
        def_use = self._def_use
        tensors: list[OpTensor] = []
        for name, definition in zip(def_use.ops[op].inputs, def_use.definitions[op], strict=True):
            is_weight = definition is None or (isinstance(definition, int) and definition not in self.ops)
            if name:
                tensors.append(("weight" if is_weight else "input", name, str(def_use.tensor(op, name))))
        for name in filter(None, def_use.ops[op].outputs):
            tensors.append(("output", name, str(def_use.tensor(op, name))))
        return tensors

    def arrange(self, shown: Sequence[Scope | int]) -> tuple[list[Vertex], list[Edge]]:
        """Returns the vertices of these ops and closed scopes, and their edges with their buffers."""
        vertices, edges = arrange(self._graph, self._def_use, self.ops, shown)
        _add_buffers(self._capture, self.stage, edges)
        return vertices, edges
