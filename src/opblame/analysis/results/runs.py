"""Defines the answers of `bench`, `check`, `repro` and `doctor`."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from opblame.analysis.results.common_keys import Result
from opblame.analysis.results.layers import Layer


class Load(TypedDict):
    """One load test, with a fixed number of requests in flight."""

    requests: int
    inferences: int
    seconds: float
    per_second: float
    latency_ms: dict[str, float]
    warm_up_inferences: int
    warm_up_ms: float
    cpu_percent: float
    core_percent: list[float]
    batch: NotRequired[int]
    prompt: NotRequired[int | None]
    context: NotRequired[int | None]
    """A test of a decoder has one of these two lengths."""


class TokenTimes(TypedDict):
    """What a decoder takes at one length, with one request at a time. A time that was not tested is None."""

    context: int
    first_token_ms: float | None
    """The median time of a prompt of that length."""
    token_ms: float | None
    """The median time of one step after that many tokens."""
    tokens_per_second: float | None
    """It counts the tokens of the whole batch."""


class Bench(Result):
    """The answer of `bench`."""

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
    tokens: list[TokenTimes]


class Mismatch(TypedDict):
    """The worst value of a tensor, with what was expected there."""

    index: list[int]
    expected: str
    actual: str


class OutputRow(TypedDict):
    """One tensor, compared with what was expected."""

    name: str
    dtype: str
    shape: list[int]
    ok: bool
    problem: str | None
    compared: int
    """How many values were numbers, or text, on both sides."""
    wrong: int
    """How many values are beyond tolerance."""
    max_error: float | None
    excess: float | None
    """The largest error as a multiple of its tolerance. It is None if that is infinite."""
    rtol: float
    atol: float
    worst: Mismatch | None
    cosine: NotRequired[float | None]
    sqnr_db: NotRequired[float | None]
    """A model's output has these two, over all files of inputs."""
    inputs: NotRequired[str | None]
    """Of several files of inputs, the rest of an output's row is about this one, which is its worst."""


def not_compared(rows: Sequence[OutputRow]) -> list[str]:
    """Returns a reason for each output that passes although none of its values could be compared."""
    reasons = []
    for row in rows:
        if not row["ok"] or row.get("compared") != 0:
            continue
        if 0 in row["shape"]:
            reasons.append(f"{row['name']} has no elements")
        else:
            reasons.append(f"all of {row['name']} is NaN or infinite")
    return reasons


class Outputs(TypedDict):
    """The outputs of the two sides of `compare`, set against each other."""

    agree: bool | None
    """It is None if a side's own outputs vary, or if no number was compared."""
    rows: list[OutputRow]
    shared_weights: NotRequired[list[str]]
    """The files from which two different models both read weights."""


class Repro(Result):
    """The answer of `repro`: a piece that was cut from a model."""

    folder: str
    files: list[str]
    name: str
    nodes: list[str]
    model_ms: float
    """The target's time in the whole model."""
    piece_ms: float
    """The target's time in the piece."""
    reproduces: bool | None
    why: str


class FirstBad(TypedDict):
    """The first node whose result is beyond tolerance."""

    node: str
    type: str
    nodes: list[str]
    """The nodes of its launch."""
    cause: str
    why: str
    tensor: OutputRow
    """Its result as it is in the model."""
    on_equal_inputs: OutputRow
    """Its result against the reference's on the same inputs."""
    file: str | None
    line: int | None
    text: str | None
    """Its line of Python, if the model has lines."""


class Dumped(OutputRow):
    """A tensor that was saved from both sides."""

    node: str
    file: str
    reference_file: str


class Checked(Result):
    """The answer of `check`."""

    model: str
    setup: str
    against: str
    against_model: str | None
    """Between two models, this is model A, and `model` is B."""
    min_cosine: float | None
    """If this was given, an output agrees if its cosine reaches it."""
    ok: bool
    only_rounding: bool
    """Whether the outputs are beyond the default tolerance, and rounding alone explains that."""
    first_bad_node: str | None
    cause: str | None
    first_bad: FirstBad | None
    rows: list[OutputRow]
    layers: list[Layer]
    """Between two models, these are their aligned layers in A's order."""
    dumped: list[Dumped]
    repro: Repro | None


class Check(TypedDict):
    """One thing that `doctor` looked at."""

    name: str
    ok: bool
    detail: str
    fix: str | None


class Doctor(Result):
    """The answer of `doctor`."""

    rows: list[Check]
