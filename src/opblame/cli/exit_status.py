"""Defines the statuses with which a command exits."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opblame.analysis.results.changes import Changes

SUCCESS = 0
FAILED = 1
"""A gate failed, or a check found a wrong result."""
ERROR = 2
"""The command has no answer, or a gate has nothing trustworthy to judge."""
ONLY_ROUNDING = 3
"""A check found outputs beyond tolerance, and rounding alone explains them."""
SIGNAL_BASE = 128
"""A command that a signal stopped exits with this plus the signal's number, as shells report it."""


def gate_status(result: "Changes") -> int:
    """Returns the status of `diff` or `compare`."""
    if not result["failures"]:
        return SUCCESS
    return ERROR if result["unmeasured"] else FAILED
