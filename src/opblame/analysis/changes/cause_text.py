"""Spells a cause in one line, for a table or for the README of a reproducer."""

import re

from opblame.analysis.results.changes import NO_CHANGE, Cause
from opblame.model.text import list_some

_LIST_KINDS = ("layout", "inserted", "attributes")
"""The values of these causes are lists, of which only the parts that differ are shown."""
_BETWEEN_INPUTS = re.compile(r", (?![^\[]*\])")
"""This matches the commas that are not in a shape."""


def value_text(value: str | float) -> str:
    """Returns one side's value of a cause as text."""
    return value if isinstance(value, str) else f"{value:,.10g}"


def _differing_parts(a: str, b: str) -> tuple[str, str]:
    """Drops the parts that both lists have, unless that would leave them equal."""
    separator = ", " if ", " in a + b else " "
    a_parts = a.split(separator)
    b_parts = b.split(separator)
    only_a = separator.join(part for part in a_parts if part not in b_parts) or "none"
    only_b = separator.join(part for part in b_parts if part not in a_parts) or "none"
    if only_a == only_b:
        return a, b
    return only_a, only_b


def _own_inputs(inputs: str, other: str) -> str:
    """Returns the first few inputs that the other side lacks. A decoder has two in each layer."""
    others = set(_BETWEEN_INPUTS.split(other))
    return list_some([each for each in _BETWEEN_INPUTS.split(inputs) if each not in others]) or "none"


def cause_text(cause: Cause) -> str:
    """Returns a cause as text, such as `precision f32 => bf16`."""
    a = value_text(cause["a"])
    b = value_text(cause["b"])
    if cause["kind"] == "pass":
        # The same pass has another number on each side, so only one is named.
        if b == NO_CHANGE:
            return f"first differs after pass {a} of A"
        return f"first differs after pass {b}"
    if cause["kind"] in _LIST_KINDS:
        a, b = _differing_parts(a, b)
    elif cause["kind"] == "inputs":
        a, b = _own_inputs(a, b), _own_inputs(b, a)
    return f"{cause['kind']} {a} => {b}"
