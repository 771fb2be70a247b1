"""Draws the answer of `tune`."""

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.tuning import Best, Confirmation, Trial, Tuned
from opblame.model.text import list_some, milliseconds, plural
from opblame.views.screen import Column, Screen, command

_MAX_GAINS = 5
_MAX_CAUSES = 2
_MAX_SHOWN_COSINE = 0.99995
"""A higher one would be printed as 1."""
_VERDICT_WORDS = {"faster": "best so far", "same": "no gain"}


def _speed(ratio: float) -> str:
    return f"{1 / ratio:.2f}x"


def _interval_text(interval: list[float] | None) -> str:
    return f" ({_speed(interval[1])} to {_speed(interval[0])})" if interval else ""


def accuracy_sentence(result: Tuned, best: Best) -> str:
    """Says how the winner's outputs were checked."""
    if best["cosine"] is None:
        return "The outputs were not checked."
    kind = "seeded inputs" if result["inputs"] == "seeded" else "your inputs"
    inputs = f"{plural(result['input_count'], 'set')} of {kind}"
    if result["min_cosine"] is None:
        return f"The outputs agree with the start's, on {inputs}."
    return f"The lowest cosine of any output is {best['cosine']:.4f}, on {inputs}."


def headline(result: Tuned) -> str:
    """Returns the winner's gain, or says that there is none."""
    best = result["best"]
    start = f"{result['model']} on {result['setup']}"
    if not best:
        time = milliseconds(result["latency_ms"])
        return f"Nothing that was tried is surely faster than {start}, which takes {time} ms"
    times = f"{milliseconds(best['start_ms'])} => {milliseconds(best['ms'])} ms"
    gain = f"{_speed(best['ratio'])} as fast{_interval_text(best['interval'])}"
    confirmation = result["confirmation"]
    proof = "unconfirmed"
    if best["confirmed"] and confirmation:
        proof = f"confirmed in {plural(confirmation['rounds'], 'fresh round')}"
    return f"{start} can be {gain}: {times}, {proof}"


def _draw_best(screen: Screen, result: Tuned, best: Best) -> None:
    screen.line(f"  setup: {best['setup']}", whole=True)
    if best["model"]:
        screen.line(f"  model: {best['model']}", whole=True)
    screen.paragraph(accuracy_sentence(result, best), indent="  ")

    screen.heading("What changed")
    for change in best["changes"]:
        screen.paragraph(f"{change['name']}: this {change['does']}.", indent="  ")
        if change["kept"]:
            screen.paragraph(
                f"It leaves the most sensitive alone: {list_some(change['kept'])}.", "dim", "    "
            )
    _draw_gains(screen, best)
    screen.heading("Without opblame")
    for line in best["recipe"]:
        screen.line(f"  {line}", whole=True)


def _draw_gains(screen: Screen, best: Best) -> None:
    if not best["gains"]:
        if best["confirmed"]:
            screen.paragraph(
                "No single layer gained beyond noise; `opblame compare` can run more rounds.", "dim", "  "
            )
        return
    screen.heading("What gained most")
    for gain in best["gains"][:_MAX_GAINS]:
        screen.line(f"  {milliseconds(gain['a_ms'])} => {milliseconds(gain['b_ms'])} ms  {gain['name']}")
        if gain["causes"]:
            screen.paragraph("; ".join(map(cause_text, gain["causes"][:_MAX_CAUSES])), "dim", "    ")


def rejection_sentence(confirmation: Confirmation) -> str:
    """Says why the search's best is not claimed."""
    gain = f"{_speed(confirmation['ratio'])} as fast{_interval_text(confirmation['interval'])}"
    rounds = plural(confirmation["rounds"], "fresh round")
    return (
        f"The search's best was {list_some(confirmation['changes'])}. In {rounds} "
        f"it was {gain}, and only a sure gain of 5% or more is claimed."
    )


def trial_cells(row: Trial) -> list[str]:
    """Returns a trial's speed, cosine, result, change and finding."""
    verdict = _VERDICT_WORDS.get(row["verdict"], row["verdict"])
    cosine = f"{row['cosine']:.4f}" if row["cosine"] is not None and row["cosine"] < _MAX_SHOWN_COSINE else ""
    return [_speed(row["ratio"]) if row["ratio"] else "", cosine, verdict, row["tried"], row["finding"] or ""]


def trials_heading(result: Tuned) -> str:
    """Returns the heading of the table of trials."""
    trials = plural(len(result["rows"]), "quick trial")
    return f"{trials} in {result['seconds']:.0f} s, each a change to the best before it"


def _draw_trials(screen: Screen, result: Tuned) -> None:
    rows = result["rows"]
    screen.heading(trials_heading(result))
    cells = [trial_cells(row) for row in rows]
    columns = [
        Column("vs start", right=True),
        Column("cosine" if any(row[1] for row in cells) else "", right=True),
        Column("result"),
        Column("change", shrink="middle"),
        Column("for the finding" if any(row["finding"] for row in rows) else "", optional=True),
    ]
    screen.table(columns, cells)
    for row in rows:
        # The table has the cosine, which is all that there is to say against a candidate that missed it.
        misses_cosine = row["verdict"] == "inaccurate" and 0 < (row["cosine"] or 0) < (
            result["min_cosine"] or 0
        )
        if row["why"] and not misses_cosine:
            screen.paragraph(f"{row['tried']}: {row['why']}", indent="  ")


def draw_tuned(screen: Screen, result: Tuned) -> None:
    """Draws the winner or says that there is none, and then the trials."""
    screen.paragraph(headline(result), "bold")
    if result["best"]:
        _draw_best(screen, result, result["best"])
    elif result["confirmation"]:
        screen.paragraph(rejection_sentence(result["confirmation"]), indent="  ")
    if result["rows"]:
        _draw_trials(screen, result)
    screen.notes(result["notes"])
    if result["folder"]:
        screen.line(f"As a page: {command('report', result['folder'])}", whole=True)
