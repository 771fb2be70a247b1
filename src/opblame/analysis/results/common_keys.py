"""Defines the keys that every answer has."""

from collections.abc import Iterable
from typing import TypedDict

from opblame.model.compilation import Basis
from opblame.model.device import TimelineName
from opblame.model.notes import alarms_in

SCHEMA_VERSION = 1


class Result(TypedDict):
    """What every answer has."""

    schema_version: int
    notes: list[str]
    alarms: list[str]
    """The notes that make the answer untrustworthy."""


def new_result(notes: Iterable[str] = ()) -> Result:
    """Returns the keys that every answer has, with these notes."""
    result: Result = {"schema_version": SCHEMA_VERSION, "notes": [], "alarms": []}
    add_notes(result, notes)
    return result


def add_notes(result: Result, notes: Iterable[str]) -> None:
    """Adds the notes that the answer does not have yet, and keeps `alarms` in step."""
    result["notes"][:] = dict.fromkeys([*result["notes"], *notes])
    result["alarms"] = alarms_in(result["notes"])


class RunResult(Result):
    """An answer about one run."""

    model: str
    setup: str
    threads: int | None
    latency_ms: float | None
    """The time of an unprofiled inference. It is None for an import, or if the recording failed."""
    total_ms: float
    profiler_ms: float
    """The part of `total_ms` that the profiler added. It is unattributed, and shares leave it out."""


def work_ms(result: RunResult) -> float:
    """Returns the run's time without the profiler's, which is what every share is a share of."""
    return result["total_ms"] - result["profiler_ms"]


class Timed(RunResult):
    """An answer whose rows conserve time: `rows` + `elsewhere_ms` + `unattributed_ms` = `total_ms`."""

    timeline: TimelineName
    """The times are those of this side."""
    elsewhere_ms: float
    """The time of the rows that are not in this answer."""
    unattributed_ms: float
    python_ms: float | None
    """The part of `unattributed_ms` that Python takes between ops. It is None unless Python runs them."""
    device_wait_ms: float
    """The part of `unattributed_ms` in which the host waits for a device."""
    basis_ms: dict[Basis, float]
    """The rows' time, by how it is known."""
