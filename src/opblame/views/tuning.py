"""Draws the answer of `tune`."""

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.tuning import Best, Confirmation, Trial, Tuned
from opblame.model.text import list_some, milliseconds, plural
from opblame.views.screen import Column, Screen

_MAX_GAINS = 5
_MAX_CAUSES = 2
_MAX_SHOWN_COSINE = 0.99995
"""A higher one would be printed as 1."""
_VERDICT_WORDS = {"faster": "best so far", "same": "no gain"}


def _speed(ratio: float) -> str:
    return f"{1 / ratio:.2f}x"


def _interval_text(interval: list[float] | None) -> str:
    return f" ({_speed(interval[1])} to {_speed(interval[0])})" if interval else ""


def _accuracy_sentence(result: Tuned, best: Best) -> str:
    if best["cosine"] is None:
        return "The outputs were not checked."
    kind = "seeded inputs" if result["inputs"] == "seeded" else "your inputs"
    inputs = f"{plural(result['input_count'], 'set')} of {kind}"
    if result["min_cosine"] is None:
        return f"The outputs agree with the start's, on {inputs}."
    return f"The lowest cosine of any output is {best['cosine']:.4f}, on {inputs}."


def _draw_best(screen: Screen, result: Tuned, best: Best) -> None:
    times = f"{milliseconds(best['start_ms'])} => {milliseconds(best['ms'])} ms"
    gain = f"{_speed(best['ratio'])} as fast{_interval_text(best['interval'])}"
    confirmation = result["confirmation"]
    proof = "unconfirmed"
    if best["confirmed"] and confirmation:
        proof = f"confirmed in {plural(confirmation['rounds'], 'fresh round')}"
    screen.paragraph(f"{result['model']} on {result['setup']} can be {gain}: {times}, {proof}", "bold")
    screen.line(f"  setup: {best['setup']}", whole=True)
    if best["model"]:
        screen.line(f"  model: {best['model']}", whole=True)
    screen.paragraph(_accuracy_sentence(result, best), indent="  ")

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


def _rejection_sentence(confirmation: Confirmation) -> str:
    gain = f"{_speed(confirmation['ratio'])} as fast{_interval_text(confirmation['interval'])}"
    rounds = plural(confirmation["rounds"], "fresh round")
    return (
        f"The search's best was {list_some(confirmation['changes'])}. In {rounds} "
        f"it was {gain}, and only a sure gain of 5% or more is claimed."
    )


def _trial_cells(row: Trial) -> list[str]:
    verdict = _VERDICT_WORDS.get(row["verdict"], row["verdict"])
    cosine = f"{row['cosine']:.4f}" if row["cosine"] is not None and row["cosine"] < _MAX_SHOWN_COSINE else ""
    return [_speed(row["ratio"]) if row["ratio"] else "", cosine, verdict, row["tried"], row["finding"] or ""]


def _draw_trials(screen: Screen, result: Tuned) -> None:
    rows = result["rows"]
    trials = plural(len(rows), "quick trial")
    screen.heading(f"{trials} in {result['seconds']:.0f} s, each a change to the best before it")
    cells = [_trial_cells(row) for row in rows]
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
    if result["best"]:
        _draw_best(screen, result, result["best"])
    else:
        start = f"{result['model']} on {result['setup']}, which takes {milliseconds(result['latency_ms'])} ms"
        screen.paragraph(f"Nothing that was tried is surely faster than {start}", "bold")
        if result["confirmation"]:
            screen.paragraph(_rejection_sentence(result["confirmation"]), indent="  ")
    if result["rows"]:
        _draw_trials(screen, result)
    screen.notes(result["notes"])
