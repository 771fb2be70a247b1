"""Draws the answer of `tune`."""

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.tuning import Best, Confirmation, Trial, Tuned
from opblame.model.text import list_some, milliseconds, plural
from opblame.views.screen import Column, Screen

_MAX_GAINS = 5
_MAX_CAUSES = 2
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

    if best["changes"]:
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
    columns = [
        Column("ms", right=True),
        Column("new ms", right=True),
        Column("layer", shrink="middle"),
        Column("why", shrink="end"),
    ]
    rows = []
    for gain in best["gains"][:_MAX_GAINS]:
        why = "; ".join(cause_text(cause) for cause in gain["causes"][:_MAX_CAUSES])
        rows.append([milliseconds(gain["a_ms"]), milliseconds(gain["b_ms"]), gain["name"], why])
    screen.table(columns, rows)


def _rejection_sentence(confirmation: Confirmation) -> str:
    gain = f"{_speed(confirmation['ratio'])} as fast{_interval_text(confirmation['interval'])}"
    rounds = plural(confirmation["rounds"], "fresh round")
    return (
        f"The search's best was {list_some(confirmation['changes'])}. In {rounds} "
        f"it was {gain}, and only a sure gain of 5% or more is claimed."
    )


def _trial_cells(row: Trial) -> list[str]:
    reason = row["why"] or (f"for the finding {row['finding']}" if row["finding"] else "")
    verdict = _VERDICT_WORDS.get(row["verdict"], row["verdict"])
    return [_speed(row["ratio"]) if row["ratio"] else "", verdict, row["tried"], reason]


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
        trials = plural(len(result["rows"]), "quick trial")
        screen.heading(f"{trials} in {result['seconds']:.0f} s, each a change to the best before it")
        columns = [
            Column("vs start", right=True),
            Column("result"),
            Column("change", shrink="middle"),
            Column("", shrink="end"),
        ]
        screen.table(columns, [_trial_cells(row) for row in result["rows"]])
    screen.notes(result["notes"])
