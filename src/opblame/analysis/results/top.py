"""Defines the answer of `top`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.common_keys import Timed
from opblame.analysis.results.device import Ranks
from opblame.analysis.results.python_lines import LinesTime, PythonLine
from opblame.analysis.results.repeats import Instance, Outlier, Spread
from opblame.model.compilation import Basis
from opblame.model.device import DeviceSummary
from opblame.model.machine_limits import Bound, MachineLimits


class TopRow(TypedDict):
    """One row of `top`. Only the rows of lines, layers, a log or a program have the optional keys."""

    id: str
    """The target that `blame` takes for this row."""
    name: str
    type: str
    ms: float
    calls: float
    nodes: list[str]
    basis: Basis | None
    kernel: str | None
    """It is None unless the row has just one kernel."""
    inserted: bool
    samples: int
    gflop_s: float | None
    gb_s: float | None
    limit_ms: float | None
    """The least time that the machine allows for the row."""
    bound: Bound | None
    file: NotRequired[str]
    line: NotRequired[int]
    text: NotRequired[str]
    lines: NotRequired[list[PythonLine]]
    """The row's line or, where nothing divides the time among several, all of them with the leading first."""
    line_is_guess: NotRequired[bool]
    first_ms: NotRequired[float]
    steady_ms: NotRequired[float | None]
    """The mean time of one call after the first."""
    creation_ms: NotRequired[float]
    reference: NotRequired[bool]
    passed_over: NotRequired[list[str]]
    """Why the library did not choose other implementations."""
    workloads: NotRequired[dict[str, float]]
    """In a program's weighted row: the ms from each workload. `id` holds in the first of them."""

    # A layer. `Repeats` explains these.
    repeats: NotRequired[int]
    operands: NotRequired[str | None]
    spread: NotRequired[Spread | None]
    instances: NotRequired[list[Instance]]
    outliers: NotRequired[list[Outlier]]

    # A program's workload. `model/program.py` explains these.
    model: NotRequired[str]
    runtime: NotRequired[str]
    phase: NotRequired[str | None]
    shapes: NotRequired[dict[str, str]]
    latency_ms: NotRequired[dict[str, float]]
    warm_up_ms: NotRequired[float]
    profiler_ms: NotRequired[float]
    method: NotRequired[str | None]
    problem: NotRequired[str | None]


class LoggedOperation(TopRow):
    """One operation of a log, as `blame` gives it."""

    fields: dict[str, str | None]
    """The fields of its line, in the log's own words."""
    fastest_ms: float | None
    median_ms: float | None
    creations: int


class SkippedRow(TypedDict):
    """The lines of a log that were skipped for one reason, with the place and text of the first."""

    reason: str
    lines: int
    where: str
    text: str


class LogTotals(TypedDict):
    """The totals that only a log has."""

    lines: dict[str, int]
    """How many lines of each kind the log has."""
    first_ms: float
    creation_ms: float
    skipped: list[SkippedRow]


class FindingRow(TypedDict):
    """Something that may be worth fixing, with the time that it concerns."""

    kind: str
    text: str
    ms: float
    launches: list[str]
    evidence: str
    gain_ms: float
    """At most this much could be won."""
    advice: str
    """What to try, whether that was measured, and the command."""
    command: str
    workload: NotRequired[str]
    """In a program, the launches are this workload's."""


class Headroom(TypedDict):
    """How far the launches are from the machine's limits."""

    ms: float
    """The time of the launches that have a limit."""
    limit_ms: float
    bound: Bound | None
    beaten: list[str]
    """These launches took less than their limit, which is therefore wrong and left out."""
    beaten_ms: float
    machine: MachineLimits
    machine_speed: float | None
    """At the end of the recording the machine itself ran at this share of its limit, if that was measured."""


class ProgramTotals(TypedDict):
    """The totals that only a program has."""

    wall_ms: float
    outside_ms: float
    """The wall time in which no model ran."""
    models_ms: float
    """The time of all calls, which may have run at the same time."""
    exit_status: int
    kept_inputs: dict[str, list[str]]
    """After `record --keep-inputs`: the commands that use each workload's inputs."""


class Top(Timed):
    """The answer of `top`."""

    about: dict[str, object]
    call_overhead_ms: float | None
    first_ms: float | None
    """The time of an imported profile's cold first inference, which is not in `total_ms`."""
    by: str
    attributed_ms: float
    """The time that reaches a node."""
    line_ms: float | None
    """The time that reaches a line of Python. It is None if the capture has no lines."""
    slowest_line: LinesTime | None
    unattributed: dict[str, float]
    """The parts of `unattributed_ms`, by reason."""
    rows: list[TopRow]
    headroom: Headroom | None
    findings: list[FindingRow]
    nodes_run: int
    nodes_not_run: dict[str, list[str]]
    """The names of the nodes that did not run, by reason."""
    log: LogTotals | None
    program: ProgramTotals | None
    device: DeviceSummary | None
    ranks: Ranks | None
