"""Defines the answer of `tune`."""

from typing import Literal, TypedDict

from opblame.analysis.results.changes import Cause, Verdict
from opblame.analysis.results.common_keys import Result

RESULT_FILE = "result.json"
"""The folder that `tune` writes has the answer under this name."""

TrialVerdict = Literal["faster", "same", "slower", "inaccurate", "wrong", "failed", "unfinished"]
"""The first three set a candidate against the best before it."""


class Trial(TypedDict):
    """One candidate of the search. Its time is a quick measurement, which no claim rests on."""

    setup: str
    changes: list[str]
    """These name all that differs from the start."""
    tried: str
    """This says what differs from the best before it."""
    finding: str | None
    """A finding of this kind pointed at that."""
    verdict: TrialVerdict
    ratio: float | None
    """Its time over the start's."""
    cosine: float | None
    why: str | None
    """The reason for a verdict that is not about its time."""
    seconds: float


class AppliedChange(TypedDict):
    """One of the winner's changes."""

    name: str
    does: str
    lossy: bool
    kept: list[str]
    """A rewrite left these nodes as they were, since they lose most accuracy."""


class Gain(TypedDict):
    """Nodes that got faster, or whose work is gone."""

    name: str
    nodes: list[str]
    a_ms: float
    b_ms: float
    causes: list[Cause]


class Best(TypedDict):
    """The winner."""

    setup: str
    model: str | None
    """The path of the changed model. It is None if the user's own is to be run."""
    ratio: float
    """Its time over the start's."""
    interval: list[float] | None
    cosine: float | None
    """The lowest among all outputs and inputs. It is None if the outputs could not be checked."""
    confirmed: bool
    """It is false only after an interruption, when `ratio` is that of the search."""
    start_ms: float
    ms: float
    changes: list[AppliedChange]
    gains: list[Gain]
    recipe: list[str]
    """These lines apply it without opblame."""


class Confirmation(TypedDict):
    """The fresh rounds of the search's best against the start."""

    setup: str
    changes: list[str]
    rounds: int
    ratio: float
    interval: list[float] | None
    verdict: Verdict


class Tuned(Result):
    """The answer of `tune`."""

    model: str
    setup: str
    """The search started from this."""
    threads: int | None
    latency_ms: float
    findings: list[str]
    """The start's profile has these, the largest first."""
    min_cosine: float | None
    inputs: Literal["seeded", "given"]
    """Outputs were compared on such inputs. They count as seeded only without `--inputs`."""
    input_count: int
    best: Best | None
    confirmation: Confirmation | None
    rows: list[Trial]
    untried: list[str]
    """The budget left no time for these remedies."""
    folder: str | None
    """This folder was written."""
    interrupted: bool
    seconds: float
