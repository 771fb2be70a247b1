"""Draws what `report` and `export` print beside the files that they write."""

from pathlib import Path

from opblame.analysis.results.exports import Exported, Reported
from opblame.model.text import milliseconds, size
from opblame.views.screen import Screen


def draw_reported(screen: Screen, result: Reported, file: Path) -> None:
    """Says how large the page is, and which views it has."""
    views = ", ".join(result["views"])
    screen.paragraph(f"Wrote {file}, {size(result['bytes'])}: {views}. Open it in a browser.", "bold")
    screen.notes(result["notes"])


def draw_exported(screen: Screen, result: Exported) -> None:
    """Names the exported files, and says how to open them."""
    headline = f"Wrote {' and '.join(result['files'])}"
    if result["ranks"]:
        headline += f", with {len(result['ranks'])} ranks"
    elif result["total_ms"]:
        headline += f", with {milliseconds(result['total_ms'])} ms"
    screen.paragraph(headline, "bold")
    screen.paragraph(result["how"])
    screen.notes(result["notes"])
