"""Draws the answer of `check` in the terminal."""

from opblame.analysis.results.runs import Checked, FirstBad, OutputRow
from opblame.model.tensors import shape_text
from opblame.model.text import list_some, plural
from opblame.views.layers import draw_layers, similarity_text
from opblame.views.reproducer import draw_repro
from opblame.views.screen import Column, Screen, Style

_CAUSE_TEXTS = {
    "wrong op": "It computes a wrong result",
    "wrong fusion": "Its fusion computes a wrong result",
    "other code": "The model takes another path on this setup",
    "rounding": "Rounding alone explains it",
    "other result": "B computes another result there",
    "precision": "It is the first layer that loses precision, and none stands out",
    "outlier": "It loses far more than reduced precision usually does",
}
_NOT_FINITE = ("nan", "inf", "-inf")

_COLUMNS = (
    Column("output", shrink="middle"),
    Column("type", optional=True),
    Column("largest error", right=True),
    Column("of tolerance", right=True),
    Column("rtol", right=True, optional=True),
    Column("atol", right=True, optional=True),
    Column("", shrink="end"),
)


def _status(row: OutputRow) -> str:
    if row["problem"]:
        return f"{row['problem']}, on {row['inputs']}" if row.get("inputs") else row["problem"]
    return "agrees" if row["compared"] else "not compared"


def _cells(row: OutputRow) -> list[str]:
    return [
        row["name"],
        row["dtype"] + shape_text(tuple(row["shape"])),
        "" if row["max_error"] is None else f"{row['max_error']:.2g}",
        "" if row["excess"] is None else f"{row['excess']:.2g}x",
        f"{row['rtol']:.2g}",
        f"{row['atol']:.2g}",
        _status(row),
    ]


def _draw_first_bad(screen: Screen, first_bad: FirstBad, is_of_two_models: bool) -> None:
    """Names the first node beyond tolerance, says why it is, and shows its worst value."""
    node = f"{first_bad['type']} {first_bad['node']}"
    fused_nodes = [name for name in first_bad["nodes"] if name != first_bad["node"]]
    if fused_nodes:
        node += f", {'in one layer' if is_of_two_models else 'fused'} with {list_some(fused_nodes)}"
    if first_bad["file"]:
        opening = "B departs from A at" if is_of_two_models else "The first line beyond tolerance is"
        screen.paragraph(f"{opening} {first_bad['file']}:{first_bad['line']}.", "hot")
        if first_bad["text"]:
            screen.line(f"  {first_bad['text']}")
        screen.paragraph(f"Its node is {node}.")
    elif is_of_two_models:
        screen.paragraph(f"B departs from A at {node}.", "hot")
    else:
        screen.paragraph(f"The first node beyond tolerance is {node}.", "hot")
    screen.paragraph(f"{_CAUSE_TEXTS[first_bad['cause']]}: {first_bad['why']}.")

    tensor = first_bad["tensor"]
    worst = tensor["worst"]
    if not worst:
        return
    screen.paragraph(
        f"At index {worst['index']} of {tensor['name']} it gives {worst['actual']}, "
        f"where {'A' if is_of_two_models else 'the reference'} gives {worst['expected']}."
    )
    if worst["expected"] in _NOT_FINITE:
        screen.paragraph(
            "The reference has no finite number there: check that the inputs are valid, or give --inputs."
        )


def _headline(result: Checked) -> str:
    tested = f"{result['model']} on {result['setup']}"
    reference = result["against"]
    if result["against_model"]:
        reference = f"{result['against_model']} on {reference}"
    if result["min_cosine"] is not None:
        reference += f", to a cosine of {result['min_cosine']}"
    if result["ok"]:
        return f"{tested} agrees with {reference}"
    if result["cause"] == "rounding":
        return (
            f"{tested}, against {reference}: the outputs are beyond tolerance, and rounding alone explains it"
        )
    return f"{tested} does NOT agree with {reference}"


def draw_check(screen: Screen, result: Checked, again: str, limit: int | None = None) -> None:
    """Draws the verdict, the first bad node, a row for each output, and up to `limit` of any layers.

    `again` is the command that would write a reproducer.
    """
    screen.paragraph(_headline(result), "bold")
    first_bad = result["first_bad"]
    if result["against_model"] and not all(row["ok"] for row in result["rows"]):
        worst = min(result["rows"], key=lambda row: (row["ok"], row.get("cosine") or 0.0))
        if similarity := similarity_text(worst):
            screen.paragraph(f"The output that differs most is {worst['name']}. {similarity}")
    if first_bad:
        _draw_first_bad(screen, first_bad, is_of_two_models=bool(result["against_model"]))

    screen.line()
    styles: list[Style] = ["" if row["ok"] else "hot" for row in result["rows"]]
    screen.table(list(_COLUMNS), [_cells(row) for row in result["rows"]], styles)
    draw_layers(screen, result["layers"], result["first_bad_node"], limit)
    if result["dumped"]:
        screen.line()
        screen.paragraph(
            f"Saved {plural(len(result['dumped']), 'tensor')} from each side; README.md there lists them."
        )
    if result["repro"]:
        screen.line()
        draw_repro(screen, result["repro"])
    elif first_bad and first_bad["cause"] in ("wrong op", "wrong fusion"):
        screen.heading("For a reproducer")
        screen.line(f"  {again}", whole=True)
    screen.notes(result["notes"])
