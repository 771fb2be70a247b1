"""Describes a reproducer in the terminal."""

from opblame.analysis.results.runs import Repro
from opblame.experiment.reproducers.readme import verdict_text
from opblame.model.text import milliseconds, plural
from opblame.views.screen import Screen


def repro_headline(result: Repro) -> str:
    """Returns the sentence that says where a reproducer is and what it holds."""
    contents = f"{plural(len(result['nodes']), 'node')} in {', '.join(result['files'])}"
    return f"{result['folder']} has a reproducer of {result['name']}: {contents}."


def draw_repro(screen: Screen, result: Repro) -> None:
    """Draws the answer of `repro`."""
    screen.paragraph(repro_headline(result), "bold")
    screen.paragraph(verdict_text(result), "hot" if result["reproduces"] is False else "")
    if result["model_ms"]:
        screen.paragraph(
            f"At its fastest it takes {milliseconds(result['piece_ms'])} ms in the piece, "
            f"and {milliseconds(result['model_ms'])} ms in the model."
        )
    screen.notes(result["notes"])
