"""The answer of `top`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.base import Timed
from opblame.model.compilation import Basis


class TopRow(TypedDict):
    id: str
    name: str
    type: str
    ms: float
    calls: float
    nodes: list[str]
    basis: Basis | None
    kernel: str | None
    inserted: bool
    samples: int
    gflop_s: float | None
    gb_s: float | None
    first_ms: NotRequired[float]
    steady_ms: NotRequired[float | None]
    creation_ms: NotRequired[float]
    reference: NotRequired[bool]
    passed_over: NotRequired[list[str]]


class LoggedOperation(TopRow):
    fields: dict[str, str | None]
    fastest_ms: float | None
    median_ms: float | None
    creations: int


class SkippedRow(TypedDict):
    reason: str
    lines: int
    where: str
    text: str


class LogTotals(TypedDict):
    lines: dict[str, int]
    first_ms: float
    creation_ms: float
    skipped: list[SkippedRow]


class FindingRow(TypedDict):
    kind: str
    text: str
    ms: float
    launches: list[str]
    evidence: str


class Top(Timed):
    about: dict[str, object]
    call_overhead_ms: float | None
    first_ms: float | None
    by: str
    attributed_ms: float
    unattributed: dict[str, float]
    """The parts of `unattributed_ms`, by reason."""
    rows: list[TopRow]
    findings: list[FindingRow]
    nodes_run: int
    nodes_not_run: dict[str, list[str]]
    log: LogTotals | None
