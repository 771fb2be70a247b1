"""A cause in one line, for a table or for the README of a reproducer."""

from opblame.analysis.results.changes import Cause


def value_text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:,.10g}"


def cause_text(cause: Cause) -> str:
    a, b = value_text(cause["a"]), value_text(cause["b"])
    if cause["kind"] == "pass":  # The same pass has another number on each side.
        return f"first differs after pass {a if b == 'no change' else b}{' of A' * (b == 'no change')}"
    if cause["kind"] in ("layout", "inserted", "attributes"):  # Only the parts that differ.
        mark = ", " if ", " in a + b else " "
        left, right = a.split(mark), b.split(mark)
        a, b = (
            mark.join(p for p in one if p not in other) or "none"
            for one, other in ((left, right), (right, left))
        )
        a, b = (value_text(cause["a"]), value_text(cause["b"])) if a == b else (a, b)
    return f"{cause['kind']} {a} => {b}"
