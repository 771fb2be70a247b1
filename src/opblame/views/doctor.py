"""Draws the answer of `doctor`."""

from opblame.analysis.results.runs import Doctor
from opblame.views.screen import Screen


def draw_doctor(screen: Screen, result: Doctor) -> None:
    """Draws a line for each check, with its fix below it."""
    for row in result["rows"]:
        text = f"{row['name']}: {row['detail']}"
        if row["ok"]:
            screen.paragraph(f"ok  {text}")
        else:
            screen.paragraph(f"NO  {text}", "hot")
        if row["fix"]:
            screen.paragraph(row["fix"], indent="    ")
    screen.notes(result["notes"])
