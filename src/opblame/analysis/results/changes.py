"""The answers of `diff` and `compare`."""

from typing import Literal, NotRequired, TypedDict

from opblame.analysis.results.base import Result
from opblame.analysis.results.exports import Batches
from opblame.analysis.results.runs import Outputs, Repro
from opblame.model.compilation import Basis

Verdict = Literal["slower", "faster", "same", "inconclusive", "added", "removed"]


class Cause(TypedDict):
    kind: str
    a: str | float
    b: str | float


class Change(TypedDict):
    """What a row of `diff` and one of `compare` both have."""

    name: str
    type: str
    nodes: list[str]
    a_ms: float
    b_ms: float
    a_calls: float
    b_calls: float
    ratio: float | None
    verdict: Verdict
    interval: list[float] | None
    why: str | None
    causes: list[Cause]


class ChangeRow(Change):
    fastest_ratio: float | None


class ComparedRow(Change):
    a_nodes: list[str]
    b_nodes: list[str]
    basis: Basis | None
    paired_ratio: float | None
    detectable: float | None


class DiffSide(TypedDict):
    names: list[str]
    setup: str
    versions: dict[str, str]
    total_ms: float
    latency_ms: float | None
    call_overhead_ms: float | None


class PeakChange(TypedDict):
    a_bytes: int
    b_bytes: int
    estimated: bool


class Changes(Result):
    a: DiffSide
    b: DiffSide
    causes: list[Cause]
    counts: dict[Verdict, int]
    added_nodes: list[str]
    removed_nodes: list[str]
    failures: list[str]
    unmeasured: list[str]
    """Those of the alarms that say that a side's work was not measured. No gate passes with any."""
    peak: NotRequired[PeakChange | None]


class Diff(Changes):
    confirmed_ms: float
    outside_ms: float
    drift: dict[str, float] | None
    rows: list[ChangeRow]
    pooled: list[ChangeRow]
    benchdnn: Batches | None


class EndToEnd(TypedDict):
    a_ms: float
    b_ms: float
    ratio: float
    interval: list[float] | None
    verdict: Verdict
    detectable: float | None
    why: str | None


class Attempt(TypedDict):
    nodes: int
    ratio: float | None
    verdict: Verdict
    end_to_end: EndToEnd


class ComparedRepro(Repro):
    attempts: list[Attempt]


class Comparison(Changes):
    rounds: int
    end_to_end: EndToEnd
    outputs: Outputs
    first_pass: Cause | None
    aligned: float
    detectable: float | None
    rows: list[ComparedRow]
    pooled: list[ComparedRow]
    repro: ComparedRepro | None
    stopped: str | None
