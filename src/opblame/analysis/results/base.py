"""What every answer has."""

from collections.abc import Iterable
from typing import TypedDict

from opblame.model.compilation import Basis
from opblame.model.notes import alarms_in

SCHEMA_VERSION = 1


class Result(TypedDict):
    schema_version: int
    notes: list[str]
    alarms: list[str]
    """Those of the notes that make the answer untrustworthy."""


def new_result(notes: Iterable[str] = ()) -> Result:
    result: Result = {"schema_version": SCHEMA_VERSION, "notes": [], "alarms": []}
    add_notes(result, notes)
    return result


def add_notes(result: Result, notes: Iterable[str]) -> None:
    """Adds those that it does not have yet, and keeps `alarms` in step."""
    result["notes"][:] = dict.fromkeys([*result["notes"], *notes])
    result["alarms"] = alarms_in(result["notes"])


class RunResult(Result):
    model: str
    setup: str
    threads: int | None
    latency_ms: float | None
    total_ms: float
    profiler_ms: float
    """The part of `total_ms` that the profiler added. It is unattributed, and shares leave it out."""


def work_ms(result: RunResult) -> float:
    """What every share is a share of."""
    return result["total_ms"] - result["profiler_ms"]


class Timed(RunResult):
    """`rows` + `elsewhere_ms` + `unattributed_ms` = `total_ms`."""

    elsewhere_ms: float
    unattributed_ms: float
    basis_ms: dict[Basis, float]
