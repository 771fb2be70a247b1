"""Draws the instances of layers: their spread, and those that stand out."""

from collections.abc import Sequence

from opblame.analysis.results.repeats import Outlier, Repeats, Spread
from opblame.analysis.results.top import TopRow
from opblame.model.text import milliseconds
from opblame.views.screen import Column, Screen

_MAX_OUTLIERS = 5
_MAX_INSTANCES = 12


def spread_text(spread: Spread | None) -> str:
    """Returns the times of the fastest and the slowest instance."""
    return f"{milliseconds(spread['min_ms'])}-{milliseconds(spread['max_ms'])}" if spread else ""


def outlier_sentence(outlier: Outlier, repeats: int) -> str:
    """Says how far an instance is from the others."""
    time = f"{milliseconds(outlier['ms'])} ms, {outlier['ratio']:,.2f}x the median of the {repeats:,}"
    return f"{outlier['name']} takes {time}" + (f"; {outlier['why']}" if outlier["why"] else "")


def _excess_ms(outlier: Outlier) -> float:
    return abs(outlier["ms"] - outlier["ms"] / outlier["ratio"]) if outlier["ratio"] else 0.0


def draw_outliers(screen: Screen, rows: Sequence[TopRow]) -> None:
    """Names the instances of these layers that stand out most."""
    outliers = [(outlier, row["repeats"]) for row in rows for outlier in row["outliers"]]
    if not outliers:
        return
    outliers.sort(key=lambda pair: -_excess_ms(pair[0]))
    screen.heading("Unlike their repeats")
    for outlier, repeats in outliers[:_MAX_OUTLIERS]:
        screen.paragraph(outlier_sentence(outlier, repeats), "hot" if outlier["ratio"] > 1 else "", "  ")
    if len(outliers) > _MAX_OUTLIERS:
        screen.line(f"  and {len(outliers) - _MAX_OUTLIERS:,} more; `blame` on a layer has its own", "dim")


def draw_instances(screen: Screen, layer: Repeats) -> None:
    """Draws a layer's instances in the model's order. Of many, it keeps the outliers and the slowest."""
    spread = layer["spread"]
    if not spread:
        return
    outliers = {outlier["name"]: outlier for outlier in layer["outliers"]}
    ranked = sorted(layer["instances"], key=lambda each: (each["name"] not in outliers, -each["ms"]))
    kept = {each["name"] for each in ranked[: max(_MAX_INSTANCES, len(outliers))]}
    shown = [each for each in layer["instances"] if each["name"] in kept]
    heading = f"By instance; the median takes {milliseconds(spread['median_ms'])} ms"
    if len(shown) < layer["repeats"]:
        heading += f", and these are the {len(shown)} slowest or most unusual"
    screen.heading(heading)
    cells = []
    for instance in shown:
        remark = ""
        if outlier := outliers.get(instance["name"]):
            remark = "; ".join(filter(None, [f"stands out: {outlier['ratio']:.2f}x", outlier["why"]]))
        cells.append([milliseconds(instance["ms"]), instance["name"], remark])
    columns = [Column("ms", right=True), Column("instance", shrink="middle"), Column("", shrink="end")]
    screen.table(columns, cells, ["hot" if remark else "" for _, _, remark in cells])
