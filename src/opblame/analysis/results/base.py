"""What every answer has."""

from typing import TypedDict

from opblame.model.program import Basis

SCHEMA_VERSION = 1


class Result(TypedDict):
    schema_version: int
    notes: list[str]


class RunResult(Result):
    model: str
    setup: str
    threads: int | None
    latency_ms: float | None
    total_ms: float


class Timed(RunResult):
    """`rows` + `elsewhere_ms` + `unattributed_ms` = `total_ms`."""

    elsewhere_ms: float
    unattributed_ms: float
    basis_ms: dict[Basis, float]
