from opblame.analysis.results.runs import Checked, FirstBad, OutputRow
from opblame.model.tensors import shape_text
from opblame.model.text import plural, some
from opblame.views.reproducer import draw_repro
from opblame.views.screen import Column, Screen

_CAUSES = {
    "wrong op": "It computes a wrong result",
    "wrong fusion": "Its fusion computes a wrong result",
    "rounding": "That is rounding",
}
_SPECIAL = ("nan", "inf", "-inf")


def _cells(row: OutputRow) -> list[str]:
    error = "" if row["max_error"] is None else f"{row['max_error']:.2g}"
    used = "" if row["excess"] is None else f"{row['excess']:.2g}x"
    kind = row["dtype"] + shape_text(tuple(row["shape"]))
    return [
        row["name"],
        kind,
        error,
        used,
        f"{row['rtol']:.2g}",
        f"{row['atol']:.2g}",
        row["problem"] or ("agrees" if row["compared"] else "not compared"),
    ]


def _draw_first_bad(screen: Screen, bad: FirstBad) -> None:
    others, tensor = [name for name in bad["nodes"] if name != bad["node"]], bad["tensor"]
    fused = f", fused with {some(others)}" if others else ""
    screen.paragraph(f"The first node beyond tolerance is {bad['type']} {bad['node']}{fused}.", "hot")
    screen.paragraph(f"{_CAUSES[bad['cause']]}: {bad['why']}.")
    if worst := tensor["worst"]:
        screen.paragraph(
            f"At {worst['index']} of {tensor['name']} it gives {worst['actual']}, for {worst['expected']}."
        )
        if worst["expected"] in _SPECIAL:
            screen.paragraph(
                "The reference has no number there: check that the inputs are valid, or give --inputs."
            )


def _headline(result: Checked) -> str:
    tested, reference = f"{result['model']} on {result['setup']}", result["against"]
    if result["ok"]:
        return f"{tested} agrees with {reference}"
    if result["cause"] == "rounding":
        return (
            f"{tested}, against {reference}: the outputs are beyond tolerance, and rounding alone explains it"
        )
    return f"{tested} does NOT agree with {reference}"


def draw_check(screen: Screen, result: Checked, again: str) -> None:
    """`again` is the command that would write the reproducer."""
    screen.paragraph(_headline(result), "bold")
    if bad := result["first_bad"]:
        _draw_first_bad(screen, bad)
    screen.line()
    titles = ("largest error", "of tolerance", "rtol", "atol")
    columns = [Column(title, right=True, optional=title.endswith("tol")) for title in titles]
    screen.table(
        [
            Column("output", shrink="middle"),
            Column("type", optional=True),
            *columns,
            Column("", shrink="end"),
        ],
        [_cells(row) for row in result["rows"]],
        ["" if row["ok"] else "hot" for row in result["rows"]],
    )
    if result["dumped"]:
        screen.line()
        screen.paragraph(
            f"Saved {plural(len(result['dumped']), 'tensor')} from each side; README.md there lists them."
        )
    if result["repro"]:
        screen.line()
        draw_repro(screen, result["repro"])
    elif bad and bad["cause"] != "rounding":
        screen.heading("For a reproducer")
        screen.line(f"  {again}", whole=True)
    screen.notes(result["notes"])
