from opblame.analysis.results.stages import Passes, PassRow
from opblame.model.text import plural, share, some
from opblame.views.screen import Column, Screen, Style
from opblame.views.shared_parts import op_changes, run_title


def _change(row: PassRow) -> str:
    if row["kind"] not in ("pass", "phase"):
        return ""
    fused = f"fused with {some(row['fused_with'])}  " if row.get("fused_with") else ""
    on = row["name"].partition(": ")[2]
    ops = op_changes(row["removed"], row["added"])
    otherwise = "" if fused or (row["kind"] == "phase" and "node_ops" not in row) else "same ops, edited"
    return fused + (f"({on}) " if on else "") + (ops or otherwise)


def draw_passes(screen: Screen, result: Passes) -> None:
    rows = result["rows"]
    count = plural(sum(row["kind"] == "pass" for row in rows), "pass")
    subject = result["node"] or "the IR"
    screen.paragraph(f"{run_title(result)}: {plural(len(rows), 'stage')}; {count} changed {subject}", "bold")
    screen.line()
    stage, change = Column("stage", shrink="end"), Column("change", shrink="end")
    styles: list[Style] = ["" if row["kind"] == "pass" else "bold" for row in rows]
    if result["node"]:
        cells = [[row["stage"], str(row.get("node_ops", "")), _change(row)] for row in rows]
        screen.table([stage, Column("its ops", right=True), change], cells, styles)
    else:
        cells = [
            [
                row["stage"],
                f"{row['ops']:,}",
                share(row["ops_with_origin"], row["ops"]),
                str(row["origins_lost"] or ""),
                _change(row),
            ]
            for row in rows
        ]
        numbers = [Column(title, right=True) for title in ("ops", "origin", "lost")]
        screen.table([stage, *numbers, change], cells, styles)
    if result["lost_most"]:
        screen.heading("Most origins were lost in")
        screen.table(
            [Column("ops", right=True), Column("pass", shrink="end"), Column("worst stages", shrink="end")],
            [
                [f"{loss['origins_lost']:,}", loss["name"], some(loss["stages"])]
                for loss in result["lost_most"]
            ],
        )
    screen.notes(result["notes"])
