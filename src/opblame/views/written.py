"""What `report` and `export` print beside the files that they write."""

from pathlib import Path

from opblame.analysis.results.exports import Exported, Reported
from opblame.model.text import milliseconds, size
from opblame.views.screen import Screen


def draw_reported(screen: Screen, result: Reported, file: Path) -> None:
    screen.paragraph(
        f"Wrote {file}, {size(result['bytes'])}: {', '.join(result['views'])}. Open it in a browser.", "bold"
    )
    screen.notes(result["notes"])


def draw_exported(screen: Screen, result: Exported) -> None:
    time = f", with {milliseconds(result['total_ms'])} ms" * bool(result["total_ms"])
    screen.paragraph(f"Wrote {' and '.join(result['files'])}{time}", "bold")
    screen.paragraph(result["how"])
    screen.notes(result["notes"])
