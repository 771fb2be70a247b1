"""Answers `graph`: a stage's dataflow with its times, folded to a size that can be read."""

from opblame.analysis.graph.layout import summarise_by_name
from opblame.analysis.graph.outline import Outline
from opblame.analysis.graph.scopes import Scope, unfold
from opblame.analysis.results.drawing import Drawing, Summary
from opblame.analysis.targets import scope_of_launch, suggest
from opblame.analysis.totals import charged_nodes, sum_ms, timed_result
from opblame.model.capture import Capture
from opblame.model.compilation import enclosing_scopes, group_name
from opblame.model.errors import OpblameError
from opblame.model.sums import summed
from opblame.model.timing import LineTime

_DEFAULT_MAX_VERTICES = 200


def _find_scope(root: Scope, word: str) -> Scope:
    """Finds a scope by its name or its vertex's id. Slashes at either end need not match."""
    scopes = {scope.name: scope for scope in root.walk()}
    name = word if word in scopes else word.removeprefix("scope:").rstrip("/")
    for spelling in (name, f"/{name}"):
        if spelling in scopes:
            return scopes[spelling]
    otherwise = "`opblame graph RUN --json` lists the closed scopes, as rows of kind `scope`"
    raise OpblameError(f"the graph has no scope '{word}'", suggest(word, filter(None, scopes), otherwise))


def _summary_by_type(capture: Capture, times: list[LineTime]) -> list[Summary]:
    ms_by_launch = summed((time.launch, time.ms) for time in times)
    return summarise_by_name((capture.launches[launch].type, ms) for launch, ms in ms_by_launch.items())


def _summary_by_node(capture: Capture, times: list[LineTime]) -> list[Summary]:
    ms_by_group = summed((charged_nodes(capture, time), time.ms) for time in times)
    parts = []
    for nodes, ms in ms_by_group.items():
        if nodes:
            parts.append((group_name([capture.nodes[node] for node in nodes]), ms))
    return summarise_by_name(parts)


def _times_by_vertex(
    capture: Capture, outline: Outline, shown: list[Scope | int]
) -> dict[str, list[LineTime]]:
    """Gives a closed scope the launches that it leads, as `top` does, and any other vertex its ops' times.

    So an op without a scope, which is drawn inside one to keep the picture plain, adds nothing to that.
    """
    closed = {item.name for item in shown if isinstance(item, Scope) and not item.is_group}
    vertex_of_op = {op: outline.ops[op]["id"] for op in shown if isinstance(op, int)}
    for item in shown:
        if isinstance(item, Scope) and item.is_group:
            vertex_of_op.update(dict.fromkeys(item.ops, f"scope:{item.name}"))

    by_vertex: dict[str, list[LineTime]] = {}
    for op, times in outline.times_by_op.items():
        for time in times:
            around = enclosing_scopes(scope_of_launch(capture, capture.launches[time.launch]))
            vertex = next((f"scope:{scope}" for scope in around if scope in closed), vertex_of_op.get(op))
            if vertex:
                by_vertex.setdefault(vertex, []).append(time)
    return by_vertex


def picture(capture: Capture, stage: str | None, scope: str | None, max_vertices: int | None) -> Drawing:
    """Returns the picture of a stage, or of one scope in it. `max_vertices` is 0 for no limit."""
    outline = Outline(capture, stage)
    root = _find_scope(outline.root, scope) if scope else outline.root
    if max_vertices is None:
        max_vertices = _DEFAULT_MAX_VERTICES
    elif max_vertices == 0:
        max_vertices = len(outline.ops)
    shown = unfold(root, outline.ms_by_op, max_vertices)
    rows, edges = outline.arrange(shown)

    times_by_vertex = _times_by_vertex(capture, outline, shown)
    rows = [{**row, "ms": sum_ms(times_by_vertex.get(row["id"], ()))} for row in rows]
    times = [time for own in times_by_vertex.values() for time in own]
    elsewhere_ms = outline.placed_ms - sum_ms(times)
    result: Drawing = {
        **timed_result(capture, ((time.basis, time.ms) for time in times), elsewhere_ms),
        "stage": outline.stage,
        "scope": root.name or None,
        "rows": rows,
        "edges": edges,
        "by_type": _summary_by_type(capture, times),
        "by_node": _summary_by_node(capture, times),
    }
    hidden_ops = sum(row["ops"] for row in rows if row["kind"] == "scope")
    if hidden_ops:
        result["notes"].append(
            f"{hidden_ops:,} of {len(root.ops):,} ops are in closed scopes; "
            "--scope NAME opens one, and --max 0 opens all"
        )
    return result
