"""Draws the answer of `passes`: a row for each stage, and the passes that lost most origins."""

from opblame.analysis.results.stages import Loss, Passes, PassRow
from opblame.model.text import list_some, plural, share
from opblame.views.screen import Column, Screen, Style
from opblame.views.shared_parts import op_changes, run_title

_STAGE_COLUMN = Column("stage", shrink="end")
_CHANGE_COLUMN = Column("change", shrink="end")


def _describe_change(row: PassRow) -> str:
    """Says what a pass or a phase did to the IR, or to the one node that was asked for."""
    if row["kind"] not in ("pass", "phase"):
        return ""
    text = ""
    fused_with = row.get("fused_with")
    if fused_with:
        text += f"fused with {list_some(fused_with)}  "
    _, _, qualifier = row["name"].partition(": ")
    if qualifier:
        text += f"({qualifier}) "

    changed_ops = op_changes(row["removed"], row["added"])
    # A phase is listed whether or not it changed anything, unless the rows are those of one node.
    is_known_to_differ = row["kind"] == "pass" or "node_ops" in row
    if changed_ops:
        text += changed_ops
    elif is_known_to_differ and not fused_with:
        text += "same ops, edited"
    return text


def _styles(rows: list[PassRow]) -> list[Style]:
    return ["" if row["kind"] == "pass" else "bold" for row in rows]


def _draw_node_table(screen: Screen, rows: list[PassRow]) -> None:
    cells = [[row["stage"], str(row.get("node_ops", "")), _describe_change(row)] for row in rows]
    screen.table([_STAGE_COLUMN, Column("its ops", right=True), _CHANGE_COLUMN], cells, _styles(rows))


def _draw_stage_table(screen: Screen, rows: list[PassRow]) -> None:
    columns = [
        _STAGE_COLUMN,
        Column("ops", right=True),
        Column("origin", right=True),
        Column("lost", right=True),
        _CHANGE_COLUMN,
    ]
    cells = [
        [
            row["stage"],
            f"{row['ops']:,}",
            share(row["ops_with_origin"], row["ops"]),
            str(row["origins_lost"] or ""),
            _describe_change(row),
        ]
        for row in rows
    ]
    screen.table(columns, cells, _styles(rows))


def _draw_losses(screen: Screen, losses: list[Loss]) -> None:
    screen.heading("Most origins were lost in")
    columns = [Column("ops", right=True), Column("pass", shrink="end"), Column("worst stages", shrink="end")]
    cells = [[f"{loss['origins_lost']:,}", loss["name"], list_some(loss["stages"])] for loss in losses]
    screen.table(columns, cells)


def draw_passes(screen: Screen, result: Passes) -> None:
    """Draws all the stages, or those that changed one node."""
    rows = result["rows"]
    stages = plural(len(rows), "stage")
    passes = plural(sum(row["kind"] == "pass" for row in rows), "pass")
    subject = result["node"] or "the IR"
    screen.paragraph(f"{run_title(result)}: {stages}; {passes} changed {subject}", "bold")
    screen.line()
    if result["node"]:
        _draw_node_table(screen, rows)
    else:
        _draw_stage_table(screen, rows)
    if result["lost_most"]:
        _draw_losses(screen, result["lost_most"])
    if result["python_files"] and not result["node"]:
        screen.line()
        screen.paragraph(f"Above source, `show RUN python` has lines of {list_some(result['python_files'])}.")
    screen.notes(result["notes"])
