"""Answers `graph`: a stage's dataflow with its times, folded to a size that can be read."""

from opblame.analysis.graph.layout import summarise_by_name
from opblame.analysis.graph.outline import Outline
from opblame.analysis.graph.scopes import Scope, unfold
from opblame.analysis.results.drawing import Drawing, Summary
from opblame.analysis.targets import suggest
from opblame.analysis.totals import charged_nodes, sum_ms, timed_result
from opblame.model.capture import Capture
from opblame.model.compilation import group_name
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


def picture(capture: Capture, stage: str | None, scope: str | None, max_vertices: int | None) -> Drawing:
    """Returns the picture of a stage, or of one scope in it. `max_vertices` is 0 for no limit."""
    outline = Outline(capture, stage)
    root = _find_scope(outline.root, scope) if scope else outline.root
    if max_vertices is None:
        max_vertices = _DEFAULT_MAX_VERTICES
    elif max_vertices == 0:
        max_vertices = len(outline.ops)
    rows, edges = outline.arrange(unfold(root, outline.ms_by_op, max_vertices))

    times = [time for op in root.ops for time in outline.times_by_op.get(op, ())]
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
