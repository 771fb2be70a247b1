"""Draws the layers of two models with their accuracy."""

from collections.abc import Sequence

from opblame.analysis.results.layers import MAX_SQNR_DB, Layer
from opblame.analysis.results.runs import OutputRow
from opblame.model.text import plural
from opblame.views.screen import Column, Screen, Style

_DEFAULT_ROWS = 15
_COLUMNS = (
    Column("own dB", right=True),
    Column("own cosine", right=True, optional=True),
    Column("dB", right=True),
    Column("cosine", right=True),
    Column("layer", shrink="middle"),
)


def cosine_text(cosine: float | None) -> str:
    """Returns the cell for a cosine."""
    return "" if cosine is None else f"{cosine:.5f}"


def decibel_text(ratio: float | None) -> str:
    """Returns the cell for a signal-to-noise ratio."""
    if ratio is None:
        return ""
    if abs(ratio) == MAX_SQNR_DB:
        return "equal" if ratio > 0 else "noise"
    return f"{ratio:.1f}"


def similarity_text(row: OutputRow) -> str:
    """Returns a sentence on how near an output is as a whole, or nothing if that is not known."""
    cosine = row.get("cosine")
    ratio = row.get("sqnr_db")
    if cosine is None or ratio is None or abs(ratio) == MAX_SQNR_DB:
        return ""
    return f"Its cosine is {cosine_text(cosine)}, and its signal-to-noise ratio {decibel_text(ratio)} dB."


def _cells(layer: Layer) -> list[str]:
    others = len(layer["a_nodes"]) - 1
    return [
        decibel_text(layer["own_sqnr_db"]),
        cosine_text(layer["own_cosine"]),
        decibel_text(layer["sqnr_db"]),
        cosine_text(layer["cosine"]),
        f"{layer['type']} {layer['name']}" + (f" +{others} more" if others > 0 else ""),
    ]


def _own_ratio(layer: Layer) -> float:
    return MAX_SQNR_DB if layer["own_sqnr_db"] is None else layer["own_sqnr_db"]


def draw_layers(screen: Screen, layers: Sequence[Layer], named: str | None, limit: int | None) -> None:
    """Draws the layers that lose most by themselves, or with a `limit` of 0 all in the model's order."""
    if not layers:
        return
    if limit == 0:
        screen.heading(f"The {plural(len(layers), 'aligned layer')}, in the model's order")
        shown = list(layers)
    else:
        lossy = [layer for layer in layers if _own_ratio(layer) < MAX_SQNR_DB or layer["name"] == named]
        shown = sorted(lossy, key=_own_ratio)[: limit or _DEFAULT_ROWS]
        if not shown:
            screen.line()
            screen.paragraph(f"Of {plural(len(layers), 'aligned layer')}, none has an error of its own.")
            return
        screen.heading(f"Of {plural(len(layers), 'aligned layer')}, those that lose most; --max 0 has all")
    styles: list[Style] = ["hot" if layer["name"] == named else "" for layer in shown]
    screen.table(list(_COLUMNS), [_cells(layer) for layer in shown], styles)
    screen.paragraph(
        "dB is the signal-to-noise ratio. `own` is a layer alone, on equal inputs; the others accumulate.",
        "dim",
    )
