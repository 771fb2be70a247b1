"""The answers of `bench`, `check`, `repro` and `doctor`."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from opblame.analysis.results.base import Result


class Load(TypedDict):
    requests: int
    inferences: int
    seconds: float
    per_second: float
    latency_ms: dict[str, float]
    warm_up_inferences: int
    warm_up_ms: float
    cpu_percent: float
    core_percent: list[float]


class Bench(Result):
    model: str
    setup: str
    threads: int | None
    about: dict[str, object]
    latency_ms: float
    call_overhead_ms: float | None
    first_ms: float
    peak_bytes: int | None
    resident_bytes: int
    rows: list[Load]


class Mismatch(TypedDict):
    index: list[int]
    expected: str
    actual: str


class OutputRow(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    ok: bool
    problem: str | None
    compared: int
    """How many values were numbers, or text, on both sides."""
    wrong: int
    max_error: float | None
    excess: float | None
    rtol: float
    atol: float
    worst: Mismatch | None


def not_compared(rows: Sequence[OutputRow]) -> list[str]:
    """For each output in which no two numbers met, why that is."""
    return [
        f"{row['name']} has no elements" if 0 in row["shape"] else f"all of {row['name']} is NaN or infinite"
        for row in rows
        if row["ok"] and row.get("compared") == 0
    ]


class Outputs(TypedDict):
    agree: bool | None
    rows: list[OutputRow]
    shared_weights: NotRequired[list[str]]
    """The files from which two different models both read weights."""


class Repro(Result):
    folder: str
    files: list[str]
    name: str
    nodes: list[str]
    model_ms: float
    piece_ms: float
    reproduces: bool | None
    why: str


class FirstBad(TypedDict):
    node: str
    type: str
    nodes: list[str]
    cause: str
    why: str
    tensor: OutputRow
    on_equal_inputs: OutputRow


class Dumped(OutputRow):
    node: str
    file: str
    reference_file: str


class Checked(Result):
    model: str
    setup: str
    against: str
    ok: bool
    only_rounding: bool
    """Whether the outputs are beyond the default tolerance, and rounding alone explains that."""
    first_bad_node: str | None
    cause: str | None
    first_bad: FirstBad | None
    rows: list[OutputRow]
    dumped: list[Dumped]
    repro: Repro | None


class Check(TypedDict):
    name: str
    ok: bool
    detail: str
    fix: str | None


class Doctor(Result):
    rows: list[Check]
