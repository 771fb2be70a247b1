"""Builds the page's part for the answer of `tune`, in the terminal's words and without any folders."""

from typing import Any

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.tuning import Best, Trial, Tuned
from opblame.model.notes import plain_notes
from opblame.model.privacy import shareable_message
from opblame.views.tuning import accuracy_sentence, headline, rejection_sentence, trial_cells, trials_heading


def _best_part(result: Tuned, best: Best) -> dict[str, Any]:
    facts = [
        ("setup", best["setup"]),
        ("model", best["model"] or ""),
        ("accuracy", accuracy_sentence(result, best)),
    ]
    return {
        "facts": [(label, shareable_message(text)) for label, text in facts],
        "changes": [
            {"text": shareable_message(f"{change['name']}: this {change['does']}."), "kept": change["kept"]}
            for change in best["changes"]
        ],
        "gains": [
            {
                "name": gain["name"],
                "a_ms": gain["a_ms"],
                "b_ms": gain["b_ms"],
                "causes": "; ".join(map(cause_text, gain["causes"])),
            }
            for gain in best["gains"]
        ],
        "recipe": [shareable_message(line) for line in best["recipe"]],
    }


def _trial(row: Trial) -> dict[str, Any]:
    speed, cosine, outcome, tried, finding = trial_cells(row)
    return {
        "speed": (speed, 1 / row["ratio"] if row["ratio"] else 0),
        "cosine": (cosine, row["cosine"] or 0),
        "verdict": row["verdict"],
        "outcome": outcome,
        "tried": shareable_message(tried),
        "remark": shareable_message(row["why"] or (f"for the finding {finding}" if finding else "")),
    }


def tuning_part(result: Tuned) -> dict[str, Any]:
    """Returns the winner, if there is one, and the trials."""
    best = result["best"]
    rejected = None if best else result["confirmation"]
    notes = [note for note in result["notes"] if note not in result["alarms"]]
    return {
        "headline": shareable_message(headline(result)),
        "rejection": shareable_message(rejection_sentence(rejected)) if rejected else "",
        "best": _best_part(result, best) if best else None,
        "trials_heading": trials_heading(result),
        "trials": list(map(_trial, result["rows"])),
        "alarms": list(map(shareable_message, result["alarms"])),
        "notes": list(map(shareable_message, plain_notes(notes))),
    }
