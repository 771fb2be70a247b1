"""A stage's dataflow with its times, folded to a size that can be read."""

from collections.abc import Sequence

from opblame.analysis.graph.layout import arrange, summaries, vertex
from opblame.analysis.graph.scopes import Scope, scope_tree, unfold, with_strays
from opblame.analysis.memory.peak import buffers_by_op
from opblame.analysis.results.drawing import Drawing, Edge, Vertex
from opblame.analysis.targets import find_stage, suggest
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import owners, timed
from opblame.model.capture import Capture
from opblame.model.compilation import FATES, GRAPH, SOURCE, Launch, Line, group_name
from opblame.model.def_use import DefUse
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import Kind
from opblame.model.sums import largest, summed
from opblame.model.timing import LineTime

MOST_VERTICES = 200


def _chosen(capture: Capture, word: str | None) -> tuple[str, Graph]:
    for stage in (find_stage(capture, word),) if word else (GRAPH, SOURCE):
        if graph := capture.graph(stage):
            return stage, graph
    drawn = [name for name in (SOURCE, GRAPH) if capture.graph(name)]
    raise OpblameError(
        f"the capture has no dataflow to draw{f' for stage {word}' if word else ''}",
        f"use --stage {' or '.join(drawn)}" if drawn else "`opblame show` lists a stage as text",
    )


def _times_by_op(capture: Capture, stage: str, def_use: DefUse) -> tuple[dict[int, list[LineTime]], float]:
    """And all the time that the stage accounts for."""
    listing, placed = capture.listing(stage), place_times(capture, stage)
    op_at = {op.line: index for index, op in enumerate(def_use.ops)}
    held: dict[int, list[LineTime]] = {}
    for time in placed.times:
        if line := next((n for n in (time.line, *listing.ancestors(time.line)) if n in op_at), 0):
            held.setdefault(op_at[line], []).append(time)
    return held, placed.elsewhere_ms + sum(time.ms for time in placed.times)


def _vertex(capture: Capture, id_: str, op: Op, line: Line, launch: Launch | None) -> Vertex:
    nodes = [capture.nodes[node] for node in (launch.nodes if launch else line.nodes)]
    return {
        **vertex(id_, "op", nodes[0].name if nodes else op.name, launch.type if launch else op.type),
        "nodes": [node.name for node in nodes],
        "node_types": [node.type for node in nodes],
        "inserted": bool(launch and launch.inserted),
        "basis": launch.basis if launch else line.basis,
        "details": {key: text for key, text in op.details.items() if text},
    }


def _vertices(
    capture: Capture, stage: str, def_use: DefUse, held: dict[int, list[LineTime]]
) -> dict[int, Vertex]:
    listing, launches = capture.listing(stage), capture.launches
    sites = {launch.site.line: launch for launch in launches if launch.site and launch.site.stage == stage}
    homes = {node: launch for launch in launches if not launch.inserted for node in launch.nodes}
    found = {}
    for index in def_use.topological_order:
        op, times = def_use.ops[index], held.get(index, [])
        if not op.line or (def_use.kinds[index] is Kind.CONSTANT and not times):
            continue
        line, slowest = listing[op.line], largest((time.launch, time.ms) for time in times)
        launch = None if stage == SOURCE else sites.get(op.line) if slowest is None else launches[slowest]
        row = found[index] = _vertex(capture, f"{stage}:{op.line}", op, line, launch)
        row["ms"] = sum(time.ms for time in times)
        for node in line.nodes[:1] if stage == SOURCE else ():
            if fate := capture.nodes[node].fate:
                row["details"]["fate"] = FATES[fate]
            elif node in homes and len(homes[node].nodes) > 1:
                row["details"]["runs in"] = homes[node].name
    return found


def _find_scope(root: Scope, word: str) -> Scope:
    scopes = {scope.name: scope for scope in root.walk()}
    name = word if word in scopes else word.removeprefix("scope:").rstrip("/")
    for choice in (name, f"/{name}"):
        if choice in scopes:
            return scopes[choice]
    otherwise = "`opblame graph RUN --json` has each closed one as a row of kind `scope`"
    raise OpblameError(f"the graph has no scope '{word}'", suggest(word, filter(None, scopes), otherwise))


def _add_buffers(capture: Capture, stage: str, edges: list[Edge]) -> None:
    """Of an op with several results, the size must tell which buffer is an edge's."""
    held = {f"{stage}:{line}": buffers for line, buffers in buffers_by_op(capture, stage).items()}
    for edge in edges:
        found = held.get(edge["source"], [])
        found = found if len(found) < 2 else [each for each in found if each.bytes == edge["bytes"]]
        if len(found) == 1:
            edge["buffer"], edge["details"] = found[0].name, {"buffer": found[0].name}


class Outline:
    """A stage's ops with their times, in their scopes."""

    def __init__(self, capture: Capture, word: str | None) -> None:
        self._capture, (self.stage, self._graph) = capture, _chosen(capture, word)
        self._def_use = def_use = DefUse(self._graph)
        self.held, self.placed_ms = _times_by_op(capture, self.stage, def_use)
        self.ops = _vertices(capture, self.stage, def_use, self.held)
        paths = {node.name: node.scope for node in capture.nodes}
        own = {index: paths[row["nodes"][0]] if row["nodes"] else "" for index, row in self.ops.items()}
        self.root = scope_tree(
            with_strays(own, def_use),
            {index: def_use.ops[index].line for index in self.ops},
        )

    def arranged(self, shown: Sequence[Scope | int]) -> tuple[list[Vertex], list[Edge]]:
        rows, edges = arrange(self._graph, self._def_use, self.ops, shown)
        _add_buffers(self._capture, self.stage, edges)
        return rows, edges


def picture(capture: Capture, stage: str | None, scope: str | None, most: int | None) -> Drawing:
    """`most` is 0 for no limit."""
    outline = Outline(capture, stage)
    stage, held, placed_ms, ops = outline.stage, outline.held, outline.placed_ms, outline.ops
    root = _find_scope(outline.root, scope) if scope else outline.root
    limit = MOST_VERTICES if most is None else most or len(ops)
    rows, edges = outline.arranged(unfold(root, {i: row["ms"] for i, row in ops.items()}, limit))
    times = [time for op in root.ops for time in held.get(op, ())]
    by_launch = summed((time.launch, time.ms) for time in times)
    by_group = summed((owners(capture, time), time.ms) for time in times)
    result: Drawing = {
        **timed(capture, ((t.basis, t.ms) for t in times), placed_ms - sum(time.ms for time in times)),
        "stage": stage,
        "scope": root.name or None,
        "rows": rows,
        "edges": edges,
        "by_type": summaries((capture.launches[launch].type, ms) for launch, ms in by_launch.items()),
        "by_node": summaries(
            (group_name([capture.nodes[node] for node in nodes]), ms)
            for nodes, ms in by_group.items()
            if nodes
        ),
    }
    if closed := [row for row in rows if row["kind"] == "scope"]:
        result["notes"].append(
            f"{sum(row['ops'] for row in closed):,} of {len(root.ops):,} ops are in closed scopes; "
            "--scope NAME opens one, and --max 0 all"
        )
    return result
