"""Defines the answers of `diff` and `compare`."""

from typing import Literal, NotRequired, TypedDict

from opblame.analysis.results.common_keys import Result
from opblame.analysis.results.exports import Batches
from opblame.analysis.results.layers import Accuracy, Layer
from opblame.analysis.results.runs import Outputs, Repro
from opblame.model.compilation import Basis

Verdict = Literal["slower", "faster", "same", "inconclusive", "added", "removed"]

DECIDED: tuple[Verdict, ...] = ("slower", "faster")
"""The verdicts that say that a time changed beyond noise."""

ENOUGH_ROUNDS = 5
"""With fewer rounds than this, `compare` can find only large changes."""

NO_CHANGE = "no change"
"""A side has this value in a `pass` cause if the pass does not change the node on that side."""


class Cause(TypedDict):
    """A difference between the sides that goes with a change, with its value in A and in B."""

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
    """B's mean call over A's. It is None unless both sides ran the row."""
    verdict: Verdict
    interval: list[float] | None
    """The lowest and the highest that the judged ratio may truly be, given the noise."""
    why: str | None
    """The reason for an `inconclusive`."""
    causes: list[Cause]
    a_launches: NotRequired[list[int]]
    b_launches: NotRequired[list[int]]
    """Each is the N of `launch:N`, in A's first run or in B's last. Only a row of launches has these."""


class ChangeRow(Change):
    """A row of `diff`."""

    fastest_ratio: float | None
    """B's fastest call over A's. The verdict and the interval are about this ratio."""
    workload: str | None
    """Between programs, the row is a part of this workload."""


class ComparedRow(Change):
    """A row of `compare`. Its times are those of a typical inference, and its verdict is on their ratio."""

    a_mean_ms: float
    b_mean_ms: float
    a_nodes: list[str]
    b_nodes: list[str]
    basis: Basis | None
    paired_ratio: float | None
    """This is `ratio` again if the row was judged, and None if it was not."""
    accuracy: Accuracy | None
    """These are the accumulated figures of its last layer, and the own figures of its worst."""
    detectable: float | None
    """The smallest slow-down that the rounds could have found, as a fraction."""


class DiffSide(TypedDict):
    """One side of a comparison. With several runs, its times are their means."""

    names: list[str]
    label: str | None
    """If both sides' models have one name, this tells their files apart."""
    setup: str
    versions: dict[str, str]
    total_ms: float
    latency_ms: float | None
    call_overhead_ms: float | None


class PeakChange(TypedDict):
    """The peak of memory on each side."""

    a_bytes: int
    b_bytes: int
    estimated: bool


class ProgramChanges(TypedDict):
    """What only a `diff` of programs has."""

    a_wall_ms: float
    b_wall_ms: float
    a_outside_ms: float
    b_outside_ms: float
    workloads: list[ChangeRow]
    """Each is judged by its real calls, without their warm-up."""


class GapChange(TypedDict):
    """The idle time of a device that has one cause, on each side."""

    what: str
    a_ms: float
    b_ms: float


class DeviceChanges(TypedDict):
    """What only a `diff` of runs on a device has."""

    per_step: bool
    """Whether all times are those of a mean step. Otherwise they are those of the whole profiles."""
    figures: list[ChangeRow]
    """These are `step` or `span`, `busy`, `idle`, `kernels`, and with collectives `exposed communication`."""
    gaps: list[GapChange]
    types: list[ChangeRow]
    """The types of op that have a verdict, each as the sum of its rows."""
    rank: int | None
    """Of several ranks, the answer is about this one."""


class GateSettings(TypedDict):
    """What was to fail a comparison."""

    fail_above: float
    scope: str
    """It is `rows`, which includes the total, or `total`."""
    fail_inconclusive: bool


class Changes(Result):
    """What the answers of `diff` and `compare` both have."""

    a: DiffSide
    b: DiffSide
    by: str
    """A row is a group of nodes (`node`), or all of a `type`, `scope`, `layer` or `line`."""
    causes: list[Cause]
    """The causes that concern the whole run."""
    counts: dict[Verdict, int]
    """How many rows have each verdict."""
    added_nodes: list[str]
    removed_nodes: list[str]
    gate: GateSettings | None
    failures: list[str]
    """Why the gate failed. It is empty if it did not."""
    unmeasured: list[str]
    """The alarms that say that a side's work was not measured. No gate passes with any."""
    peak: NotRequired[PeakChange | None]


class Diff(Changes):
    """The answer of `diff`."""

    confirmed_ms: float
    """What the changes beyond noise add to A's time."""
    outside_ms: float
    """The part of `confirmed_ms` that lies outside all launches, and so in no row."""
    drift: dict[str, float] | None
    """How the unchanged rows moved, if there are enough of them to tell."""
    rows: list[ChangeRow]
    pooled: list[ChangeRow]
    """The small rows, pooled by type. Their time is in `rows` too."""
    benchdnn: Batches | None
    program: ProgramChanges | None
    device: DeviceChanges | None


class EndToEnd(TypedDict):
    """The verdict on the latency of unprofiled inferences."""

    a_ms: float
    b_ms: float
    ratio: float
    interval: list[float] | None
    verdict: Verdict
    detectable: float | None
    why: str | None


class Attempt(TypedDict):
    """One piece of the model that was tried as a reproducer."""

    nodes: int
    ratio: float | None
    verdict: Verdict
    end_to_end: EndToEnd


class ComparedRepro(Repro):
    """A reproducer of a slow-down, with the pieces that were tried."""

    attempts: list[Attempt]


class Comparison(Changes):
    """The answer of `compare`."""

    rounds: int
    error_share: float
    """The verdicts used this share of the error rates. It is below 1 if the rounds could have ended early."""
    end_to_end: EndToEnd
    outputs: Outputs
    first_pass: Cause | None
    """The first pass after which any node's IR differs."""
    aligned: float
    """The share of the launches' time that is in rows with nodes that both sides run."""
    detectable: float | None
    """The smallest slow-down that could be seen in half of the judged time, as a fraction."""
    rows: list[ComparedRow]
    pooled: list[ComparedRow]
    layers: list[Layer]
    """The aligned layers of two models, if their values were needed."""
    repro: ComparedRepro | None
    stopped: str | None
    """Why the rounds ended early, if they did."""
