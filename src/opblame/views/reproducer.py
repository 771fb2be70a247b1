"""What the terminal says of a reproducer."""

from opblame.analysis.results.runs import Repro
from opblame.experiment.reproducers.readme import verdict_text
from opblame.model.text import milliseconds, plural
from opblame.views.screen import Screen


def summary(result: Repro) -> list[str]:
    size = f"{plural(len(result['nodes']), 'node')} in {', '.join(result['files'])}"
    return [f"{result['folder']} has a reproducer of {result['name']}: {size}.", verdict_text(result)]


def draw_repro(screen: Screen, result: Repro) -> None:
    first, verdict = summary(result)
    screen.paragraph(first, "bold")
    screen.paragraph(verdict, "hot" if result["reproduces"] is False else "")
    if result["model_ms"]:
        times = milliseconds(result["piece_ms"]), milliseconds(result["model_ms"])
        screen.paragraph("At its fastest it takes {} ms in the piece, and {} ms in the model.".format(*times))
    screen.notes(result["notes"])
