"""Draws the answer of `bisect` in the terminal."""

from opblame.analysis.results.bisection import Bisection, Step, Trial
from opblame.model.text import list_some, percent_text
from opblame.views.changes import interval_text, ratio_text
from opblame.views.screen import Column, Screen, Style

_COLUMNS = (
    Column("release"),
    Column("against", optional=True),
    Column("verdict"),
    Column("ratio", right=True),
    Column("interval", right=True),
    Column("rounds", right=True, optional=True),
    Column("", shrink="end"),
)
_STYLES: dict[str, Style] = {"bad": "hot", "skipped": "dim"}


def _finding(result: Bisection, step: Step) -> str:
    if result["change"] == "wrong" or not step["ratio"]:
        return f"{result['model']} gives another result there than on {result['good']}"
    subject = (
        f"{list_some(result['measured'])} of {result['model']}" if result["measured"] else result["model"]
    )
    amount = f"{percent_text(step['ratio'] - 1)} {'more' if step['ratio'] > 1 else 'less'} time"
    return f"{subject} takes {amount} there than on {step['last_good']}"


def _draw_step(screen: Screen, result: Bisection, step: Step, opening: str) -> None:
    screen.paragraph(f"{opening} {step['first_bad']}: {_finding(result, step)}.", "bold")
    if step["nodes"]:
        subject = "The first wrong node is" if result["change"] == "wrong" else "The change is in"
        screen.paragraph(f"{subject} {list_some(step['nodes'], 5)}.", indent="  ")
        cause = step["cause"] or "no difference was found in its kernel, layout, fusion or code"
        screen.paragraph(f"Cause: {cause}.", indent="  ")
    else:
        screen.paragraph("No single node can be named.", indent="  ")
    screen.line(f"  {step['command']}", whole=True)


def _cells(trial: Trial) -> list[str]:
    return [
        trial["setup"],
        trial["against"],
        trial["verdict"],
        ratio_text(trial["ratio"]),
        interval_text(trial["interval"]),
        str(trial["rounds"] or ""),
        trial["why"] or "",
    ]


def draw_bisection(screen: Screen, result: Bisection) -> None:
    """Draws each step with its nodes, cause and command, and then the trials."""
    first, *later = result["steps"]
    opening = (
        "The first release with the speed-up is"
        if result["change"] == "faster"
        else "The first bad release is"
    )
    _draw_step(screen, result, first, opening)
    for step in later:
        screen.line()
        _draw_step(screen, result, step, "A further step came in")
    screen.line()
    trials = result["rows"]
    screen.table(_COLUMNS, list(map(_cells, trials)), [_STYLES.get(trial["verdict"], "") for trial in trials])
    screen.notes(result["notes"])
