"""Defines the answer of `bisect`."""

from typing import Literal, TypedDict

from opblame.analysis.results.changes import Cause
from opblame.analysis.results.common_keys import Result


class Trial(TypedDict):
    """One release, set against another."""

    setup: str
    against: str
    verdict: Literal["good", "bad", "skipped"]
    """A release is `bad` if it has the change that is sought, even if that is a speed-up."""
    ratio: float | None
    """Its time over the other's."""
    interval: list[float] | None
    rounds: int
    why: str | None
    """This says why it was skipped, what is wrong in its result, or that its verdict is unsure."""


class Step(TypedDict):
    """Two releases between which the change, or a part of it, came."""

    last_good: str
    first_bad: str
    skipped: list[str]
    """These lie between the two, and could not be tried. The change may have come in any of them."""
    ratio: float | None
    interval: list[float] | None
    nodes: list[str]
    """These changed most, the first one most of all."""
    causes: list[Cause]
    """These differ in the first of those nodes, apart from the release."""
    cause: str | None
    """This says in words what differs there, if anything is known."""
    command: str
    """This shows the change."""


class Bisection(Result, Step):
    """The answer of `bisect`. The keys of a step are those of the first."""

    model: str
    good: str
    bad: str
    change: Literal["slower", "faster", "wrong"]
    measured: list[str]
    """The times are those of these nodes, or with none those of the whole inference."""
    steps: list[Step]
    rows: list[Trial]
    """These are in the order in which they ran. The first sets the two ends against each other."""
