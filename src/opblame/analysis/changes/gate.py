"""Holds what the gates of `diff` and `compare` have in common."""

from collections.abc import Iterable
from typing import NamedTuple

from opblame.analysis.changes.rows import TOO_SMALL
from opblame.analysis.results.changes import Change, Changes, GateSettings
from opblame.model.errors import OpblameError

SCOPES = ("rows", "total")

_MAX_UNDECIDED_SHARE = 0.5
"""A run is too noisy if more than this share of A's time is in rows that may be slower than is allowed."""


class Gate(NamedTuple):
    """Says what fails a comparison. By default nothing does."""

    max_percent: float | None = None
    """A slow-down beyond noise fails if it is larger than this."""
    is_total_only: bool = False
    fails_inconclusive: bool = False

    @classmethod
    def of(cls, fail_above: float | None, scope: str | None, fail_inconclusive: bool) -> "Gate":
        """Checks the options. Without `--fail-above`, the other two allow no slow-down beyond noise."""
        if fail_above is not None and not fail_above >= 0:  # Written so, it refuses NaN too.
            raise OpblameError(f"--fail-above is {fail_above}", "give a percentage of 0 or more")
        if scope not in (None, *SCOPES):
            raise OpblameError(f"there is no gate '{scope}'", f"use one of: {', '.join(SCOPES)}")
        if fail_above is None and (scope or fail_inconclusive):
            fail_above = 0.0
        return cls(fail_above, scope == "total", fail_inconclusive)

    def settings(self) -> GateSettings | None:
        """Returns it as an answer has it."""
        if self.max_percent is None:
            return None
        return {
            "fail_above": self.max_percent,
            "scope": "total" if self.is_total_only else "rows",
            "fail_inconclusive": self.fails_inconclusive,
        }

    def is_exceeded_by(self, ratio: float) -> bool:
        """Says whether B's time over A's is more than is allowed."""
        return self.max_percent is not None and 100 * (ratio - 1) > self.max_percent

    def noisy_rows_failures(self, rows: Iterable[Change], total_ms: float) -> list[str]:
        """Returns a failure if noise hides too much of the time, and that is to fail."""
        undecided_ms = 0.0
        for row in rows:
            is_noisy = row["verdict"] == "inconclusive" and row["why"] != TOO_SMALL
            if is_noisy and row["interval"] and self.is_exceeded_by(row["interval"][1]):
                undecided_ms += row["a_ms"]
        if not self.fails_inconclusive or undecided_ms <= _MAX_UNDECIDED_SHARE * total_ms:
            return []
        share = undecided_ms / total_ms
        return [f"the run is too noisy to decide: rows with {share:.0%} of the time may be slower"]


NO_GATE = Gate()


def unmeasured_failures(result: Changes) -> list[str]:
    """Returns a failure of the gate for each alarm that says that some work was not measured."""
    return [f"the gate cannot judge what was not measured: {alarm}" for alarm in result["unmeasured"]]
